// C++ numbers as arguments, and the dtype of each C++ type.
#pragma once
#include <reel/core/dtype.h>
#include <reel/core/half.h>

#include <complex>
#include <concepts>

namespace REEL_PUBLIC reel {

template <class T>
concept ComplexNumber = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

/// A C++ type that a dtype holds exactly.
template <class T>
concept Element = (std::integral<T> && (std::is_signed_v<T> || sizeof(T) == 1)) || std::same_as<T, float> ||
                  std::same_as<T, double> || std::same_as<T, Float16> || std::same_as<T, BFloat16> || ComplexNumber<T>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::same_as<T, bool>) return bool_;
  if constexpr (std::unsigned_integral<T>) return uint8;
  if constexpr (std::integral<T>)
    return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
  if constexpr (std::floating_point<T>) return sizeof(T) == 4 ? float32 : float64;
  if constexpr (ComplexNumber<T>) return sizeof(T) == 8 ? complex64 : complex128;
  return std::same_as<T, Float16> ? float16 : bfloat16;
}();

template <class T>
concept Number = std::is_arithmetic_v<T> || ComplexNumber<T>;

/// A bool, an integer, a float or a complex number. Beside a tensor only its category matters, not its width.
class Scalar {
 public:
  template <Number T>
  Scalar(T value) {
    if constexpr (std::integral<T>) {
      dtype_ = std::same_as<T, bool> ? bool_ : int64;
      integer_ = static_cast<int64_t>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
      if (std::is_unsigned_v<T> && integer_ < 0) throw_too_large();
      value_ = static_cast<double>(value);
    } else if constexpr (ComplexNumber<T>) {
      dtype_ = complex64;
      value_ = value;
    } else {
      value_ = static_cast<double>(value);
    }
  }

  /// The dtype of a tensor made from this alone: bool, int64, float32 or complex64.
  DType dtype() const { return dtype_; }
  /// Meaningful for bools and integers.
  int64_t integer() const { return integer_; }
  double real() const { return value_.real(); }
  std::complex<double> complex() const { return value_; }

 private:
  [[noreturn]] static void throw_too_large();

  DType dtype_ = float32;
  int64_t integer_ = 0;
  std::complex<double> value_;
};

}  // namespace reel
