// What every test file includes. Tests go in `namespace reel::test`, and carry the name of their folder as a tag.
//
// [cpu] tests run only on the CPU, [cuda] tests only on CUDA, and [.large] tests only when asked for.
#pragma once
#include <reel/check/catch2.h>
#include <reel/reel.h>

#ifndef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED  // Catch2 3 keeps these apart.
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#endif

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <string>
#include <string_view>

namespace reel::test {

/// The device that the environment variable REEL_TEST_DEVICE names, or the CPU.
Device test_device();

/// Whether that device is the CUDA simulator, which is too slow for the largest inputs.
bool is_simulated();

inline constexpr std::array kAllDTypes{bool_,   uint8,    int8,    int16,   int32,     int64,
                                       float16, bfloat16, float32, float64, complex64, complex128};

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// `x` on the test device, in its own dtype or another.
Tensor on_device(const Tensor& x);
Tensor on_device(const Tensor& x, DType dtype);

/// Small float64 and int64 tensors on the test device. A `leaf` is tracked.
Tensor doubles(const std::vector<double>& values, const Shape& shape = {-1});
Tensor longs(const std::vector<int64_t>& values, const Shape& shape = {-1});
Tensor leaf(const std::vector<double>& values, const Shape& shape = {-1});

/// 0, 1, 2, ... in row-major order, on the test device.
Tensor counting(const Shape& shape, DType dtype = float64);

/// The bytes in use on the CPU and on the test device together.
int64_t live_bytes();

/// The most bytes that `action` holds at once on the test device, beyond what was there before.
int64_t peak_of(const std::function<void()>& action);

/// Matches a tensor with this shape, dtype and values. NaN equals NaN.
IsClose IsEqual(const Tensor& expected);

/// The elements' bytes in row-major order, which tell -0.0 from 0.0 and one NaN from another.
std::vector<uint8_t> bytes_of(const Tensor& x);

/// Sets the number of CPU threads until the end of the scope.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

/// Passes if `action`, or the `synchronize()` after it, throws an error that `is_expected` accepts. The message must
/// hold the pieces of `pattern`, which are separated by `*`, in order.
CheckResult check_error(bool (*is_expected)(const Error*), std::string_view pattern,
                        const std::function<void()>& action);

template <class Expected>
bool is_a(const Error* error) {
  return dynamic_cast<const Expected*>(error) != nullptr;
}

}  // namespace reel::test

/// CHECK_ERROR(IndexError, "index_select*12*size 10", index_select(x, ids));
#define CHECK_ERROR(Type, pattern, ...)                                                                  \
  CHECK_THAT(::reel::test::check_error(::reel::test::is_a<Type>, pattern, [&] { (void)(__VA_ARGS__); }), \
             ::reel::Passes())
