// Reductions, over all axes or some. With `keepdims` a reduced axis stays, with size 1.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// Bools and integers give int64, which wraps. 16-bit floats accumulate in float32.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims = false);

/// Bools and integers give float32. The mean of nothing is NaN.
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, bool keepdims = false);

struct VarianceOptions {
  double correction = 1;  ///< Taken from the count in the divisor: 1 for a sample, 0 for a population.
  bool keepdims = false;
};
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const Axes& axes, VarianceOptions options = {});

/// Values only. NaN wins, ties share the gradient, and reducing an empty axis is a `ValueError`.
Tensor max(const Tensor& x);
Tensor max(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor min(const Tensor& x);
Tensor min(const Tensor& x, const Axes& axes, bool keepdims = false);

/// The position of the first NaN, or else of the first extreme. Without an axis, it is in row-major order.
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, Axis axis, bool keepdims = false);
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, Axis axis, bool keepdims = false);

/// Whether any or all elements are not zero, as bool.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, const Axes& axes, bool keepdims = false);

/// Running sums. Bools and integers give int64.
Tensor cumsum(const Tensor& x, Axis axis);

}  // namespace reel
