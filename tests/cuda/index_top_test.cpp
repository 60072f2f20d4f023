// The kernels that use the order of the sort without sorting: top-k and search.
#include "index_support.h"

namespace reel::test {
namespace {

void check_top(const Tensor& x, int64_t k, int axis, bool largest) {
  CAPTURE(x.shape(), x.dtype(), k, axis, largest);
  const Sorted expected = sort(x, axis, largest);
  const Sorted actual = topk(on_device(x), k, axis, largest);
  CHECK(difference(actual.indices, expected.indices.narrow(axis, 0, k)) == "");
  CHECK(difference(actual.values, expected.values.narrow(axis, 0, k)) == "");
}

}  // namespace

TEST_CASE("GPU top-k crosses every size of list and part", "[cuda][index]") {
  const int64_t k = GENERATE(1, 24, 25, 160, 161);
  const int64_t length = GENERATE(32, 33, 129, 257, 2048, 10243);
  if (k < length) check_top(random_bits({length < 300 ? 11 : 2, length}, float32), k, 1, length % 2 == 0);
}

TEST_CASE("GPU top-k takes several levels for one long lane", "[cuda][index]") {
  check_top(randint(0, 9000, {90000}, int16), 24, 0, true);
}

TEST_CASE("GPU top-k takes every real dtype", "[cuda][index]") {
  const DType dtype = GENERATE(bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float64);
  const bool largest = GENERATE(false, true);
  check_top(random_bits({2100}, dtype), 5, 0, largest);
  check_top(random_bits({2, 500}, dtype), 40, 1, largest);
}

TEST_CASE("GPU top-k takes any axis", "[cuda][index]") {
  check_top(random_bits({2, 2100, 3}, float32), 7, 1, true);
  check_top(random_bits({2, 20, 5}, int64), 3, 1, false);
  check_top(random_bits({300, 3}, float16), 200, 0, true);
  check_top(random_bits({2, 4100, 2}, uint8), 200, 1, true);
}

TEST_CASE("GPU top-k keeps ties in order, whatever the order of the lane", "[cuda][index]") {
  const int64_t k = GENERATE(10, 50);
  const bool largest = GENERATE(false, true);
  check_top(arange(3300), k, 0, largest);
  check_top(index_select(tensor({0.0, -0.0, kNaN, -kNaN}), positions({3300}, 4)), k, 0, largest);
  check_top(full({3300}, kNaN), k, 0, largest);
}

TEST_CASE("GPU top-k is right with thousands of parts", "[cuda][index][.large]") {
  const int64_t k = GENERATE(3, 100);
  check_top(randn({6'000'000}), k, 0, true);
  check_top(random_bits({2100, 70'000}, uint8), k, 1, false);
}

TEST_CASE("GPU search takes every real dtype and length", "[cuda][index]") {
  const DType dtype = GENERATE(bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64);
  const int64_t length = GENERATE(1, 2, 7, 256, 1000);
  const bool right = GENERATE(false, true);
  CAPTURE(dtype, length, right);
  const Tensor lanes = sort(random_bits({3, length}, dtype)).values;
  const Tensor wanted = cat({random_bits({3, 90}, dtype), lanes.slice(1, None, None, 5)}, 1);
  const auto op = [&](const Tensor& sorted, const Tensor& values) { return searchsorted(sorted, values, right); };
  CHECK(difference_of(op, lanes, wanted) == "");
  CHECK(difference_of(op, lanes[0], wanted) == "");
}

}  // namespace reel::test
