// The optimizers' fused steps. Programs use them through nn/optim.h.
#pragma once
#include <reel/core/tensor.h>

#include <array>
#include <memory>
#include <vector>

namespace REEL_PUBLIC reel {

struct SgdOptions {
  static constexpr const char* kName = "SGD";

  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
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
  bool amsgrad = false;
};

struct AdamWOptions {
  static constexpr const char* kName = "AdamW";

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< Each step shrinks the parameter by `lr` times this.
  bool amsgrad = false;
};

struct AdagradOptions {
  static constexpr const char* kName = "Adagrad";

  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

struct RmspropOptions {
  static constexpr const char* kName = "RMSprop";

  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;  ///< This multiple of the parameter is added to its gradient.
  double momentum = 0;
  bool centered = false;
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
  std::array<Tensor, 3> moments{};  ///< As the method's rule orders them.
  Tensor steps{};                   ///< The count of steps, kept on the device.
};

/// Parameters with the same options. Those stay at one address, where schedules change them.
template <class Options>
struct StateGroup {
  std::vector<ParameterState> states;
  std::shared_ptr<Options> options;
};

}  // namespace reel
