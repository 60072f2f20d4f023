// Elementwise functions of one tensor.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

// These keep an integer dtype, and take complex numbers.
Tensor neg(const Input& x);
Tensor abs(const Input& x);
/// -1, 0 or 1, with 0 for NaN; x / |x| for a complex number.
Tensor sign(const Input& x);
Tensor square(const Input& x);
inline Tensor operator-(const Input& x) { return neg(x); }

// Copies of a complex tensor's parts. For any other, `conj` and `real` return the tensor itself, and `imag` zeros.
Tensor conj(const Tensor& x);
Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);

// These keep an integer dtype, and refuse complex numbers.
Tensor floor(const Input& x);
Tensor ceil(const Input& x);
/// Halves go to the even neighbour.
Tensor round(const Input& x);
Tensor trunc(const Input& x);
Tensor relu(const Input& x);

// These turn integers into float32, and take complex numbers.
Tensor reciprocal(const Input& x);
Tensor sqrt(const Input& x);
Tensor rsqrt(const Input& x);
Tensor exp(const Input& x);
Tensor log(const Input& x);
Tensor sin(const Input& x);
Tensor cos(const Input& x);
Tensor tan(const Input& x);
Tensor sinh(const Input& x);
Tensor cosh(const Input& x);
Tensor tanh(const Input& x);
Tensor sigmoid(const Input& x);

// These turn integers into float32, and refuse complex numbers.
Tensor expm1(const Input& x);
Tensor log1p(const Input& x);
Tensor log2(const Input& x);
Tensor log10(const Input& x);
Tensor asin(const Input& x);
Tensor acos(const Input& x);
Tensor atan(const Input& x);
Tensor erf(const Input& x);
Tensor log_sigmoid(const Input& x);
Tensor softplus(const Input& x);
Tensor leaky_relu(const Input& x, double negative_slope = 0.01);
/// The exact form, with erf.
Tensor gelu(const Input& x);
/// The approximation by tanh, as in GPT-2.
Tensor gelu_tanh(const Input& x);
Tensor elu(const Input& x, double alpha = 1);
Tensor silu(const Input& x);

}  // namespace reel
