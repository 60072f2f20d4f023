// Products by Reel's own kernel and by cuBLAS, which takes every inexact product with a long enough sum.
#include <cuda/dense.h>

namespace reel::test {
namespace {

constexpr int64_t kLongSum = 1600;

Tensor product(const Tensor& a, const Tensor& b) { return matmul(a, b); }

TEST_CASE("products of every dtype and layout", "[cuda][cublas]") {
  const DType dtype = GENERATE(int64, float16, bfloat16, float32, float64, complex64, complex128);
  const int64_t k = GENERATE(1, 17, 129, kLongSum);
  for (const auto& [m, n] : {std::pair{1, 1}, {1, 19}, {19, 1}, {17, 35}}) {
    CAPTURE(dtype, m, n, k);
    const Tensor a = whole_numbers({m, k}, dtype);
    const Tensor b = whole_numbers({k, n}, dtype);
    const auto column_major = [](const Tensor& x) { return x.transpose(0, 1).contiguous().transpose(0, 1); };
    // Misaligned, with a gap after each row.
    const auto inset = [](const Tensor& x) { return narrow(cat({narrow(x, 1, 0, 1), x}, 1), 1, 1, x.size(1)); };
    check_same_as_cpu(product, a, b);
    check_same_as_cpu([&](const Tensor& x, const Tensor& y) { return matmul(column_major(x), inset(y)); }, a, b);
    check_same_as_cpu([&](const Tensor& x, const Tensor& y) { return matmul(inset(x), column_major(y)); }, a, b);
    check_same_as_cpu(
        [](const Tensor& x, const Tensor& y, const Tensor& bias) { return linear(x, y.transpose(0, 1), bias); }, a, b,
        whole_numbers({n}, dtype));
  }
}

TEST_CASE("batches broadcast along any axes, aligned or not", "[cuda][cublas]") {
  const DType dtype = GENERATE(bfloat16, float32);
  const int64_t k = GENERATE(5, kLongSum, kLongSum + 1);
  for (const int64_t side : {3, 8}) {
    CAPTURE(dtype, side, k);
    check_same_as_cpu(product, whole_numbers({4, side, k}, dtype), whole_numbers({4, k, side}, dtype));
    check_same_as_cpu(product, whole_numbers({side, k}, dtype), whole_numbers({4, k, side}, dtype));
    check_same_as_cpu(product, whole_numbers({3, 1, side, k}, dtype), whole_numbers({2, k, side}, dtype));
    check_same_as_cpu(product, whole_numbers({2, 1, 2, side, k}, dtype), whole_numbers({3, 1, k, side}, dtype));
  }
}

TEST_CASE("a large float32 product keeps all 24 bits of its factors", "[cuda][cublas]") {
  const Tensor a = rand({64, kLongSum});
  CHECK_THAT(matmul(on_device(a), eye(kLongSum, test_device())), IsEqual(a));
}

}  // namespace
}  // namespace reel::test
