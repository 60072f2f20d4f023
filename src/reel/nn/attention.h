#pragma once
#include <reel/nn/layers.h>

namespace REEL_PUBLIC reel {
namespace nn {

struct MultiheadAttentionOptions {
  double dropout = 0;             ///< Of the weights, while training.
  bool bias = true;               ///< In every projection.
  bool add_bias_kv = false;       ///< Appends a learned key and value, which every query sees.
  bool add_zero_attn = false;     ///< Appends a key and a value of zeros, likewise.
  std::optional<int64_t> kdim{};  ///< The widths of the keys and the values. The default is `embed_dim`.
  std::optional<int64_t> vdim{};
  bool batch_first = false;  ///< Batches are [batch, length, width] and not [length, batch, width].
};

/// Here a bool mask is true where a key is hidden: the opposite of `scaled_dot_product_attention`, as in PyTorch. A
/// floating one is added to the scores.
struct MultiheadAttentionForwardOptions {
  Tensor key_padding_mask{};         ///< [batch, keys], or [keys] without a batch.
  bool need_weights = false;         ///< They take memory and time that grow with queries times keys.
  Tensor attn_mask{};                ///< [queries, keys] or [batch * heads, queries, keys].
  bool average_attn_weights = true;  ///< Over the heads.
  bool causal = false;               ///< Query i sees no key after key i. It needs no mask.
};

struct MultiheadAttentionResult {
  Tensor output;   ///< Shaped as the query.
  Tensor weights;  ///< [batch, queries, keys] or [batch, heads, queries, keys]; an empty handle unless asked for.
};

/// Attention with several heads, between learned projections. An input of two axes is one sequence, [length, width].
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  /// Inputs that are one tensor are projected in one product.
  MultiheadAttentionResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const MultiheadAttentionForwardOptions& options = {}) const;
  MultiheadAttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const MultiheadAttentionForwardOptions& options = {}) const {
    return forward(query, key, value, options);
  }

  // Those that the options leave out are empty handles.
  const Tensor in_proj_weight;  ///< [3 * embed_dim, embed_dim], unless `kdim` or `vdim` differs from `embed_dim`.
  const Tensor q_proj_weight, k_proj_weight, v_proj_weight;  ///< Otherwise these, each [embed_dim, its input's width].
  const Tensor in_proj_bias;                                 ///< [3 * embed_dim].
  const Tensor bias_k, bias_v;                               ///< [1, 1, embed_dim].
  const Linear out_proj;

 private:
  void check(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Tensor project(const Tensor& x, int64_t first, int64_t count) const;
  Tensor mask_for(const Tensor& query, const Tensor& key, const MultiheadAttentionForwardOptions& options) const;

  int64_t embed_dim_, num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace nn
}  // namespace reel
