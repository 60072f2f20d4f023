// Dropout: the statistics of its mask, special values, memory and errors.
#include <reel/core/dropout_mask.h>
#include <support/test.h>

#include <cmath>

namespace reel::test {
namespace {

Tensor dropped(int64_t count, double p) { return dropout(ones({count}, test_device()), p) == 0; }

// Whether `hits` is within five standard deviations of what independent trials would give.
bool is_binomial(const Tensor& hits, double p) {
  const auto trials = static_cast<double>(hits.numel());
  return std::abs(sum(hits).item<double>() - trials * p) <= 5 * std::sqrt(trials * p * (1 - p));
}

}  // namespace

TEST_CASE("Dropout drops each element independently, with the chance asked for", "[ops]") {
  constexpr int64_t kCount = 200000;
  manual_seed(1);
  for (const double p : {0.001, 0.1, 0.5, 0.999}) {
    CAPTURE(p);
    const Tensor mask = dropped(kCount, p);
    CHECK(is_binomial(mask, p));
    CHECK(is_binomial(mask & dropped(kCount, p), p * p));
    for (const int64_t lag : {1, 2, 8}) {
      const Tensor pairs = mask.reshape({-1, 2, lag});
      CHECK(is_binomial(pairs.select(1, 0) & pairs.select(1, 1), p * p));
    }
  }
}

TEST_CASE("A chance too small for 16 bits is not rounded away", "[cpu]") {
  // Each call expects 1/4 of a drop, which rounding would make 0 or 1.
  manual_seed(1);
  int64_t drops = 0;
  for (int call = 0; call < 400; ++call) drops += sum(dropped(1 << 16, 0x1p-18)).item<int64_t>();
  CHECK(drops > 50);
  CHECK(drops < 170);
}

TEST_CASE("Dropout's mask depends on the seed alone, and backward finds it again", "[ops]") {
  const auto run = [](Device device, int threads) {
    const ThreadCount count(threads);
    manual_seed(7);
    const Tensor x = ones({40003}, device).requires_grad_();
    const Tensor y = dropout(x, 0.3);
    manual_seed(8);
    CHECK_THAT(grad(sum(y), {x})[0], IsEqual(y));
    return bytes_of(y);
  };
  CHECK(run(test_device(), 3) == run(Device::cpu(), 1));
}

TEST_CASE("Dropout's mask is the one that the generator defines", "[ops]") {
  constexpr int kCount = 600;
  constexpr uint64_t kSeed = 0x123456789ABCDEF;
  manual_seed(kSeed);
  const Tensor mask = dropped(kCount, 0.25);
  std::vector<uint8_t> expected;
  for (int i = 0; i < kCount; ++i)
    expected.push_back(dropout_mask::lot(philox::bits({kSeed, 0}, i / 8), i % 8) < 1 << 14);
  CHECK(bytes_of(mask) == expected);
}

TEST_CASE("Dropout makes zeros of infinities and NaN, and takes 0 and 1", "[ops]") {
  for (const double special : {kInf, kNaN}) {
    const Tensor x = full({100}, special, test_device()).requires_grad_();
    manual_seed(2);
    const Tensor expected = where(dropped(100, 0.5), 0, x);
    manual_seed(2);
    const Tensor y = dropout(x);
    CHECK_THAT(y, IsEqual(expected));
    CHECK_THAT(grad(y, {x}, {.seed = x})[0], IsEqual(expected));
    CHECK_THAT(dropout(x, 1), IsEqual(zeros_like(x)));
    CHECK_THAT(grad(sum(dropout(x, 1)), {x})[0], IsEqual(zeros_like(x)));
    CHECK(dropout(x, 0).is_same(x));
    CHECK(dropout(x, 0.5, false).is_same(x));
  }
  for (const double p : {-0.1, 1.5, kNaN})
    CHECK_ERROR(ValueError, "dropout*between 0 and 1", dropout(counting({2}), p));
}

TEST_CASE("Dropout stores no mask, and works in a temporary's memory", "[ops]") {
  constexpr int64_t kBytes = 1 << 18;
  const Tensor x = ones({kBytes / 4}, test_device()).requires_grad_();
  CHECK(peak_of([&] { static_cast<void>(dropout(x + 1)); }) < kBytes + kBytes / 32);
}

}  // namespace reel::test
