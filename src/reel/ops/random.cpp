#include <reel/autograd/grad_mode.h>
#include <reel/core/constant.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/draw.h>
#include <reel/ops/random.h>
#include <reel/ops/reduction.h>
#include <reel/ops/sort.h>
#include <reel/ops/transfer.h>
#include <reel/ops/unary.h>
#include <reel/ops/validate.h>

#include <numbers>

namespace reel {
namespace {

Tensor drawn(const Op& op, const Shape& shape, DType dtype, Distribution distribution, int64_t low = 0,
             uint64_t range = 0) {
  Tensor out = op.output(shape, dtype);
  const Draw draw = next_draw();
  if (has_data(out)) {
    const int64_t count = out.numel() * (is_complex(dtype) ? 2 : 1);
    op.launch(RandomCall{{out.address(), real_dtype(dtype)}, count, distribution, draw, low, range});
  }
  return out;
}

Tensor drawn_floats(const char* name, const Shape& shape, DType dtype, Device device, Distribution distribution) {
  REEL_DEFER(drawn_floats, name, shape, dtype, device, distribution);
  const Op op(name, device);
  if (!is_inexact(dtype)) op.fail<TypeError>("not defined for {}; use randint", name_of(dtype));
  Tensor out = drawn(op, shape, dtype, distribution);
  return is_complex(dtype) && distribution == Distribution::normal ? std::move(out) / std::numbers::sqrt2 : out;
}

Tensor drawn_like(const char* name, const Tensor& x, Distribution distribution) {
  REEL_DEFER(drawn_like, name, x, distribution);
  if (!x.defined()) Tensor::throw_empty(name);
  return drawn_floats(name, x.shape(), x.dtype(), x.device(), distribution);
}

// Searches the running sums of `shares`, which are at most 1. They are summed as integers, and so exactly: in floating
// point, a blocked sum could leave a step at a weight of zero.
Tensor with_replacement(Tensor shares, const Shape& shape) {
  const double units = 0x1p62 / static_cast<double>(shares.size(-1));
  const Tensor ends = cumsum((std::move(shares) * units).to(int64), -1);
  const Tensor total = ends.narrow(-1, ends.size(-1) - 1, 1);
  return searchsorted(ends, minimum((rand(shape, float64, ends.device()) * total).to(int64), total - 1), true);
}

// A race of exponential clocks, which run at the rates `weights`. In logarithms, only a rate of zero never ends.
Tensor without_replacement(Tensor weights, int64_t count) {
  Tensor times = log(-log(1 - rand_like(weights)));
  return topk(std::move(times) - log(std::move(weights)), count, -1, false).indices;
}

}  // namespace

Tensor rand(const Shape& shape, DType dtype, Device device) {
  return drawn_floats("rand", shape, dtype, device, Distribution::uniform);
}

Tensor randn(const Shape& shape, DType dtype, Device device) {
  return drawn_floats("randn", shape, dtype, device, Distribution::normal);
}

Tensor rand_like(const Tensor& x) { return drawn_like("rand_like", x, Distribution::uniform); }

Tensor randn_like(const Tensor& x) { return drawn_like("randn_like", x, Distribution::normal); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype, Device device) {
  REEL_DEFER(randint, low, high, shape, dtype, device);
  const Op op("randint", device);
  if (!sizes::below(low, high)) op.fail<ValueError>("there is no integer from {} up to {}", low, high);
  check_fits(op.name(), low, dtype);
  check_fits(op.name(), sizes::add(op.name(), high, -1), dtype);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return drawn(op, shape, int64, Distribution::integer, low, range).to(dtype);
}

// The order of 63-bit keys, which all but never tie.
Tensor randperm(int64_t count, Device device) {
  REEL_DEFER(randperm, count, device);
  return argsort(drawn(Op("randperm", device), {count}, int64, Distribution::integer, 0, uint64_t{1} << 63));
}

Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement) {
  REEL_DEFER(multinomial, weights, num_samples, replacement);
  Op op("multinomial", weights);
  op.refuse_dtype_unless(!is_complex(weights.dtype()), weights.dtype());
  const int64_t choices = weights.dim() == 0 ? 0 : weights.shape().back();
  if (choices == 0)
    op.fail<ValueError>("weights of shape {} have no last axis to draw from", to_string(weights.shape()));
  if (!sizes::at_most(0, num_samples) || (!replacement && !sizes::at_most(num_samples, choices))) {
    op.fail<ValueError>("cannot draw {} of {} positions{}", sizes::text(num_samples), sizes::text(choices),
                        sizes::at_most(0, num_samples) ? " without replacement" : "");
  }
  const Shape shape = weights.shape().with(-1, num_samples);
  if (in_shape_pass()) return op.output(shape, int64);
  const NoGrad guard;
  const Tensor largest = max(weights, -1, true);
  refuse_any(op, (min(weights, -1, true) < 0) | (largest == 0) | !isfinite(largest),
             "multinomial: the weights must be finite, not negative and not all zero");
  if (replacement || num_samples <= 1) {
    return op.finish(with_replacement(weights / largest.to(float64), shape));
  }
  refuse_any(op, sum(weights > 0, -1) < num_samples,
             "multinomial: too few weights are positive to draw so many without replacement");
  return op.finish(without_replacement(weights.to(float64), num_samples));
}

}  // namespace reel
