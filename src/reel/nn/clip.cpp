#include <reel/core/fail.h>
#include <reel/nn/clip.h>
#include <reel/ops/gradient_set.h>

#include <algorithm>

namespace reel {
namespace {

void check_limit(const char* name, double limit) {
  if (!(limit >= 0)) fail<ValueError>(name, "the limit is {}, not 0 or more", limit);
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type) {
  constexpr const char* kName = "clip_grad_norm_";
  check_limit(kName, max_norm);
  if (norm_type != 1 && norm_type != 2 && norm_type != INFINITY)
    fail<ValueError>(kName, "norm_type is {}, not 1, 2 or infinity", norm_type);
  const GradientSet gradients(kName, parameters);
  const Tensor norm = gradients.norm(norm_type == 1   ? NormOrder::one
                                     : norm_type == 2 ? NormOrder::two
                                                      : NormOrder::infinity);
  const bool is_wide =
      std::ranges::any_of(gradients.values(), [](const Tensor& x) { return real_dtype(x.dtype()) == float64; });
  Tensor result = norm.to(is_wide ? float64 : float32);
  gradients.scale(Scaling::limit_norm, max_norm, norm);
  return result;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double limit) {
  constexpr const char* kName = "clip_grad_value_";
  check_limit(kName, limit);
  const GradientSet gradients(kName, parameters);
  for (const Tensor& gradient : gradients.values()) {
    if (is_complex(gradient.dtype())) fail<TypeError>(kName, "not defined for {}", name_of(gradient.dtype()));
  }
  gradients.scale(Scaling::clamp, limit);
}

}  // namespace reel
