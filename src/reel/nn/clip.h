// Limits gradients in place. One that is kept as rows stays so, and the GPU is not waited for.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

/// Scales the gradients together so that their 2-norm is at most `max_norm`, and returns the norm that they had.
/// A parameter that is listed twice counts once, and one without a gradient is skipped.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm);

/// Clamps every element of the real gradients to [-limit, limit].
void clip_grad_value_(const std::vector<Tensor>& parameters, double limit);

}  // namespace reel
