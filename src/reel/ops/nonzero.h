// The positions of the elements that are not zero. NaN and denormals count; -0.0 does not.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

/// int64 [count, rank], in row-major order. Waits for the GPU.
Tensor nonzero(const Tensor& x);

/// The same, into the int64 tensor `out`, which is returned. It must have the result's shape, or be empty, and is then
/// resized.
Tensor nonzero(const Tensor& x, const Tensor& out);

/// One int64 [count] tensor per axis.
std::vector<Tensor> nonzero_tuple(const Tensor& x);

/// int64 [size, rank]: the first `size` rows of `nonzero`, then rows of `fill_value`. Never waits for the GPU.
Tensor nonzero_static(const Tensor& x, int64_t size, int64_t fill_value = -1);

}  // namespace reel
