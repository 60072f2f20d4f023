// The twelve element types and how they combine.
#pragma once
#include <reel/core/macros.h>

#include <cstdint>
#include <iosfwd>

namespace REEL_PUBLIC reel {

/// Ordered by category, and by width within one.
enum class DType : uint8_t {
  bool_,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};
inline constexpr int kDTypeCount = 12;

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType complex64 = DType::complex64;
inline constexpr DType complex128 = DType::complex128;

constexpr bool is_integer(DType dtype) { return dtype >= uint8 && dtype <= int64; }
constexpr bool is_floating(DType dtype) { return dtype >= float16 && dtype <= float64; }
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }
/// Floating or complex: the dtypes that have gradients.
constexpr bool is_inexact(DType dtype) { return dtype >= float16; }

/// 0 for bool, 1 for integers, 2 for floats, 3 for complex numbers.
constexpr int category(DType dtype) { return int{dtype >= uint8} + int{is_inexact(dtype)} + int{is_complex(dtype)}; }

/// Bytes per element.
constexpr int64_t size_of(DType dtype) {
  constexpr uint64_t kLog2ByDigit = 0x433211321000;
  return int64_t{1} << ((kLog2ByDigit >> (4 * static_cast<int>(dtype))) & 15);
}

/// The dtype of one part of a complex number; any other dtype itself.
constexpr DType real_dtype(DType dtype) { return dtype == complex64 ? float32 : dtype == complex128 ? float64 : dtype; }

/// The dtype in which sums of `dtype` are formed.
constexpr DType accumulation_dtype(DType dtype) {
  return !is_inexact(dtype) ? int64 : dtype < float32 ? float32 : dtype;
}

/// The narrowest dtype that stands for both, by PyTorch's table.
constexpr DType promote(DType a, DType b) {
  const DType low = a < b ? a : b;
  const DType high = a < b ? b : a;
  if (low == uint8 && high == int8) return int16;
  if (low == float16 && high == bfloat16) return float32;
  if (low == float64 && high == complex64) return complex128;
  return high;
}

/// "float32", "bool" and so on.
const char* name_of(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace reel
