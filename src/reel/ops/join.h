// Joining tensors and taking them apart.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

/// Joins along an existing axis. The other sizes must agree, and dtypes are promoted.
Tensor cat(const std::vector<Tensor>& tensors, Axis axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, Axis axis = 0);

/// Views of `size` positions each; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, Axis axis = 0);
/// Views of the given sizes, which must add up to that of the axis.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, Axis axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, Axis axis = 0) {
  return split(x, std::vector<int64_t>(sizes), axis);
}
/// `select` at every position of `axis`.
std::vector<Tensor> unbind(const Tensor& x, Axis axis = 0);

}  // namespace reel
