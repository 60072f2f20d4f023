// Differentiable copies. Programs call them as methods of Tensor.
#pragma once
#include <reel/core/tensor.h>

namespace reel {

Tensor clone(const Tensor& x);
Tensor contiguous(const Tensor& x);
Tensor cast(const Tensor& x, DType dtype);
Tensor move_to(const Tensor& x, Device device);

}  // namespace reel
