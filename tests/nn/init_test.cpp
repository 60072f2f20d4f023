#include <support/test.h>

#include <cmath>
#include <numbers>

namespace reel::test {
namespace {

using namespace nn::init;

// Fans of 600 in and 300 out.
Tensor weight() { return empty({50, 100, 6}, test_device()).requires_grad_(); }

// With 30,000 draws, five standard errors are 3% of the deviation.
void check_moments(const Tensor& x, double expected_mean, double deviation) {
  const Tensor values = x.detach().to(float64);
  CHECK(std::abs(mean(values).item<double>() - expected_mean) < 0.03 * deviation);
  CHECK(std::abs(sqrt(var(values)).item<double>() - deviation) < 0.04 * deviation);
}

}  // namespace

TEST_CASE("Initializers draw with the moments that PyTorch documents", "[nn]") {
  manual_seed(1);
  check_moments(uniform_(weight(), 2, 5), 3.5, std::sqrt(0.75));
  check_moments(normal_(weight(), -1, 0.02), -1, 0.02);
  check_moments(xavier_uniform_(weight(), 3), 0, 3 * std::sqrt(2.0 / 900));
  check_moments(xavier_normal_(weight()), 0, std::sqrt(2.0 / 900));
  check_moments(kaiming_normal_(weight()), 0, std::sqrt(2.0 / 600));
  check_moments(kaiming_normal_(weight(), {.mode = FanMode::fan_out, .nonlinearity = Nonlinearity::tanh}), 0,
                5 / std::sqrt(9.0 * 300));
  CHECK(std::abs(max(kaiming_uniform_(weight(), {.a = std::sqrt(5)})).item<double>() - 1 / std::sqrt(600)) < 1e-4);
  CHECK(calculate_gain(Nonlinearity::relu) == std::numbers::sqrt2);
  CHECK(calculate_gain(Nonlinearity::sigmoid) == 1);
}

TEST_CASE("trunc_normal_ has the truncated distribution, wherever the bounds lie", "[nn]") {
  manual_seed(2);
  const auto density = [](double z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi); };
  const auto tail = [](double z) { return std::erfc(z / std::numbers::sqrt2) / 2; };
  for (const auto& [low, high] : {std::pair{-2.0, 2.0}, {-0.4, 3.0}, {0.1, 0.2}, {8.0, 30.0}}) {
    CAPTURE(low, high);
    const double mass = tail(low) - tail(high);
    const double centre = (density(low) - density(high)) / mass;
    const double spread = std::sqrt(1 + (low * density(low) - high * density(high)) / mass - centre * centre);
    const Tensor x = trunc_normal_(weight(), {.mean = 1, .std = 2, .a = 1 + 2 * low, .b = 1 + 2 * high});
    check_moments(x, 1 + 2 * centre, 2 * spread);
    CHECK(all((x >= 1 + 2 * low) & (x <= 1 + 2 * high)).item<bool>());
    check_moments(trunc_normal_(weight(), {.a = -high, .b = -low}), -centre, spread);
  }
  CHECK_THAT(trunc_normal_(counting({2}), {.std = 0, .a = 1, .b = kInf}), IsEqual(doubles({1, 1})));
  CHECK_THAT(trunc_normal_(counting({2}), {.a = 3, .b = 3}), IsEqual(doubles({3, 3})));
}

TEST_CASE("orthogonal_ gives orthonormal rows or columns", "[nn]") {
  for (const Shape& shape : {Shape{1, 1}, Shape{37, 37}, Shape{5, 3, 4}, Shape{20, 7}}) {
    const Tensor q = orthogonal_(counting(shape), 2).flatten(1);
    const Tensor rows = q.size(0) <= q.size(1) ? q : q.transpose(0, 1);
    CHECK_THAT(linear(rows, rows), IsClose(4 * eye(rows.size(0), float64), {.relative = 0, .absolute = 1e-12}));
  }
}

TEST_CASE("Initializers write through views, take empty tensors, and refuse bad arguments", "[nn]") {
  const Tensor w = leaf({1, 2, 3, 4}, {2, 2});
  constant_(w.select(1, 0), 7);
  ones_(w[1]);
  CHECK_THAT(w, IsEqual(doubles({7, 2, 1, 1}, {2, 2})));
  CHECK(zeros_(w).is_same(w));
  CHECK(w.is_leaf());
  const Tensor none = counting({0, 3});
  CHECK(orthogonal_(trunc_normal_(xavier_uniform_(kaiming_normal_(none)))).is_same(none));
  CHECK_ERROR(TypeError, "normal_*int64", normal_(longs({1})));
  CHECK_ERROR(ValueError, "uniform_*[1, 0]", uniform_(w, 1, 0));
  CHECK_ERROR(ValueError, "normal_*-1", normal_(w, 0, -1));
  CHECK_ERROR(ValueError, "trunc_normal_*not a range", trunc_normal_(w, {.a = kNaN}));
  CHECK_ERROR(ValueError, "xavier_normal_*two axes*[2]", xavier_normal_(w[0]));
  CHECK_THAT(w, IsEqual(doubles({0, 0, 0, 0}, {2, 2})));
}

}  // namespace reel::test
