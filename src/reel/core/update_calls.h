// The kernel calls of optimizers. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

/// One parameter of an optimizer step. All arrays are contiguous.
struct UpdateTarget {
  void* parameter;
  const void* gradient;
  void* first;     ///< In `accumulation_dtype`: the momentum (null without one), Adam's mean, or Adagrad's sum.
  void* second;    ///< In `accumulation_dtype`: Adam's mean square.
  int64_t* steps;  ///< Adam's or Adagrad's count of steps so far, on the device. The kernel adds one.
  int64_t count;
};

struct SgdSettings {
  double lr, momentum, weight_decay;
  bool nesterov;
};

struct AdamSettings {
  double lr, beta1, beta2, eps, weight_decay;
};

struct AdagradSettings {
  double lr, lr_decay, eps, weight_decay;
};

/// Applies a rule of updates.def in one pass over memory. A GPU does nothing while this thread has a bad index pending.
template <class Settings>
struct UpdateCall {
  std::span<const UpdateTarget> targets;  ///< In host memory.
  DType dtype;                            ///< Floating: that of every parameter and gradient.
  Settings settings;
};

struct RmspropSettings {};

struct SquaresCall {};

struct ScaleCall {};

}  // namespace reel
