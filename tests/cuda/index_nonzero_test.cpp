#include "index_support.h"

namespace reel::test {
namespace {

void check_nonzero(const Tensor& x, const Tensor& placed) {
  CAPTURE(x.shape(), x.dtype());
  const Tensor expected = nonzero(x);
  CHECK(difference(nonzero(placed), expected) == "");
  CHECK(difference(stack(nonzero_tuple(placed), 1), expected) == "");
}

void check_nonzero(const Tensor& x) { check_nonzero(x, on_device(x)); }

}  // namespace

TEST_CASE("GPU nonzero crosses words and tiles at any density", "[cuda][index]") {
  const int64_t count = GENERATE(1, 7, 32, 33, 8191, 8192, 8193, 30000);
  const double density = GENERATE(0.0, 0.01, 0.5, 1.0);
  manual_seed(3);
  check_nonzero(rand({count}) < density);
}

TEST_CASE("GPU nonzero sees every bit but a float's sign, at any alignment", "[cuda][index]") {
  const DType dtype = GENERATE(uint8, int16, int32, int64, float16, bfloat16, float32, float64, complex64, complex128);
  // Every other element has one bit set, and the bits take turns.
  const Tensor x = zeros({9000}, dtype);
  const int64_t bytes = size_of(dtype);
  for (int64_t n = 0; n < x.numel() / 2; ++n) {
    static_cast<uint8_t*>(x.data_ptr())[2 * n * bytes + n / 8 % bytes] = static_cast<uint8_t>(1 << n % 8);
  }
  check_nonzero(x);
  check_nonzero(x.slice(0, 1, None), on_device(x).slice(0, 1, None));
}

TEST_CASE("GPU nonzero writes coordinates of any rank", "[cuda][index]") {
  check_nonzero(random_bits({130, 77}, bool_));
  check_nonzero(random_bits({11, 1, 1000}, bool_));
  check_nonzero(random_bits({3, 5, 2, 7, 4, 3, 5}, bool_));
  check_nonzero(random_bits({2, 2, 1, 2, 2, 3, 2, 1, 2, 2, 2, 1, 2, 2, 2, 2}, bool_));
}

TEST_CASE("GPU compaction moves the bits of every width across tiles", "[cuda][index]") {
  const DType dtype = GENERATE(uint8, float16, float32, complex64, complex128);
  const int64_t count = GENERATE(1, 300, 8192, 17000);
  const double share = GENERATE(0.0001, 0.5, 1.0);
  CAPTURE(dtype, count, share);
  const auto op = [](const Tensor& x, const Tensor& mask) { return x.index({mask}); };
  CHECK(difference_of(op, random_bits({count}, dtype), rand({count}) < share) == "");
}

}  // namespace reel::test
