// Mixed precision. Each thread has its own setting.
#pragma once
#include <reel/core/dtype.h>

#include <optional>

namespace REEL_PUBLIC reel {

/// The dtype of the innermost `Autocast`, if one is on.
std::optional<DType> autocast_dtype();

/// Until the end of the scope, products, convolutions and attention run in `dtype`, which is bfloat16 or float16, and
/// ops that need range or precision in float32. float64 is left alone. `None` turns it off.
class Autocast {
 public:
  [[nodiscard]] explicit Autocast(std::optional<DType> dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> before_;
};

}  // namespace reel
