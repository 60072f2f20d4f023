// GPT-2 (Radford and others, 2019). The members have the names that the published weights use.
#pragma once
#include <reel/reel.h>

struct GptConfig {
  int64_t vocabulary = 0;
  int64_t positions = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t layers = 0;
  double dropout = 0;
};

/// First weights. Their spread is GPT-2's 0.02 at its width of 768; a narrow model learns much sooner with a wider one.
inline reel::Tensor gpt_matrix(int64_t rows, int64_t columns, const GptConfig& config) {
  return reel::randn({rows, columns}) * (0.02 * std::sqrt(768 / static_cast<double>(config.width)));
}

inline reel::nn::Linear gpt_linear(int64_t out_features, const GptConfig& config) {
  return reel::nn::Linear(gpt_matrix(out_features, config.width, config), reel::zeros({out_features}));
}

/// A layer that adds to the residual stream starts smaller, so that the stream does not grow with depth.
inline reel::nn::Linear gpt_projection(int64_t in_features, const GptConfig& config) {
  return reel::nn::Linear(gpt_matrix(config.width, in_features, config) / std::sqrt(2 * config.layers),
                          reel::zeros({config.width}));
}

struct GptAttention : reel::nn::Module {
  GptConfig config;
  reel::nn::Linear c_attn = register_module("c_attn", gpt_linear(3 * config.width, config));
  reel::nn::Linear c_proj = register_module("c_proj", gpt_projection(config.width, config));

  explicit GptAttention(const GptConfig& sizes) : config(sizes) {}

  reel::Tensor operator()(const reel::Tensor& x) const {
    // Queries, keys and values, each [batch, heads, length, width / heads].
    const reel::Tensor qkv = c_attn(x).reshape({x.size(0), x.size(1), 3, config.heads, -1}).permute({2, 0, 3, 1, 4});
    const reel::Tensor mixed = reel::scaled_dot_product_attention(
        qkv[0], qkv[1], qkv[2], {.dropout_p = is_training() ? config.dropout : 0, .causal = true});
    return c_proj(mixed.transpose(1, 2).flatten(2));
  }
};

struct GptMlp : reel::nn::Module {
  reel::nn::Linear c_fc, c_proj;

  explicit GptMlp(const GptConfig& config)
      : c_fc(register_module("c_fc", gpt_linear(4 * config.width, config))),
        c_proj(register_module("c_proj", gpt_projection(4 * config.width, config))) {}

  reel::Tensor operator()(const reel::Tensor& x) const { return c_proj(reel::gelu_tanh(c_fc(x))); }
};

struct GptBlock : reel::nn::Module {
  GptConfig config;
  reel::nn::LayerNorm ln_1 = register_module("ln_1", reel::nn::LayerNorm(config.width));
  GptAttention attn = register_module("attn", GptAttention(config));
  reel::nn::LayerNorm ln_2 = register_module("ln_2", reel::nn::LayerNorm(config.width));
  GptMlp mlp = register_module("mlp", GptMlp(config));
  reel::nn::Dropout drop = register_module("drop", reel::nn::Dropout(config.dropout));

  explicit GptBlock(const GptConfig& sizes) : config(sizes) {}

  reel::Tensor operator()(const reel::Tensor& x) const {
    const reel::Tensor y = x + drop(attn(ln_1(x)));
    return y + drop(mlp(ln_2(y)));
  }
};

struct Gpt : reel::nn::Module {
  GptConfig config;
  reel::nn::Embedding wte = register_module("wte", table(config.vocabulary));
  reel::nn::Embedding wpe = register_module("wpe", table(config.positions));
  reel::nn::Dropout drop = register_module("drop", reel::nn::Dropout(config.dropout));
  reel::nn::ModuleList<GptBlock> h =
      register_module("h", reel::nn::ModuleList<GptBlock>(config.layers, [this] { return GptBlock(config); }));
  reel::nn::LayerNorm ln_f = register_module("ln_f", reel::nn::LayerNorm(config.width));

  explicit Gpt(const GptConfig& sizes) : config(sizes) {}

  /// [batch, length, width], for `ids` [batch, length] of any integer dtype.
  reel::Tensor features(const reel::Tensor& ids) const {
    reel::Tensor x = drop(wte(ids.to(reel::int64)) + wpe.weight.narrow(0, 0, ids.size(1)));
    for (const GptBlock& block : h) x = block(x);
    return ln_f(x);
  }

  /// The output layer is the table of tokens.
  reel::Tensor logits(const reel::Tensor& features) const { return reel::linear(features, wte.weight); }

  /// The mean cross-entropy of `targets`, each of which follows the id in its place.
  reel::Tensor loss(const reel::Tensor& ids, const reel::Tensor& targets) const {
    return reel::cross_entropy(logits(features(ids).flatten(0, 1)), targets.flatten().to(reel::int64));
  }

 private:
  reel::nn::Embedding table(int64_t rows) const { return reel::nn::Embedding(gpt_matrix(rows, config.width, config)); }
};
