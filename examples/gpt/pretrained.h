// GPT-2's weights in the form that Hugging Face's `transformers` reads and writes.
#pragma once
#include <filesystem>

#include "model.h"

/// Reads a model.safetensors, or the one in a folder, into float32 on the CPU. The shapes give every size but the
/// number of heads, which comes from a config.json beside the file; without one, a head is 64 wide, as in all of
/// OpenAI's models.
Gpt load_pretrained(const std::filesystem::path& path);

/// Writes model.safetensors and config.json into a folder that exists.
void save_pretrained(const std::filesystem::path& folder, const Gpt& model);

/// A model's parameters, or their gradients, under the names and in the layout of `GPT2LMHeadModel`.
reel::StateDict to_transformers(const reel::StateDict& state);
