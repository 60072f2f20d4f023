// The softmax family. Bools and integers are taken as float32.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

Tensor softmax(const Tensor& x, Axis axis);
Tensor log_softmax(const Tensor& x, Axis axis);
/// log(sum(exp(x))), without overflow. Elements of -inf get no gradient, even when all are -inf, and those of
/// +inf share all of it.
Tensor logsumexp(const Tensor& x, Axis axis, bool keepdims = false);

}  // namespace reel
