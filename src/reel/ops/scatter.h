// Writing elements by index.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

// Indices are as in gather.h. Values are cast to the dtype of `x`. Of repeated targets the last assigned wins, and only
// it gets a gradient. A name that ends in `_` writes to `x` and returns it, at a cost that does not grow with `x`.

/// Adds position k of `source` along `axis` to position `index[k]` of `x`. Their other sizes are equal.
[[nodiscard]] Tensor index_add(const Input& x, const Tensor& index, const Tensor& source, Axis axis = 0);
const Tensor& index_add_(const Tensor& x, const Tensor& index, const Tensor& source, Axis axis = 0);

/// The same, assigning.
[[nodiscard]] Tensor index_copy(const Input& x, const Tensor& index, const Tensor& source, Axis axis = 0);
const Tensor& index_copy_(const Tensor& x, const Tensor& index, const Tensor& source, Axis axis = 0);

/// Sets those positions to a number or a 0-D tensor.
[[nodiscard]] Tensor index_fill(const Input& x, const Tensor& index, const Operand& value, Axis axis = 0);
const Tensor& index_fill_(const Tensor& x, const Tensor& index, const Operand& value, Axis axis = 0);

/// Sets the elements where the bool `mask`, broadcast to `x`, holds to a number or a 0-D tensor. It visits all of `x`.
[[nodiscard]] Tensor masked_fill(const Input& x, const Tensor& mask, const Operand& value);
const Tensor& masked_fill_(const Tensor& x, const Tensor& mask, const Operand& value);

/// NaN wins in `max` and `min`, and ties share the gradient. The mean of integers is rounded down.
enum class Reduce : uint8_t { sum, mean, max, min, prod };

/// out[i, index[i, k, j], j] is reduced with source[i, k, j], for `axis` 1. The index has the shape of `source`, or is
/// 1-D along the axis. Without `include_self` an element that is named loses its old value; the others keep theirs.
[[nodiscard]] Tensor scatter_reduce(const Input& x, const Tensor& index, const Tensor& source, Reduce reduce,
                                    Axis axis = 0, bool include_self = true);
/// `scatter_reduce` with `Reduce::sum`.
[[nodiscard]] Tensor scatter_add(const Input& x, const Tensor& index, const Tensor& source, Axis axis = 0);

/// A softmax over each set of positions on `axis` that share an id in the 1-D `segment_ids`, which need not be sorted.
Tensor segment_softmax(const Tensor& x, const Tensor& segment_ids, int64_t num_segments, Axis axis = 0);

}  // namespace reel
