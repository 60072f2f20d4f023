// Reading and writing with an index for each lane, such as `argsort` and `topk` return.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// out[i, k, j] = x[i, index[i, k, j], j], for `axis` 1. The two have one rank, and broadcast along the other axes.
Tensor take_along_axis(const Tensor& x, const Tensor& index, Axis axis = -1);

/// Assigns to those elements, in a copy of `x` or in place, by the rules of scatter.h. The index broadcasts to `x`
/// along the other axes, and the values to that.
[[nodiscard]] Tensor put_along_axis(const Input& x, const Tensor& index, const Operand& values, Axis axis = -1);
const Tensor& put_along_axis_(const Tensor& x, const Tensor& index, const Operand& values, Axis axis = -1);

}  // namespace reel
