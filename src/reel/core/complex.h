// A complex number that kernels on either device can use. It has the layout of std::complex.
#pragma once
#include <reel/core/macros.h>

#include <cmath>

namespace reel::math {

template <class T>
struct Complex {
  T re, im;

  Complex() = default;
  REEL_PORTABLE constexpr explicit Complex(T real, T imaginary = 0) : re(real), im(imaginary) {}

  REEL_PORTABLE friend Complex operator-(Complex a) { return Complex(-a.re, -a.im); }
  REEL_PORTABLE friend Complex operator+(Complex a, Complex b) { return Complex(a.re + b.re, a.im + b.im); }
  REEL_PORTABLE friend Complex operator-(Complex a, Complex b) { return Complex(a.re - b.re, a.im - b.im); }
  REEL_PORTABLE friend Complex operator*(Complex a, Complex b) {
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
  }
  /// Smith's method, which does not overflow where the quotient is finite.
  REEL_PORTABLE friend Complex operator/(Complex a, Complex b) {
    if (b.im == 0) return Complex(a.re / b.re, a.im / b.re);
    if (std::fabs(b.re) >= std::fabs(b.im)) {
      const T ratio = b.im / b.re;
      const T scale = b.re + b.im * ratio;
      return Complex((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale);
    }
    const T ratio = b.re / b.im;
    const T scale = b.re * ratio + b.im;
    return Complex((a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale);
  }
  REEL_PORTABLE Complex& operator+=(Complex other) { return *this = *this + other; }
  REEL_PORTABLE friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  REEL_PORTABLE friend bool operator!=(Complex a, Complex b) { return !(a == b); }
};

/// The type in which formulas compute for both complex dtypes.
using Complex128 = Complex<double>;

REEL_PORTABLE Complex128 conj(Complex128 z) { return Complex128(z.re, -z.im); }
REEL_PORTABLE Complex128 imag(Complex128 z) { return Complex128(z.im); }
REEL_PORTABLE Complex128 abs(Complex128 z) { return Complex128(std::hypot(z.re, z.im)); }
REEL_PORTABLE Complex128 sign(Complex128 z) { return z == Complex128(0) ? z : z / abs(z); }
REEL_PORTABLE bool is_nan(Complex128 z) { return std::isnan(z.re) || std::isnan(z.im); }
REEL_PORTABLE bool is_inf(Complex128 z) { return std::isinf(z.re) || std::isinf(z.im); }

REEL_PORTABLE Complex128 exp(Complex128 z) {
  const double radius = std::exp(z.re);
  return z.im == 0 ? Complex128(radius, z.im) : Complex128(radius * std::cos(z.im), radius * std::sin(z.im));
}
REEL_PORTABLE Complex128 log(Complex128 z) {
  // Near the unit circle a rounded radius has lost the digits of its logarithm.
  const double excess = (z.re - 1) * (z.re + 1) + z.im * z.im;
  return Complex128(std::fabs(excess) < 0.5 ? std::log1p(excess) / 2 : std::log(abs(z).re), std::atan2(z.im, z.re));
}
REEL_PORTABLE Complex128 sqrt(Complex128 z) {
  if (z == Complex128(0)) return Complex128(0, z.im);
  if (std::isinf(z.im)) return Complex128(std::fabs(z.im), z.im);
  const double larger = std::sqrt(0.5 * std::fabs(z.re) + 0.5 * abs(z).re);
  const double smaller = std::fabs(z.im) / (2 * larger);
  return z.re >= 0 ? Complex128(larger, std::copysign(smaller, z.im))
                   : Complex128(smaller, std::copysign(larger, z.im));
}
REEL_PORTABLE Complex128 pow(Complex128 base, Complex128 exponent) {
  if (exponent == Complex128(0)) return Complex128(1);
  return base == Complex128(0) && exponent.re > 0 ? base : exp(exponent * log(base));
}
REEL_PORTABLE Complex128 sinh(Complex128 z) {
  return Complex128(std::sinh(z.re) * std::cos(z.im), std::cosh(z.re) * std::sin(z.im));
}
REEL_PORTABLE Complex128 cosh(Complex128 z) {
  return Complex128(std::cosh(z.re) * std::cos(z.im), std::sinh(z.re) * std::sin(z.im));
}
/// By the addition theorem, which stays finite where sinh and cosh overflow.
REEL_PORTABLE Complex128 tanh(Complex128 z) {
  const double real = std::tanh(z.re);
  const double imaginary = std::tan(z.im);
  return Complex128(real, imaginary) / Complex128(1, real * imaginary);
}

REEL_PORTABLE Complex128 times_i(Complex128 z) { return Complex128(-z.im, z.re); }
REEL_PORTABLE Complex128 sin(Complex128 z) { return -times_i(sinh(times_i(z))); }
REEL_PORTABLE Complex128 cos(Complex128 z) { return cosh(times_i(z)); }
REEL_PORTABLE Complex128 tan(Complex128 z) { return -times_i(tanh(times_i(z))); }

}  // namespace reel::math
