#include <reel/core/philox.h>
#include <support/test.h>

#include <algorithm>
#include <numbers>
#include <thread>

namespace reel::test {
namespace {

constexpr int64_t kDraws = 40000;

// Checks the mean of x^power, to five standard errors of the given variance.
void check_moment(const std::vector<double>& draws, int power, double expected, double variance) {
  double total = 0;
  for (const double draw : draws) total += std::pow(draw, power);
  CAPTURE(power);
  CHECK(std::abs(total / kDraws - expected) < 5 * std::sqrt(variance / kDraws));
}

}  // namespace

TEST_CASE("Philox gives the known answers of its authors' Random123", "[core][random]") {
  using philox::Words;
  CHECK(philox::bits({0, 0}, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox::bits({UINT64_MAX, UINT64_MAX}, UINT64_MAX) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox::bits({0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});

  manual_seed(0);
  CHECK(to_vector<int>(rand({4}, test_device()) * 0x1p24) == std::vector{0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db});
}

TEST_CASE("The generator's own logarithm, sine and cosine are accurate", "[core][random]") {
  double worst = 0;
  for (int i = 1; i < 1000; ++i) {
    const double x = i / 1000.0;
    const double angle = 2 * std::numbers::pi * x;
    const auto [cosine, sine] = philox::direction(x);
    worst = std::max({worst, std::abs(philox::logarithm(x * x * x) / std::log(x * x * x) - 1),
                      std::abs(cosine - std::cos(angle)), std::abs(sine - std::sin(angle))});
  }
  CHECK(worst < 2e-15);
}

TEST_CASE("Uniform and normal draws have the right moments", "[core][random]") {
  manual_seed(1);
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    CAPTURE(dtype);
    const auto uniform = to_vector<double>(rand({kDraws}, dtype, test_device()));
    CHECK(std::ranges::min(uniform) >= 0);
    CHECK(std::ranges::max(uniform) < 1);
    check_moment(uniform, 1, 1 / 2.0, 1 / 12.0);
    check_moment(uniform, 2, 1 / 3.0, 4 / 45.0);

    const Tensor draws = randn({kDraws + 1}, dtype, test_device()).to(float64);
    const auto normal = to_vector<double>(draws.slice(0, 1, None));
    check_moment(normal, 1, 0, 1);
    check_moment(normal, 2, 1, 2);
    check_moment(normal, 3, 0, 15);
    check_moment(normal, 4, 3, 96);
    check_moment(to_vector<double>(draws.slice(0, 1, None) * draws.slice(0, 0, -1)), 1, 0, 1);
  }
  const Tensor z = randn({kDraws}, complex64, test_device());
  check_moment(to_vector<double>(real(z)), 2, 0.5, 0.5);
  check_moment(to_vector<double>(imag(z)), 2, 0.5, 0.5);
}

TEST_CASE("randint and randperm are uniform over their range", "[core][random]") {
  manual_seed(2);
  const auto draws = to_vector<int64_t>(randint(-3, 4, {kDraws}, int8, test_device()));
  CHECK(std::ranges::min(draws) == -3);
  CHECK(std::ranges::max(draws) == 3);
  for (int value = -3; value < 4; ++value) CHECK(std::abs(std::ranges::count(draws, value) - kDraws / 7) < 350);
  const Tensor wide = randint(INT64_MIN, INT64_MAX, {kDraws}, test_device());
  check_moment(to_vector<double>(wide.to(float64) * 0x1p-63), 2, 1 / 3.0, 4 / 45.0);

  const Tensor order = randperm(1000, test_device());
  CHECK_THAT(sort(order).values, IsEqual(counting({1000}, int64)));
  CHECK(std::abs(sum(order.slice(0, 1, None) > order.slice(0, 0, -1)).item<int>() - 500) < 50);
  CHECK(randperm(0, test_device()).shape() == Shape{0});

  CHECK_ERROR(ValueError, "randint*3*3", randint(3, 3, {1}, test_device()));
  CHECK_ERROR(ValueError, "randint*uint8", randint(0, 257, {1}, uint8, test_device()));
  CHECK_ERROR(ValueError, "randperm*-1", randperm(-1, test_device()));
  CHECK_ERROR(TypeError, "randn*int32", randn({1}, int32, test_device()));
}

TEST_CASE("A seed gives the same bits on every device and thread count", "[core][random]") {
  const auto draw = [](uint64_t seed, Device device, int threads) {
    const ThreadCount guard(threads);
    manual_seed(seed);
    std::vector<std::vector<uint8_t>> results;
    for (const DType dtype : {float16, bfloat16, float32, float64, complex64}) {
      results.push_back(bytes_of(rand_like(empty({1001}, dtype, device))));
      results.push_back(bytes_of(randn_like(empty({dtype == float32 ? 100001 : 1001}, dtype, device))));
    }
    results.push_back(bytes_of(randint(0, 1000, {1001}, device)));
    results.push_back(bytes_of(randperm(1001, device)));
    return results;
  };
  const auto expected = draw(7, Device::cpu(), 1);
  CHECK((draw(7, test_device(), 3) == expected));
  CHECK((draw(8, test_device(), 1).front() != expected.front()));
  CHECK_THAT(rand({8}, test_device()), !IsClose(rand({8}, test_device())));
}

TEST_CASE("A thread that has seeded itself is not disturbed by others", "[core][random]") {
  manual_seed(3);
  const Tensor expected = randn({8}, test_device());
  manual_seed(3);
  Tensor theirs;
  std::thread([&] {
    manual_seed(3);
    theirs = randn({8}, test_device());
  }).join();
  CHECK_THAT(theirs, IsEqual(expected));
  CHECK_THAT(randn({8}, test_device()), IsEqual(expected));
}

}  // namespace reel::test
