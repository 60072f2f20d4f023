// The vocabulary of formulas.def for one number at a time. The CPU back end supplies the same words for vectors.
#pragma once
#include <reel/core/complex.h>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace reel::math {

using std::acos, std::asin, std::atan, std::atan2, std::cos, std::cosh, std::sin, std::sinh, std::tan, std::tanh;
using std::ceil, std::copysign, std::floor, std::fma, std::fmod, std::rint, std::trunc;
using std::erf, std::erfc, std::exp, std::expm1, std::log, std::log10, std::log1p, std::log2, std::sqrt;

template <class T>
concept Real = std::is_arithmetic_v<T>;

template <class T>
REEL_PORTABLE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

/// What `+`, `-` and `*` work in: integers go unsigned, so that overflow wraps and is never undefined.
template <class T>
using Wrapping = std::conditional_t<!std::is_integral_v<T>, T, std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <class T>
REEL_PORTABLE T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
REEL_PORTABLE T minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}
template <class T>
REEL_PORTABLE T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <class T>
REEL_PORTABLE T negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <Real T>
REEL_PORTABLE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression): true of NaN alone, and false of every integer.
}
template <std::floating_point T>
REEL_PORTABLE bool is_inf(T x) {
  return std::isinf(x);
}
template <Real T>
REEL_PORTABLE T conj(T x) {
  return x;
}
template <Real T>
REEL_PORTABLE T abs(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return x > T(0) ? x : negate(x);
  }
}
/// -1, 0 or 1; 0 for NaN.
template <Real T>
REEL_PORTABLE T sign(T x) {
  return static_cast<T>(int{T(0) < x} - int{x < T(0)});
}

/// A negative power of an integer is truncated: 0, unless the base is 1 or -1.
template <Real T>
REEL_PORTABLE T pow(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) return base != 1 && base != -1 ? T(0) : exponent % 2 == 0 ? T(1) : base;
    }
    T result = 1;
    for (; exponent != 0; exponent /= 2, base = times(base, base)) {
      if (exponent % 2 != 0) result = times(result, base);
    }
    return result;
  }
}

/// The remainder with the sign of `a`. Ops refuse a zero divisor; here it gives 0 rather than a trap.
template <std::integral T>
REEL_PORTABLE T fmod(T a, T b) {
  return abs(b) == T(1) || b == T(0) ? T(0) : static_cast<T>(a % b);
}

/// `a / b` rounded towards zero, given `rest = fmod(a, b)`.
template <Real T>
REEL_PORTABLE T whole_quotient(T a, T b, T rest) {
  if constexpr (std::is_floating_point_v<T>) {
    return b == 0 ? a / b : rint((a - rest) / b);
  } else {
    return abs(b) == T(1) || b == T(0) ? times(a, b) : static_cast<T>(a / b);
  }
}

}  // namespace reel::math
