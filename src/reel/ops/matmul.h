// Matrix products. Operands have one dtype, which is not bool.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// NumPy's `a @ b`: a vector counts as a row on the left and a column on the right, and leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x @ weight.T + bias`, for `x` [..., in], `weight` [out, in] and an optional `bias` [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace reel
