// The kernel calls of optimizers, clipping and loss scaling. Each works on many arrays. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

#include <array>
#include <cmath>

namespace reel {

/// The most arrays that a rule remembers for a parameter.
inline constexpr int kMostMoments = 3;
/// A count of steps is below this. A GPU uses the bits above it while it counts.
inline constexpr int64_t kStepLimit = int64_t{1} << 48;

/// One parameter of an optimizer step. All arrays are contiguous.
struct UpdateTarget {
  void* parameter;
  const void* gradient;
  std::array<void*, kMostMoments> moments;  ///< In `accumulation_dtype`. Null where the settings have no use for one.
  int64_t* steps;                           ///< The count so far, on the device, or null. The kernel adds one.
  int64_t count;
};

struct SgdSettings {
  double lr, momentum, dampening, weight_decay;
  bool nesterov;
};

struct AdamSettings {
  double lr, beta1, beta2, eps, weight_decay;
  bool is_decoupled;  ///< The decay shrinks the parameter, and is no part of the gradient.
  bool amsgrad;
};

struct AdagradSettings {
  double lr, lr_decay, eps, weight_decay;
};

struct RmspropSettings {
  double lr, alpha, eps, weight_decay, momentum;
  bool centered;
};

/// Applies a rule of updates.def in one pass over memory. A GPU does nothing while this thread has a bad index pending.
template <class Settings>
struct UpdateCall {
  std::span<const UpdateTarget> targets;  ///< In host memory.
  DType dtype;                            ///< Floating: that of every parameter and gradient.
  Settings settings;
  const bool* skip;  ///< On the device, or null. If it holds true, nothing changes and no step is counted.
};

/// Contiguous, floating and not empty.
struct FloatArray {
  void* data;
  int64_t count;
  DType dtype;
};

enum class NormOrder : uint8_t { one, two, infinity };

/// The norm of all the arrays together. Elements narrower than float64 neither overflow nor vanish on the way, and a
/// NaN gives NaN.
struct SquaresCall {
  std::span<const FloatArray> arrays;  ///< In host memory; at least one.
  NormOrder order;
  double* norm;
};

/// Joins the totals of two parts of a norm: their sums of magnitudes or of squares, or their largest magnitudes.
REEL_PORTABLE double combine_totals(NormOrder order, double a, double b) {
  if (order != NormOrder::infinity) return a + b;
  return a < b || std::isnan(b) ? b : a;
}

/// What a `ScaleCall` does to each element, given its `limit` and `amount`.
enum class Scaling : uint8_t {
  limit_norm,  ///< Shrinks a norm of that amount to the limit. If it is within the limit, no element is read.
  unscale,     ///< Divides by the amount, and sets `overflowed` if a result is not finite.
  clamp,       ///< To [-limit, limit]. A NaN stays.
};

/// Changes arrays in place. A GPU does nothing while this thread has a bad index pending.
struct ScaleCall {
  std::span<const FloatArray> arrays;  ///< In host memory.
  Scaling scaling;
  double limit = 0;
  const double* amount = nullptr;  ///< On the device.
  bool* overflowed = nullptr;      ///< On the device.
};

/// The factor of a `ScaleCall`, or the bound of its clamp.
REEL_PORTABLE double scaling_number(Scaling scaling, double limit, const double* amount) {
  if (scaling == Scaling::clamp) return limit;
  if (scaling == Scaling::unscale) return 1 / *amount;
  // PyTorch's guard against a norm of zero.
  constexpr double kTiny = 1e-6;
  return *amount + kTiny <= limit ? 1 : limit / (*amount + kTiny);
}

}  // namespace reel
