// Elementwise ops on two or three operands. They broadcast as NumPy does, and promote as PyTorch does.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

Tensor add(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b);
Tensor mul(const Operand& a, const Operand& b);
/// True division: integers give float32.
Tensor div(const Operand& a, const Operand& b);
/// An integer tensor to a negative integer scalar is a `ValueError`.
Tensor pow(const Operand& base, const Operand& exponent);

/// Division rounded down, and the remainder with the divisor's sign, as in Python. For integers a zero divisor is a
/// `ValueError`; on a GPU, looking for one in a tensor waits for the device.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);

/// NaN wins. Ties share the gradient.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// min(max(x, low), high). At a bound the gradient goes to `x`.
Tensor clamp(const Input& x, const Operand& low, const Operand& high);
Tensor clamp(const Input& x, const Operand& low, std::nullopt_t);
Tensor clamp(const Input& x, std::nullopt_t, const Operand& high);

/// `a` where the bool `condition` holds, else `b`.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

Tensor atan2(const Operand& y, const Operand& x);
/// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }

}  // namespace reel
