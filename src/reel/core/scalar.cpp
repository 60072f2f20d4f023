#include <reel/core/constant.h>
#include <reel/core/element.h>
#include <reel/core/fail.h>
#include <reel/core/size.h>

#include <cstring>

namespace reel {

void Scalar::throw_too_large() { fail<ValueError>("scalar", "an unsigned integer does not fit int64"); }

void check_fits(const char* op, const Scalar& value, DType dtype) {
  if (value.complex().imag() != 0 && !is_complex(dtype)) {
    fail<TypeError>(op, "a complex scalar does not fit {}", name_of(dtype));
  }
  if (!is_integer(dtype)) return;
  const int bits = 8 * static_cast<int>(size_of(dtype)) - (dtype == uint8 ? 0 : 1);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (63 - bits);
  const int64_t lowest = dtype == uint8 ? 0 : -highest - 1;
  if (!is_inexact(value.dtype())) {
    if ((value.integer() >= lowest && value.integer() <= highest) || sizes::Solver::find(value.integer())) return;
    fail<ValueError>(op, "the scalar {} does not fit {}; cast the tensor first", value.integer(), name_of(dtype));
  }
  if (std::trunc(value.real()) >= static_cast<double>(lowest) && value.real() < std::ldexp(1.0, bits)) return;
  fail<ValueError>(op, "the scalar {} does not fit {}", value.real(), name_of(dtype));
}

Constant to_constant(const Scalar& value, DType dtype) {
  Constant constant{};
  visit_dtype(dtype, [&]<class T>() {
    const T element = is_inexact(value.dtype()) ? convert<T>(math::Complex128(value.real(), value.complex().imag()))
                                                : convert<T>(value.integer());
    std::memcpy(constant.bytes.data(), &element, sizeof(T));
  });
  return constant;
}

Scalar to_scalar(const void* data, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() -> Scalar {
    T element;
    std::memcpy(&element, data, sizeof(T));
    if constexpr (kIsComplex<T>) {
      return std::complex<double>(element.re, element.im);
    } else if constexpr (kIsHalf<T>) {
      return static_cast<float>(element);
    } else {
      return element;
    }
  });
}

}  // namespace reel
