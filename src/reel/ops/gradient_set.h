// The gradients of many leaves, measured or changed together in a few launches.
#pragma once
#include <reel/core/pool.h>
#include <reel/core/tensor.h>
#include <reel/core/update_calls.h>

#include <vector>

namespace reel {

/// Of each gradient it holds a tensor with every element that is not zero, once, so rows stay rows. A leaf that is
/// listed twice counts once, and one without a gradient is skipped. Nothing here waits for a GPU unless the gradients
/// are on several devices.
class GradientSet {
 public:
  GradientSet(const char* name, const std::vector<Tensor>& leaves);

  std::span<const Tensor> values() const { return values_; }

  /// A 0-D float64 on the device of the first gradient.
  Tensor norm(NormOrder order) const;

  /// As `ScaleCall` describes it. `amount` is a 0-D float64 and `overflowed` a 0-D bool, where the scaling has them.
  void scale(Scaling scaling, double limit, const Tensor& amount = {}, const Tensor& overflowed = {}) const;

 private:
  const char* name_;
  pool::Vector<Tensor> values_;
};

}  // namespace reel
