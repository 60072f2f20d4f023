// Comparing tensors in tests, with any test framework or none.
#pragma once
#include <reel/core/tensor.h>

#include <iosfwd>
#include <optional>
#include <string>

namespace REEL_PUBLIC reel {

/// The outcome of a check. It converts to true if the check passed.
struct [[nodiscard]] CheckResult {
  std::string failure;  ///< What went wrong, or empty.

  bool passed() const { return failure.empty(); }
  explicit operator bool() const { return passed(); }
};

/// The failure, or "passed".
std::ostream& operator<<(std::ostream& stream, const CheckResult& result);

/// Two numbers are close if |actual - expected| <= absolute + relative * |expected|. A bound that is left out is that
/// of PyTorch's `assert_close` for the dtype, which is 0 for bools and integers.
struct Tolerance {
  std::optional<double> relative{};
  std::optional<double> absolute{};
  bool equal_nan = false;  ///< Whether a NaN is close to a NaN.
};

/// Passes if the shapes and dtypes are the same and every element is close. An infinity is close only to itself.
/// The devices and layouts may differ. A failure shows the worst element.
CheckResult check_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

}  // namespace reel
