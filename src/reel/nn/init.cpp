#include <reel/autograd/grad_mode.h>
#include <reel/core/fail.h>
#include <reel/nn/init.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/gather.h>
#include <reel/ops/matmul.h>
#include <reel/ops/random.h>
#include <reel/ops/unary.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reel::nn::init {
namespace {

// Returns the dtype to draw in: 16-bit values are rounded once, at the end.
DType check_floating(const char* op, const Tensor& x) {
  if (!x.defined()) Tensor::throw_empty(op);
  if (!is_floating(x.dtype())) fail<TypeError>(op, "not defined for {}", name_of(x.dtype()));
  return accumulation_dtype(x.dtype());
}

Tensor fill(const Tensor& x, const Tensor& values) {
  const NoGrad guard;
  return x.copy_(values);
}

Tensor fill_uniform(const char* op, const Tensor& x, double low, double high) {
  const DType dtype = check_floating(op, x);
  if (!(low <= high) || !std::isfinite(high - low)) fail<ValueError>(op, "[{}, {}] is not a finite range", low, high);
  return fill(x, rand(x.shape(), dtype, x.device()) * (high - low) + low);
}

void check_moments(const char* op, double mean, double deviation) {
  if (!std::isfinite(mean) || !std::isfinite(deviation) || deviation < 0) {
    fail<ValueError>(op, "the mean {} and the standard deviation {} must be finite, and the latter not negative", mean,
                     deviation);
  }
}

Tensor fill_normal(const char* op, const Tensor& x, double mean, double deviation) {
  const DType dtype = check_floating(op, x);
  check_moments(op, mean, deviation);
  return fill(x, randn(x.shape(), dtype, x.device()) * deviation + mean);
}

Tensor fill_centered(const char* op, const Tensor& x, double deviation) {
  check_moments(op, 0, deviation);
  return fill_uniform(op, x, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

void check_weight(const char* op, const Tensor& x) {
  check_floating(op, x);
  if (x.dim() < 2) fail<ValueError>(op, "a weight has at least two axes, not the shape {}", to_string(x.shape()));
}

// The inputs that reach one output, or the outputs that one input reaches. An empty weight's is of no account.
double fan(const char* op, const Tensor& x, FanMode mode) {
  check_weight(op, x);
  const int64_t count = x.numel() == 0 ? 1 : x.numel() / x.size(mode == FanMode::fan_in ? 0 : 1);
  return static_cast<double>(count);
}

double xavier_deviation(const char* op, const Tensor& x, double gain) {
  return gain * std::sqrt(2 / (fan(op, x, FanMode::fan_in) + fan(op, x, FanMode::fan_out)));
}

double kaiming_deviation(const char* op, const Tensor& x, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(fan(op, x, options.mode));
}

// Those of `count` proposals that are accepted as standard normal draws within [low, high], where -low <= high. Around
// the mean the proposals are normal; elsewhere exponential, at the best rate. Either way a third or more are kept.
Tensor accepted_draws(int64_t count, double low, double high, DType dtype, Device device) {
  if (low < -0.5) {
    const Tensor z = randn({count}, dtype, device);
    return masked_select(z, (z >= low) & (z <= high));
  }
  const double rate = low / 2 + std::hypot(low / 2, 1);
  const Tensor z = low - log1p(rand({count}, float64, device) * std::expm1(rate * (low - high))) / rate;
  return masked_select(z, rand_like(z) < exp(square(z - rate) * -0.5));
}

// Takes from each of `rows` its part in the span of the orthonormal `basis`. The second pass removes what rounding
// left.
void project_out(const Tensor& rows, const Tensor& basis) {
  for (int pass = 0; pass < 2; ++pass) rows.sub_(matmul(linear(rows, basis), basis));
}

// Gram-Schmidt by halves, so that nearly all the work is in large products.
void orthonormalize(const Tensor& rows) {
  const int64_t half = rows.size(0) / 2;
  if (half == 0) {
    rows.div_(sqrt(square(rows).sum()));
    return;
  }
  const Tensor first = rows.slice(0, 0, half);
  const Tensor rest = rows.slice(0, half, None);
  orthonormalize(first);
  project_out(rest, first);
  orthonormalize(rest);
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor constant_(const Tensor& x, const Scalar& value) {
  const NoGrad guard;
  return x.fill_(value);
}

Tensor zeros_(const Tensor& x) { return constant_(x, 0); }

Tensor ones_(const Tensor& x) { return constant_(x, 1); }

Tensor uniform_(const Tensor& x, double a, double b) { return fill_uniform("uniform_", x, a, b); }

Tensor normal_(const Tensor& x, double mean, double std) { return fill_normal("normal_", x, mean, std); }

Tensor trunc_normal_(const Tensor& x, const TruncNormalOptions& options) {
  constexpr const char* kOp = "trunc_normal_";
  // Past this many standard deviations a draw rounds to the nearer bound, and rounding would refuse every proposal.
  constexpr double kFarthest = 1e9;
  const auto [mean, deviation, a, b] = options;
  const DType dtype = check_floating(kOp, x);
  check_moments(kOp, mean, deviation);
  if (!(a <= b)) fail<ValueError>(kOp, "[{}, {}] is not a range", a, b);
  const double nearest = std::clamp(mean, a, b);
  if (!(std::abs(nearest - mean) < kFarthest * deviation)) return constant_(x, nearest);

  const double scale = mean - a > b - mean ? -deviation : deviation;
  const auto [low, high] = std::minmax({(a - mean) / scale, (b - mean) / scale});
  const Tensor values = empty({x.numel()}, dtype, x.device());
  for (int64_t done = 0; done < x.numel();) {
    Tensor draws = accepted_draws(x.numel() - done, low, high, dtype, x.device());
    const int64_t count = draws.numel();
    values.narrow(0, done, count).copy_(clamp(std::move(draws) * scale + mean, a, b));
    done += count;
  }
  return fill(x, values.reshape(x.shape()));
}

Tensor xavier_uniform_(const Tensor& x, double gain) {
  return fill_centered("xavier_uniform_", x, xavier_deviation("xavier_uniform_", x, gain));
}

Tensor xavier_normal_(const Tensor& x, double gain) {
  return fill_normal("xavier_normal_", x, 0, xavier_deviation("xavier_normal_", x, gain));
}

Tensor kaiming_uniform_(const Tensor& x, const KaimingOptions& options) {
  return fill_centered("kaiming_uniform_", x, kaiming_deviation("kaiming_uniform_", x, options));
}

Tensor kaiming_normal_(const Tensor& x, const KaimingOptions& options) {
  return fill_normal("kaiming_normal_", x, 0, kaiming_deviation("kaiming_normal_", x, options));
}

Tensor orthogonal_(const Tensor& x, double gain) {
  check_weight("orthogonal_", x);
  if (x.numel() == 0) return x;
  const auto [fewer, more] = std::minmax({x.size(0), x.numel() / x.size(0)});
  const Tensor rows = randn({fewer, more}, float64);
  orthonormalize(rows);
  return fill(x, (x.size(0) == fewer ? rows : rows.transpose(0, 1)).reshape(x.shape()) * gain);
}

}  // namespace reel::nn::init
