#include <reel/autograd/grad_mode.h>
#include <reel/core/fail.h>
#include <reel/nn/clip.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/reduction.h>
#include <reel/ops/rows.h>
#include <reel/ops/unary.h>

#include <unordered_set>

namespace reel {
namespace {

// Of each gradient, a tensor that holds every element that is not zero, once.
std::vector<Tensor> gradient_values(const char* name, const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0)) fail<ValueError>(name, "the limit is {}, not 0 or more", limit);
  std::unordered_set<const void*> seen;
  std::vector<Tensor> values;
  for (const Tensor& parameter : parameters) {
    if (!parameter.defined()) Tensor::throw_empty(name);
    if (!seen.insert(&parameter.impl()).second) continue;
    const Gradient gradient = merged_gradient(parameter);
    if (!gradient.empty()) values.push_back(gradient.rows.empty() ? gradient.dense : gradient.rows[0].values);
  }
  return values;
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm) {
  const NoGrad guard;
  const std::vector<Tensor> gradients = gradient_values("clip_grad_norm_", parameters, max_norm);
  Tensor squares = zeros({}, gradients.empty() ? Device::cpu() : gradients[0].device());
  for (const Tensor& gradient : gradients) {
    const Tensor magnitudes = is_complex(gradient.dtype()) ? abs(gradient) : gradient;
    squares = squares + sum(square(magnitudes.to(accumulation_dtype(magnitudes.dtype())))).to(squares.device());
  }
  Tensor norm = sqrt(squares);
  // PyTorch's guard against a norm of zero.
  constexpr double kTiny = 1e-6;
  const Tensor scale = clamp(max_norm / (norm + kTiny), None, 1);
  for (const Tensor& gradient : gradients) gradient *= scale.to(gradient.device());
  return norm;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double limit) {
  constexpr const char* kName = "clip_grad_value_";
  const NoGrad guard;
  const std::vector<Tensor> gradients = gradient_values(kName, parameters, limit);
  for (const Tensor& gradient : gradients) {
    if (is_complex(gradient.dtype())) fail<TypeError>(kName, "not defined for {}", name_of(gradient.dtype()));
  }
  for (const Tensor& gradient : gradients) gradient.copy_(clamp(gradient, -limit, limit));
}

}  // namespace reel
