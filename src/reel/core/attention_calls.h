// The kernel calls of attention. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

/// For each step of `heads`: out = dropout(softmax(scale * query key^T + mask)) value, formed in `accumulation_dtype`.
///
/// A key is hidden from a query by a false or -inf in the mask, and with `causal` by coming later than it. It then has
/// no effect on that query, whatever it and its value hold. A query that sees no key gives zeros.
struct Attention {
  /// The matrices of one head. Only a gradient call has the last four.
  enum Part : uint8_t { query, key, value, mask, out, out_gradient, query_gradient, key_gradient, value_gradient };
  static constexpr int kParts = 9;

  std::array<void*, kParts> data;       ///< The mask's is null if there is none.
  std::array<int64_t, kParts> pitches;  ///< From row to row. Rows are contiguous, but for the mask's.
  int64_t mask_step;                    ///< From key to key.
  Loop<kParts> heads;                   ///< In row-major order.
  int64_t group;  ///< Each run of this many heads has one key and one value, and sums its gradients for them.

  DType dtype;       ///< Floating.
  DType mask_dtype;  ///< bool, `dtype` or its `accumulation_dtype`.
  int64_t queries, keys, key_width, value_width;
  double scale;
  bool causal;

  /// Contiguous [heads, queries, 2] in `accumulation_dtype`, or null if no gradient will be taken: what the back end
  /// subtracted from a query's scores, and the inverse of the sum. One logarithm would lose that beside a mask of -1e9.
  void* statistics;

  /// A weight is dropped if its word of the draw is at most `last_dropped`, and else multiplied by `kept_scale`.
  struct Dropout {
    bool is_on;
    uint32_t last_dropped;
    double kept_scale;
    Draw draw;
  } dropout;

  /// The draw is cut into square patches of the weights, and each block of it serves the same place in the four
  /// quarters of a patch. A thread of a tensor core then uses all four words, whether or not its tile is transposed.
  static constexpr int kPatch = 16, kQuarter = kPatch / 2;

  REEL_PORTABLE uint64_t block_of(int64_t head, int64_t of_query, int64_t of_key) const {
    const auto patches = [](uint64_t count) { return (count + kPatch - 1) / kPatch; };
    const uint64_t row = of_query, column = of_key;
    const uint64_t patch = (head * patches(queries) + row / kPatch) * patches(keys) + column / kPatch;
    return (patch * kQuarter + column % kQuarter) * kQuarter + row % kQuarter;
  }
  static constexpr int word_of(int64_t of_query, int64_t of_key) {
    return static_cast<int>(of_key / kQuarter % 2 * 2 + of_query / kQuarter % 2);
  }
};

/// Writes `out`, and the statistics.
struct AttentionCall {
  Attention attention;
};

/// Reads those, and writes the gradients of the query, the key and the value.
struct AttentionGradientCall {
  Attention attention;
  void* score_gradient;  ///< Contiguous [heads, queries, keys] in `accumulation_dtype` and all zeros, or null.
};

}  // namespace reel
