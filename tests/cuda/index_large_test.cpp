// Sizes that only a real GPU runs in reasonable time: many blocks in flight at once, and offsets past 32 bits.
#include "index_support.h"

namespace reel::test {
namespace {

constexpr int64_t kPast31Bits = (int64_t{1} << 31) + 12345;

}  // namespace

TEST_CASE("GPU sort is right when thousands of tiles run at once", "[cuda][index][.large]") {
  for (const Tensor& x : {random_bits({5'000'000}, float32), random_bits({3, 700'000}, int64),
                          positions({4'000'000}, 1000), random_bits({4000, 1000}, bfloat16).transpose(0, 1)}) {
    for (const int axis : {0, -1}) {
      CAPTURE(x.shape(), x.dtype(), axis);
      const Sorted expected = sort(x, axis, true);
      const Sorted actual = sort(on_device(x), axis, true);
      CHECK(difference(actual.indices, expected.indices) == "");
      CHECK(difference(actual.values, expected.values) == "");
    }
  }
}

TEST_CASE("GPU scatter-add is right and repeatable with millions of picks", "[cuda][index][.large]") {
  const Skew skew = GENERATE(Skew::uniform, Skew::heavy_head, Skew::one_row);
  const int64_t width = GENERATE(1, 12);
  const Tensor index = positions({2'000'000}, 100'000, skew);
  const auto sums = [&](const Tensor& seed) {
    const Tensor x = zeros({100'000, width}, seed.device()).requires_grad_();
    return grad(index_select(x, index.to(seed.device())), {x}, {.seed = seed})[0];
  };
  const Tensor whole = randint(-3, 5, {2'000'000, width}, float32);
  CHECK(difference(sums(on_device(whole)), sums(whole)) == "");
  const Tensor fractions = randn({2'000'000, width}, test_device());
  CHECK(difference(sums(fractions), sums(fractions)) == "");
}

TEST_CASE("GPU nonzero counts past 2^31 elements", "[cuda][index][.large]") {
  const Tensor x = zeros({kPast31Bits}, bool_, test_device());
  const std::vector<int64_t> expected = {5, (int64_t{1} << 31) - 1, int64_t{1} << 31, kPast31Bits - 1};
  for (const int64_t position : expected) x[position].fill_(true);
  CHECK(to_vector<int64_t>(nonzero(x)) == expected);
  const Tensor all = nonzero(x.fill_(true));
  REQUIRE(all.size(0) == kPast31Bits);
  CHECK(to_vector<int64_t>(all.slice(0, -2, None)) == std::vector<int64_t>{kPast31Bits - 2, kPast31Bits - 1});
}

TEST_CASE("GPU gathers and scatters reach past 2^31 elements", "[cuda][index][.large]") {
  const int64_t rows = kPast31Bits / 3;
  const Tensor x = zeros({rows, 3}, float16, test_device());
  x[-1].fill_(2.0);
  x.requires_grad_();
  const Tensor picked = index_select(x, on_device(tensor({rows - 1, int64_t{0}}).expand({1000, 2}).reshape({-1})));
  CHECK(sum(picked.to(float32)).item<float>() == 6000);
  const Tensor sums = grad(picked, {x}, {.seed = ones_like(picked)})[0];
  CHECK(to_vector<float>(sums[-1]) == std::vector<float>(3, 1000));
  CHECK(to_vector<int64_t>(nonzero_tuple(sums)[0]) == std::vector<int64_t>{0, 0, 0, rows - 1, rows - 1, rows - 1});
}

TEST_CASE("GPU sort takes a lane of more than 2^31 elements", "[cuda][index][.large]") {
  trim_memory(test_device());
  const Tensor x = ones({kPast31Bits}, uint8, test_device());
  x[-2].fill_(0);
  x[7].fill_(2);
  const Tensor order = argsort(x);
  CHECK(to_vector<int64_t>(order.slice(0, 0, 2)) == std::vector<int64_t>{kPast31Bits - 2, 0});
  CHECK(to_vector<int64_t>(order.slice(0, -3, None)) == std::vector<int64_t>{kPast31Bits - 3, kPast31Bits - 1, 7});
}

}  // namespace reel::test
