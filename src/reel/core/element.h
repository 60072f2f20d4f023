// The C++ type that kernels use for each dtype, and conversion between any two.
#pragma once
#include <reel/core/complex.h>
#include <reel/core/dtype.h>
#include <reel/core/half.h>

#include <limits>
#include <type_traits>

namespace reel {

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, math::Complex<float>> || std::is_same_v<T, math::Complex<double>>;
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type of `accumulation_dtype`.
template <class T>
using Accumulation = std::conditional_t<std::is_integral_v<T>, int64_t, std::conditional_t<kIsHalf<T>, float, T>>;

/// Returns `visitor.template operator()<T>()` for the element type of `dtype`, as in `[&]<class T>() { ... }`.
template <class Visitor>
REEL_PORTABLE decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::bool_: return visitor.template operator()<bool>();
    case DType::uint8: return visitor.template operator()<uint8_t>();
    case DType::int8: return visitor.template operator()<int8_t>();
    case DType::int16: return visitor.template operator()<int16_t>();
    case DType::int32: return visitor.template operator()<int32_t>();
    case DType::int64: return visitor.template operator()<int64_t>();
    case DType::float16: return visitor.template operator()<Float16>();
    case DType::bfloat16: return visitor.template operator()<BFloat16>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
    case DType::complex64: return visitor.template operator()<math::Complex<float>>();
    default: return visitor.template operator()<math::Complex<double>>();
  }
}

/// Defined for every value: integers wrap; a float becomes an integer by truncation, saturating, with NaN as 0;
/// a complex number loses its imaginary part; anything but zero is true.
template <class To, class From>
REEL_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From(0);
  } else if constexpr (kIsComplex<To>) {
    using Part = decltype(To::re);
    if constexpr (kIsComplex<From>) {
      return To(static_cast<Part>(value.re), static_cast<Part>(value.im));
    } else {
      return To(static_cast<Part>(value));
    }
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(value.re);
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLowest = std::numeric_limits<To>::lowest();
    constexpr To kHighest = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(kHighest)) return kHighest;
    if (value > static_cast<From>(kLowest)) return static_cast<To>(value);
    return value < 0 ? kLowest : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace reel
