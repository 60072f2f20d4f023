// Matrix products on every route. The operands are small whole numbers, so every route must give the exact answer.
#include <cpu/dense_support.h>

namespace reel::test {
namespace {

// The same values, in rows or columns that are not adjacent in memory.
Tensor laid_out(const Tensor& x, bool column_major) {
  if (column_major) return laid_out(x.transpose(-1, -2), false).transpose(-1, -2);
  return empty({x.size(0), x.size(1) + 1}, x.dtype()).narrow(1, 1, x.size(1)).copy_(x);
}

void check_product(int64_t m, int64_t n, int64_t k, std::initializer_list<DType> dtypes, int threads = 1) {
  const Tensor a = small_numbers({m, k}, float32);
  const Tensor b = small_numbers({k, n}, float32);
  const Tensor bias = small_numbers({n}, float32);
  const Tensor expected = sum(a.unsqueeze(2) * b, 1);
  for (const DType dtype : dtypes) {
    for (const int orders : {0, 1, 2, 3}) {
      const Tensor left = laid_out(a.to(dtype), (orders & 1) != 0);
      const Tensor right = laid_out(b.to(dtype), (orders & 2) != 0);
      CAPTURE(m, n, k, dtype, orders);
      CHECK_THAT(on_threads(threads, [&] { return matmul(left, right); }), IsEqual(expected.to(dtype)));
      CHECK_THAT(on_threads(threads, [&] { return linear(left, right.transpose(0, 1), bias.to(dtype)); }),
                 IsEqual((expected + bias).to(dtype)));
    }
  }
}

}  // namespace

TEST_CASE("A small product is exact at every edge of its patches", "[cpu]") {
  for (const int64_t m : {1, 2, 5, 6, 15, 50}) {
    for (const int64_t n : {1, 3, 8, 16, 21, 48, 67}) {
      for (const int64_t k : {1, 7, 259}) check_product(m, n, k, {float32, float64});
    }
  }
}

TEST_CASE("Products in the other dtypes are exact", "[cpu]") {
  const auto [m, n, k] =
      GENERATE(table<int64_t, int64_t, int64_t>({{1, 1, 1}, {1, 9, 5}, {7, 1, 5}, {4, 3, 1}, {67, 65, 70}}));
  check_product(m, n, k, {int64, float16, bfloat16, complex64, complex128});
}

TEST_CASE("Threads divide a product along any of its sides", "[cpu]") {
  const auto [m, n, k] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{800, 70, 33}, {3300, 3, 37}, {9, 1001, 140}, {1, 300, 301}, {33, 17, 3001}, {1, 1, 100003}, {110, 100, 150}}));
  check_product(m, n, k, {float32}, 1);
  check_product(m, n, k, {float32, float64, bfloat16}, 3);
}

TEST_CASE("A few rows times a large matrix are exact", "[cpu]") {
  const auto [m, n, k] =
      GENERATE(table<int64_t, int64_t, int64_t>({{1, 1100, 130}, {2, 70, 1100}, {13, 523, 263}, {78, 401, 330}}));
  check_product(m, n, k, {float32, float64, float16, bfloat16}, 2);
}

TEST_CASE("Many rows times a huge transposed matrix are exact", "[cpu]") {
  const Tensor a = small_numbers({250, 1000}, float32), weight = small_numbers({4201, 1000}, float32);
  const Tensor bias = small_numbers({4201}, float32), probe = small_numbers({4201}, float64);
  const Tensor expected = sum(a * sum(weight * probe.unsqueeze(1), 0), 1) + sum(bias * probe);
  CHECK_THAT(sum(on_threads(1, [&] { return linear(a, weight, bias); }) * probe, 1), IsEqual(expected));
}

TEST_CASE("Threads divide a batch of products", "[cpu]") {
  const auto [batch, side] = GENERATE(table<int64_t, int64_t>({{900, 11}, {2, 120}}));
  const Tensor a = small_numbers({batch, side, side}, float32);
  const Tensor b = small_numbers({batch, side, side}, float32);
  CHECK_THAT(on_threads(3, [&] { return matmul(a, b); }), IsEqual(sum(a.unsqueeze(3) * b.unsqueeze(1), 2)));
}

}  // namespace reel::test
