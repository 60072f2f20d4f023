#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// Zeroes each element with probability `p`, even an infinity or a NaN, and divides the others by 1 - p. The same seed
/// drops the same positions on every device, in every dtype and layout. With `p` 0, or outside training, it returns
/// `x` itself.
Tensor dropout(const Input& x, double p = 0.5, bool training = true);

}  // namespace reel
