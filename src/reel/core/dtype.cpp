#include <reel/core/dtype.h>

#include <array>
#include <ostream>

namespace reel {

const char* name_of(DType dtype) {
  static constexpr std::array<const char*, kDTypeCount> kNames{"bool",    "uint8",   "int8",      "int16",
                                                               "int32",   "int64",   "float16",   "bfloat16",
                                                               "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<size_t>(dtype)];
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

}  // namespace reel
