#include "pretrained.h"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

using namespace reel;
using nlohmann::json;

namespace {

constexpr std::string_view kPrefix = "transformer.";
constexpr int64_t kHeadWidth = 64;
constexpr double kDropout = 0.1;

// The settings that would change the result without changing a shape, with the only values that `Gpt` implements.
json fixed_settings() {
  return {{"model_type", "gpt2"},       {"activation_function", "gelu_new"},
          {"layer_norm_epsilon", 1e-5}, {"scale_attn_by_inverse_layer_idx", false},
          {"scale_attn_weights", true}, {"tie_word_embeddings", true}};
}

// The blocks' matrices are published as [in, out], and a Linear's are [out, in].
Tensor in_other_layout(const std::string& name, const Tensor& x) {
  return name.starts_with("h.") && x.dim() == 2 ? x.transpose(0, 1) : x;
}

StateDict from_transformers(const StateDict& published) {
  StateDict state;
  for (const auto& [key, x] : published) {
    if (key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias")) continue;  // The causal mask.
    const std::string name = key.substr(key.starts_with(kPrefix) ? kPrefix.size() : 0);
    state[name] = in_other_layout(name, x);
  }
  if (const auto head = state.extract("lm_head.weight")) {
    const Tensor& table = state.try_emplace("wte.weight", head.mapped()).first->second;
    if (table.shape() != head.mapped().shape() || any(table != head.mapped()).item<bool>()) {
      throw std::runtime_error("lm_head.weight differs from wte.weight, but GPT-2 ties the two");
    }
  }
  return state;
}

GptConfig config_of(const StateDict& state, const json& settings) {
  for (const char* const name : {"wte.weight", "wpe.weight"}) {
    if (!state.contains(name) || state.at(name).dim() != 2 || state.at(name).numel() == 0) {
      throw std::runtime_error(fmt::format("there is no matrix {}, so these are not the weights of a GPT-2", name));
    }
  }
  for (const json fixed = fixed_settings(); const auto& [name, value] : fixed.get_ref<const json::object_t&>()) {
    if (settings.value(name, value) != value) {
      throw std::runtime_error(fmt::format("its config.json has {} {}, and only {} is supported", name,
                                           settings[name].dump(), value.dump()));
    }
  }
  GptConfig config{.vocabulary = state.at("wte.weight").size(0),
                   .positions = state.at("wpe.weight").size(0),
                   .width = state.at("wte.weight").size(1),
                   .dropout = settings.value("resid_pdrop", kDropout)};
  config.heads = settings.value("n_head", config.width % kHeadWidth == 0 ? config.width / kHeadWidth : 0);
  if (config.heads < 1 || config.width % config.heads != 0) {
    throw std::runtime_error(
        fmt::format("it needs a config.json beside it, with an n_head that divides the width {}", config.width));
  }
  while (state.contains(fmt::format("h.{}.ln_1.weight", config.layers))) ++config.layers;
  return config;
}

}  // namespace

Gpt load_pretrained(const std::filesystem::path& path) {
  const std::filesystem::path file = is_directory(path) ? path / "model.safetensors" : path;
  const StateDict published = load_safetensors(file);
  try {
    const StateDict state = from_transformers(published);
    std::ifstream settings(file.parent_path() / "config.json");
    Gpt model(config_of(state, settings ? json::parse(settings) : json::object()));
    model.load_state_dict(state);
    return model;
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("{}: its config.json is damaged: {}", file.string(), error.what()));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

StateDict to_transformers(const StateDict& state) {
  StateDict published;
  for (const auto& [name, x] : state) published[std::string(kPrefix) + name] = in_other_layout(name, x);
  return published;
}

void save_pretrained(const std::filesystem::path& folder, const Gpt& model) {
  save_safetensors(folder / "model.safetensors", to_transformers(model.state_dict()), {{"format", "pt"}});

  const GptConfig& config = model.config;
  json settings = fixed_settings();
  settings["architectures"] = {"GPT2LMHeadModel"};
  settings["vocab_size"] = config.vocabulary;
  settings["n_positions"] = config.positions;
  settings["n_embd"] = config.width;
  settings["n_head"] = config.heads;
  settings["n_layer"] = config.layers;
  for (const char* const name : {"embd_pdrop", "attn_pdrop", "resid_pdrop"}) settings[name] = config.dropout;
  // By default these are GPT-2's end of text, which a smaller vocabulary lacks.
  if (config.vocabulary <= 50256) settings["bos_token_id"] = settings["eos_token_id"] = nullptr;
  const std::filesystem::path path = folder / "config.json";
  if (!(std::ofstream(path) << settings.dump(2) << '\n' << std::flush)) {
    throw std::runtime_error(fmt::format("{}: cannot write the file", path.string()));
  }
}
