// Multiplication for kernels whose partial products start from one.
#pragma once
#include <reel/core/element.h>
#include <reel/core/scalar_math.h>
#include <reel/cuda/launch.h>

namespace reel::cuda {

template <class T>
REEL_DEVICE T multiply(T a, T b) {
  if constexpr (kIsComplex<T>) {  // Multiplying by 1 + 0i would turn an infinite part into NaN.
    if (a == T(1) || b == T(1)) return a == T(1) ? b : a;
  }
  return math::times(a, b);
}

}  // namespace reel::cuda
