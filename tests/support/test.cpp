#include <support/test.h>

#include <cstdlib>
#include <numeric>

namespace reel::test {
namespace {

bool holds_pieces(std::string_view text, std::string_view pattern) {
  const size_t star = pattern.find('*');
  const std::string_view piece = pattern.substr(0, star);
  const size_t at = text.find(piece);
  if (at == std::string_view::npos) return false;
  return star == std::string_view::npos || holds_pieces(text.substr(at + piece.size()), pattern.substr(star + 1));
}

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Device test_device() {
  static const std::string_view name = environment("REEL_TEST_DEVICE");
  static const Device device = name.empty() ? Device::cpu() : Device::parse(name);
  return device;
}

bool is_simulated() {
  return test_device().is_cuda() && environment("REEL_CUDA_LIBRARY").find("simulator") != std::string_view::npos;
}

Tensor on_device(const Tensor& x) { return x.to(test_device()); }
Tensor on_device(const Tensor& x, DType dtype) { return x.to(dtype).to(test_device()); }

Tensor doubles(const std::vector<double>& values, const Shape& shape) {
  return from_vector(values, shape, test_device());
}
Tensor longs(const std::vector<int64_t>& values, const Shape& shape) {
  return from_vector(values, shape, test_device());
}
Tensor leaf(const std::vector<double>& values, const Shape& shape) { return doubles(values, shape).requires_grad_(); }

Tensor counting(const Shape& shape, DType dtype) {
  std::vector<int64_t> values(static_cast<size_t>(Layout::row_major(shape).numel()));
  std::iota(values.begin(), values.end(), 0);
  return on_device(from_vector(values, shape), dtype);
}

std::vector<uint8_t> bytes_of(const Tensor& x) {
  std::vector<uint8_t> bytes(static_cast<size_t>(x.numel() * size_of(x.dtype())));
  to_data(x, bytes.data(), x.dtype());
  return bytes;
}

int64_t live_bytes() {
  return memory_stats().live_bytes + (test_device().is_cpu() ? 0 : memory_stats(test_device()).live_bytes);
}

int64_t peak_of(const std::function<void()>& action) {
  trim_memory(test_device());  // A block cached by an earlier test may be larger than the request that it serves.
  reset_peak_memory(test_device());
  const int64_t before = memory_stats(test_device()).live_bytes;
  action();
  return memory_stats(test_device()).peak_bytes - before;
}

IsClose IsEqual(const Tensor& expected) { return IsClose(expected, {.relative = 0, .absolute = 0, .equal_nan = true}); }

CheckResult check_error(bool (*is_expected)(const Error*), std::string_view pattern,
                        const std::function<void()>& action) {
  try {
    action();
    synchronize();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (!is_expected(&error)) return {"an error of another type was thrown: " + message};
    if (!holds_pieces(message, pattern)) return {"'" + message + "' does not match '" + std::string(pattern) + "'"};
    return {};
  }
  return {"nothing was thrown; expected '" + std::string(pattern) + "'"};
}

}  // namespace reel::test
