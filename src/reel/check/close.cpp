#include <fmt/format.h>
#include <reel/check/close.h>
#include <reel/check/numbers.h>
#include <reel/ops/host.h>

#include <cmath>
#include <limits>
#include <ostream>

namespace reel {
namespace {

using Complex = std::complex<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double default_relative(DType dtype) {
  switch (real_dtype(dtype)) {
    case float16: return 1e-3;
    case bfloat16: return 1.6e-2;
    case float32: return 1.3e-6;
    case float64: return 1e-7;
    default: return 0;
  }
}

double default_absolute(DType dtype) { return !is_inexact(dtype) ? 0 : real_dtype(dtype) == float64 ? 1e-7 : 1e-5; }

// Subtracting first keeps apart integers that float64 cannot tell apart.
double distance(int64_t a, int64_t b, bool /*equal_nan*/) {
  return static_cast<double>(static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b)));
}

double distance(double a, double b, bool equal_nan) {
  if (a == b || (equal_nan && std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? kInfinity : std::abs(a - b);
}

double distance(Complex a, Complex b, bool equal_nan) {
  return std::hypot(distance(a.real(), b.real(), equal_nan), distance(a.imag(), b.imag(), equal_nan));
}

template <class T>
std::string show(T value) {
  return fmt::to_string(value);
}
std::string show(Complex value) { return fmt::format("{}{:+}j", value.real(), value.imag()); }

template <class T>
CheckResult compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const double relative = tolerance.relative.value_or(default_relative(actual.dtype()));
  const double absolute = tolerance.absolute.value_or(default_absolute(actual.dtype()));
  const std::vector<T> found = to_vector<T>(actual.detach().to(Device::cpu()));
  const std::vector<T> wanted = to_vector<T>(expected.detach().to(Device::cpu()));

  int64_t mismatches = 0;
  size_t worst = 0;
  double worst_distance = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double apart = distance(found[i], wanted[i], tolerance.equal_nan);
    if (apart == 0) continue;
    const double magnitude = distance(wanted[i], T{}, false);
    if (apart < kInfinity && apart <= absolute + (magnitude < kInfinity ? relative * magnitude : 0)) continue;
    ++mismatches;
    if (apart > worst_distance) {
      worst = i;
      worst_distance = apart;
    }
  }
  if (mismatches == 0) return {};
  return {fmt::format(
      "{} of {} elements differ (relative tolerance {}, absolute {}); the worst, at {}, is {} where {} "
      "was expected",
      mismatches, found.size(), relative, absolute, check::coordinates(actual.shape(), static_cast<int64_t>(worst)),
      show(found[worst]), show(wanted[worst]))};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const CheckResult& result) {
  return stream << (result.passed() ? "passed" : result.failure);
}

CheckResult check_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (!actual.defined() || !expected.defined()) {
    return {fmt::format("the {} tensor is an empty handle", actual.defined() ? "expected" : "actual")};
  }
  if (actual.shape() != expected.shape()) {
    return {
        fmt::format("the shape is {} where {} was expected", to_string(actual.shape()), to_string(expected.shape()))};
  }
  if (actual.dtype() != expected.dtype()) {
    return {fmt::format("the dtype is {} where {} was expected", name_of(actual.dtype()), name_of(expected.dtype()))};
  }
  if (is_complex(actual.dtype())) return compare<Complex>(actual, expected, tolerance);
  if (is_floating(actual.dtype())) return compare<double>(actual, expected, tolerance);
  return compare<int64_t>(actual, expected, tolerance);
}

}  // namespace reel
