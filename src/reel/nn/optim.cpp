#include <reel/core/fail.h>
#include <reel/nn/optim.h>
#include <reel/ops/gradients.h>

#include <unordered_set>

namespace reel::optim {

Optimizer::Optimizer(const char* name, const std::vector<Tensor>& parameters) {
  if (parameters.empty()) fail<ValueError>(name, "there are no parameters");
  std::unordered_set<const void*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    if (!parameter.defined()) Tensor::throw_empty(name);
    if (!parameter.is_leaf()) {
      fail<ValueError>(
          name, "parameter {} is the result of an op, not a leaf; call requires_grad_() after to() and the like", i);
    }
    if (seen.insert(&parameter.impl()).second) states_.push_back({parameter});
  }
}

void Optimizer::zero_grad() {
  for (const ParameterState& state : states_) reel::zero_grad({state.parameter});
}

}  // namespace reel::optim
