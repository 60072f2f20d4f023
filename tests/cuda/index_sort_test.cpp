#include "index_support.h"

#include <limits>

namespace reel::test {
namespace {

void check_sort(const Tensor& x, int axis, bool descending) {
  CAPTURE(x.shape(), x.dtype(), axis, descending);
  const Sorted expected = sort(x, axis, descending);
  const Sorted actual = sort(on_device(x), axis, descending);
  CHECK(difference(actual.indices, expected.indices) == "");
  CHECK(difference(actual.values, expected.values) == "");
}

}  // namespace

TEST_CASE("GPU sort crosses every size of team and tile", "[cuda][index]") {
  const int64_t length = GENERATE(1, 2, 8, 9, 31, 64, 200, 256, 257, 513, 1100, 4096, 4097, 5760, 5761, 11521);
  const Tensor x = random_bits({length < 300 ? 35 : 2, length}, float32);
  check_sort(x, 1, length % 2 == 0);
  CHECK(difference(argsort(on_device(x)), argsort(x)) == "");
}

TEST_CASE("GPU sort takes every real dtype in every size class", "[cuda][index]") {
  const DType dtype = GENERATE(bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float64);
  const int64_t length = GENERATE(50, 700, 6000);
  const bool descending = GENERATE(false, true);
  check_sort(random_bits({2, length}, dtype), 1, descending);
}

TEST_CASE("GPU sort takes any axis", "[cuda][index]") {
  check_sort(random_bits({3, 5, 300}, float32), 1, false);
  check_sort(random_bits({2, 100, 21}, int64), 1, true);
  check_sort(random_bits({600, 3}, float16), 0, false);
  check_sort(random_bits({2, 4200, 3}, float32), 1, true);
}

TEST_CASE("GPU sort keeps ties in order, and the bits of zeros and NaNs", "[cuda][index]") {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const DType dtype = GENERATE(bfloat16, float32, float64);
  const int64_t length = GENERATE(200, 1000, 7000);
  const bool descending = GENERATE(false, true);
  const Tensor choices = tensor({0.0, -0.0, kNan, -kNan, kInfinity, -kInfinity, 1.0, -1.0}).to(dtype);
  check_sort(index_select(choices, positions({length}, 8)), 0, descending);
}

TEST_CASE("GPU sort skips only the digits that decide nothing", "[cuda][index]") {
  const DType dtype = GENERATE(int32, int64, float32);
  const bool descending = GENERATE(false, true);
  const Tensor small = positions({5000}, 100);  // Of both signs.
  check_sort(small.to(dtype), 0, descending);
  check_sort((small + 100).to(dtype), 0, descending);
  check_sort((small * 65536).to(dtype), 0, descending);
  check_sort(full({5000}, 7, dtype), 0, descending);
  // Only one element of one lane needs the high digits.
  const Tensor lanes = stack({small + 100, small + 100}, 0);
  lanes[1][4999].fill_(1 << 30);
  check_sort(lanes.to(dtype), 1, descending);
}

}  // namespace reel::test
