// Copies in which the place of each element follows from the shape alone.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// Reverses `axes`. For a view, slice with a step of -1.
Tensor flip(const Tensor& x, const Axes& axes);

/// Moves every element `shift` places on along `axis`, and those that pass the end to the front. Without an axis, it
/// moves them in row-major order.
Tensor roll(const Tensor& x, int64_t shift, std::optional<Axis> axis = {});
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes);

/// What `pad` puts on each side of 1 2 3, two wide.
enum class PadMode : uint8_t {
  constant,   ///< 0 0 | 1 2 3 | 0 0
  reflect,    ///< 3 2 | 1 2 3 | 2 1; narrower than the axis.
  replicate,  ///< 1 1 | 1 2 3 | 3 3
  circular,   ///< 2 3 | 1 2 3 | 1 2; no wider than the axis.
};

/// `widths` holds a pair (before, after) for each of the last axes, the last axis first. A negative width cuts.
Tensor pad(const Tensor& x, const Shape& widths, PadMode mode = PadMode::constant, const Scalar& value = 0);

/// Zeroes what lies above, or below, a diagonal of the last two axes. Diagonal 1 is just above the main one.
Tensor tril(const Input& x, int64_t diagonal = 0);
Tensor triu(const Input& x, int64_t diagonal = 0);

}  // namespace reel
