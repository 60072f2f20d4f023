// What every test file includes. Tests go in `namespace reel::test`, and carry the name of their folder as a tag.
//
// [cpu] tests run only on the CPU, [cuda] tests only on CUDA, and [.large] tests only when asked for.
#pragma once
#include <reel/check/catch2.h>
#include <reel/reel.h>

#include <array>
#include <functional>
#include <string>
#include <string_view>

namespace reel::test {

/// The device that the environment variable REEL_TEST_DEVICE names, or the CPU.
Device test_device();

/// Whether that device is the CUDA simulator, which is too slow for the largest inputs.
bool is_simulated();

inline constexpr std::array kAllDTypes{bool_,   uint8,    int8,    int16,   int32,     int64,
                                       float16, bfloat16, float32, float64, complex64, complex128};

/// `x` on the test device, in its own dtype or another.
Tensor on_device(const Tensor& x);
Tensor on_device(const Tensor& x, DType dtype);

/// Matches a tensor with this shape, dtype and values. NaN equals NaN.
IsClose IsEqual(const Tensor& expected);

/// Passes if `action`, or the `synchronize()` after it, throws an error that `is_expected` accepts. The message must
/// hold the pieces of `pattern`, which are separated by `*`, in order.
CheckResult check_error(bool (*is_expected)(const Error&), std::string_view pattern,
                        const std::function<void()>& action);

template <class Expected>
bool is_a(const Error& error) {
  return dynamic_cast<const Expected*>(&error) != nullptr;
}

}  // namespace reel::test

/// CHECK_ERROR(IndexError, "index_select*12*size 10", index_select(x, ids));
#define CHECK_ERROR(Type, pattern, ...)                                                                  \
  CHECK_THAT(::reel::test::check_error(::reel::test::is_a<Type>, pattern, [&] { (void)(__VA_ARGS__); }), \
             ::reel::Passes())
