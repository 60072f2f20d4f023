// The optimizers' fused steps. Programs use them through nn/optim.h.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

struct SgdOptions {
  static constexpr const char* kName = "SGD";

  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  bool nesterov = false;
};

struct AdamOptions {
  static constexpr const char* kName = "Adam";

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
};

struct AdagradOptions {
  static constexpr const char* kName = "Adagrad";

  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// Adam's options, for the variant that leaves a row and its moments alone while the row's gradient is all zeros.
struct LazyAdamOptions {
  static constexpr const char* kName = "LazyAdam";

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
};

/// A parameter, and what its optimizer remembers. The first step that needs a tensor makes it.
struct ParameterState {
  Tensor parameter;
  Tensor first{};   ///< The momentum, Adam's mean, or Adagrad's sum of squares.
  Tensor second{};  ///< Adam's mean square.
  Tensor steps{};   ///< The count of steps, kept on the device.
};

/// Throws a `ValueError` that names an option that is out of range.
void check_options(const SgdOptions& options);
void check_options(const AdamOptions& options);
void check_options(const AdagradOptions& options);
void check_options(const LazyAdamOptions& options);

/// Updates every parameter that has a gradient, or throws before changing any.
void update(std::vector<ParameterState>& states, const SgdOptions& options);
void update(std::vector<ParameterState>& states, const AdamOptions& options);
void update(std::vector<ParameterState>& states, const AdagradOptions& options);
void update(std::vector<ParameterState>& states, const LazyAdamOptions& options);

}  // namespace reel
