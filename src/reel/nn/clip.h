// Limits gradients in place. One that is kept as rows stays so, and the GPU is not waited for.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

/// Scales the gradients together so that their norm is at most `max_norm`, and returns the norm that they had: in
/// float32, or in float64 if any gradient is that wide. `norm_type` is 1, 2 or infinity.
/// A parameter that is listed twice counts once, and one without a gradient is skipped.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type = 2);

/// Clamps every element of the real gradients to [-limit, limit].
void clip_grad_value_(const std::vector<Tensor>& parameters, double limit);

}  // namespace reel
