// Counting, searching, padding and sampling: what the op table cannot show.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {

TEST_CASE("topk, searchsorted and unique order NaNs and zeros as sort does", "[ops][counting]") {
  const Tensor x = doubles({1, -kNaN, -0.0, kNaN, kInf, 0.0, 1});
  CHECK_THAT(topk(x, 4).indices, IsEqual(longs({1, 3, 4, 0})));
  CHECK(bytes_of(topk(x, 2, 0, false).values) == bytes_of(doubles({-0.0, 0.0})));
  CHECK_THAT(searchsorted(sort(x).values, x), IsEqual(longs({2, 5, 0, 5, 4, 0, 2})));
  CHECK_THAT(searchsorted(sort(x).values, x, true), IsEqual(longs({4, 7, 2, 7, 5, 2, 4})));
  const auto [values, inverse, counts] = unique(x, {.return_inverse = true, .return_counts = true});
  CHECK_THAT(values, IsEqual(doubles({0, 1, kInf, kNaN})));
  CHECK_THAT(inverse, IsEqual(longs({1, 3, 0, 3, 2, 0, 1})));
  CHECK_THAT(counts, IsEqual(longs({2, 2, 1, 2})));
  CHECK_FALSE(unique(x).inverse.defined());
}

TEST_CASE("The gradient of unique goes to the first of equal elements", "[ops][counting]") {
  const Tensor x = leaf({5, 2, 5, 2});
  unique(x).values.backward(doubles({1, 10}));
  CHECK_THAT(x.grad(), IsEqual(doubles({10, 1, 0, 0})));
}

TEST_CASE("searchsorted compares integers with floats exactly", "[ops][counting]") {
  CHECK_THAT(searchsorted(longs({255, 256, 257}), doubles({256}).to(bfloat16), true), IsEqual(longs({2})));
}

TEST_CASE("Sizes follow from the data unless they are given", "[ops][counting]") {
  CHECK_THAT(bincount(longs({3, 0, 3})), IsEqual(longs({1, 0, 0, 2})));
  CHECK_THAT(one_hot(longs({2, 0})), IsEqual(longs({0, 0, 1, 1, 0, 0}, {2, 3})));
  CHECK_THAT(repeat_interleave(longs({7, 8, 9}), longs({0, 2, 1}), {}, 3), IsEqual(longs({8, 8, 9})));
}

TEST_CASE("Counting and rearranging refuse bad arguments", "[ops][counting]") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(IndexError, "bincount*-1", bincount(longs({2, -1})));
  CHECK_ERROR(IndexError, "bincount*-2", bincount(longs({-2})));
  CHECK_ERROR(ValueError, "bincount*[3]*[1]", bincount(longs({0}), x[0]));
  CHECK_ERROR(IndexError, "one_hot*-1*size 3", one_hot(longs({0, -1}), 3));
  CHECK_ERROR(IndexError, "one_hot*3*size 3", one_hot(longs({3}), 3));
  CHECK_ERROR(ValueError, "repeat_interleave*-1", repeat_interleave(x, -1));
  CHECK_ERROR(ValueError, "repeat_interleave*-1", repeat_interleave(x, longs({2, -1}), 0));
  CHECK_ERROR(ValueError, "repeat_interleave*[2]*[3]", repeat_interleave(x, longs({2, 1}), 1));
  CHECK_ERROR(Error, "repeat_interleave*output size", repeat_interleave(x, longs({2, 1}), 0, 4));
  CHECK_ERROR(ValueError, "topk*4*3", topk(x, 4));
  CHECK_ERROR(ValueError, "searchsorted*[2, 3]*[3]", searchsorted(x, x[0]));
  CHECK_ERROR(ValueError, "nonzero_static*-1", nonzero_static(x, -1));
  CHECK_ERROR(ValueError, "flip*twice", flip(x, {1, -1}));
  CHECK_ERROR(IndexError, "roll*axis 2", roll(x, 1, 2));
  CHECK_ERROR(ValueError, "roll*[1, 2]*[0]", roll(x, {1, 2}, 0));
  CHECK_ERROR(ValueError, "pad*[1]*pairs", pad(x, {1}));
  CHECK_ERROR(ValueError, "pad*3*axis 1*size 3", pad(x, {3, 0}, PadMode::reflect));
  CHECK_ERROR(ValueError, "pad*4*axis 1*size 3", pad(x, {0, 4}, PadMode::circular));
  CHECK_ERROR(ValueError, "pad*1*size 0", pad(counting({0}), {1, 0}, PadMode::replicate));
  CHECK_ERROR(ValueError, "pad*[-2, -2]*size 3", pad(x, {-2, -2}));
  CHECK_ERROR(ValueError, "tril*[3]", tril(x[0]));
}

TEST_CASE("tril and triu clear NaNs too, and rearrangements are copies", "[ops][counting]") {
  const Tensor x = doubles({1, kNaN, kInf, 4}, {2, 2});
  CHECK_THAT(tril(x), IsEqual(doubles({1, 0, kInf, 4}, {2, 2})));
  CHECK_THAT(triu(x), IsEqual(doubles({1, kNaN, 0, 4}, {2, 2})));
  for (const Tensor& y : {flip(x, 0), roll(x, 0), pad(x, {0, -1}), repeat_interleave(x, 1), tril(x, 5)}) {
    CHECK_FALSE(y.shares_memory(x));
  }
}

TEST_CASE("multinomial draws in proportion to the weights", "[ops][random]") {
  constexpr int64_t kDraws = 4000;
  const Tensor weights = doubles({0, 1, -0.0, 3, 4, 0});
  const auto shares = [](const Tensor& draws) { return bincount(draws.flatten(), {}, 6).to(float64) / kDraws; };
  const Tolerance four_deviations{0, 0.032};
  const auto never = [](const Tensor& draws) { return !any((draws == 0) | (draws == 2) | (draws == 5)).item<bool>(); };
  manual_seed(3);
  for (const DType dtype : {uint8, bfloat16, float32, float64}) {
    const Tensor draws = multinomial(weights.to(dtype), kDraws, true);
    CHECK_THAT(shares(draws), IsClose(weights / 8, four_deviations));
    CHECK(never(draws));
  }
  const Tensor pairs = multinomial(weights.expand({kDraws, 6}), 2);
  CHECK(never(pairs));
  CHECK(all(pairs.select(1, 0) != pairs.select(1, 1)).item<bool>());
  CHECK_THAT(shares(pairs.select(1, 0)), IsClose(weights / 8, four_deviations));
  CHECK_THAT(shares(pairs.select(1, 1)),
             IsClose(doubles({0, 0.2, 0, 3. / 56 + 0.375, 4. / 56 + 0.3, 0}), four_deviations));
}

TEST_CASE("multinomial takes extreme weights, and repeats with its seed", "[ops][random]") {
  CHECK_THAT(multinomial(doubles({0, 5e-324, 0, 1e308}), 2), IsEqual(longs({3, 1})));
  CHECK_THAT(multinomial(doubles({0, 5e-324, 1e308, 0}, {2, 2}), 2, true), IsEqual(longs({1, 1, 0, 0}, {2, 2})));
  CHECK(multinomial(counting({0, 3}), 2).shape() == Shape{0, 2});
  CHECK(multinomial(counting({3}), 0).shape() == Shape{0});
  const auto draw = [](Device device) {
    manual_seed(5);
    return multinomial(counting({3, 50}).to(device), 20, true);
  };
  CHECK_THAT(draw(test_device()), IsEqual(draw(Device::cpu())));
}

TEST_CASE("multinomial refuses bad weights", "[ops][random]") {
  for (const bool replacement : {true, false}) {
    for (const double bad : {-1.0, kNaN, kInf}) {
      CHECK_ERROR(Error, "multinomial*finite", multinomial(doubles({1, bad, 2}), 2, replacement));
    }
    CHECK_ERROR(Error, "multinomial*zero", multinomial(doubles({1, 2, 0, 0}, {2, 2}), 1, replacement));
  }
  CHECK_ERROR(Error, "multinomial*too few", multinomial(doubles({1, 0, 2}), 3));
  CHECK_ERROR(ValueError, "multinomial*4 of 3", multinomial(doubles({1, 1, 2}), 4));
  CHECK_ERROR(ValueError, "multinomial*[0]", multinomial(counting({0}), 1, true));
}

}  // namespace reel::test
