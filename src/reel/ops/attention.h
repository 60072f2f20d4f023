// Attention, in memory that grows linearly with the lengths of the sequences.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. A bool mask is true where a query may see a key. A floating one is added to
  /// the scores, and hides a key with -inf.
  Tensor attn_mask{};
  double dropout_p = 0;           ///< The share of weights to drop. It always applies: pass 0 when evaluating.
  bool causal = false;            ///< Query i sees no key after key i. A mask may hide more.
  std::optional<double> scale{};  ///< Multiplies the scores. The default is 1 / sqrt(width).
  bool enable_gqa = false;        ///< Axis -3 is the heads, and each head of key and value serves a run of the query's.
};

/// softmax(scale * query key^T + mask) value, for `query` [..., queries, width], `key` [..., keys, width] and `value`
/// [..., keys, value width], whose leading axes broadcast. A hidden key has no effect, even if it or its value holds
/// NaN, and a query that sees no key gives zeros. The result's axes lie in memory in the order of the query's.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// The weights [..., queries, keys] that `scaled_dot_product_attention` gives to the values, after dropout.
Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options = {});

}  // namespace reel
