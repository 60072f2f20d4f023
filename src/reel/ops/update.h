// The optimizers' fused steps. Programs use them through nn/optim.h.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  bool nesterov = false;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
};

/// A parameter, and what its optimizer remembers. The first step that needs a tensor makes it.
struct ParameterState {
  Tensor parameter;
  Tensor first{};   ///< The momentum, or Adam's mean.
  Tensor second{};  ///< Adam's mean square.
  Tensor steps{};   ///< Adam's count, kept on the device.
};

/// Throws a `ValueError` that names an option that is out of range.
void check_options(const SgdOptions& options);
void check_options(const AdamOptions& options);

/// Updates every parameter that has a gradient, or throws before changing any.
void update(std::vector<ParameterState>& states, const SgdOptions& options);
void update(std::vector<ParameterState>& states, const AdamOptions& options);

}  // namespace reel
