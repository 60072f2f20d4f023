// Reductions, scans, softmax and cross-entropy, at sizes that reach each way of sharing lanes among threads.
#include <cuda/dense.h>

namespace reel::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// [outer, length, inner]. Teams are one thread, part of a warp, a warp, several warps and a whole block; lie along the
// lane or interleave; and take a lane whole or in parts.
Shape any_lanes() {
  static const std::vector<Shape> shapes{{1, 1, 1},    {700, 3, 1},  {67, 37, 1},   {9, 250, 1},
                                         {5, 1001, 1}, {2, 9001, 1}, {2, 70001, 1}, {3, 5, 301},
                                         {2, 90, 3},   {2, 301, 45}, {1, 2503, 33}, {1, 41000, 2}};
  return GENERATE(from_range(shapes));
}

TEST_CASE("reductions see every element once", "[cuda]") {
  const Shape shape = any_lanes();
  CAPTURE(shape);
  for (const DType dtype : {int8, bfloat16, float32, complex128}) {
    check_same_as_cpu([](const Tensor& x) { return sum(x, 1); }, whole_numbers(shape, dtype));
  }
  check_same_as_cpu([](const Tensor& x) { return sum(x, {0, 2}); }, whole_numbers(shape));
  check_same_as_cpu([](const Tensor& x) { return prod(x, 1); }, whole_numbers(shape, int64) * 2 + 1);
  check_same_as_cpu([](const Tensor& x) { return max(x, 1); }, randn(shape));
  check_same_as_cpu([](const Tensor& x) { return min(x, 1); }, randint(-100000, 100000, shape));
  check_close_to_cpu([](const Tensor& x) { return mean(x, 1); }, rand(shape));
}

TEST_CASE("argmax and argmin give the first NaN, or else the first of a tie, whichever thread meets it", "[cuda]") {
  const Shape shape = any_lanes();
  CAPTURE(shape);
  const Tensor ties = randint(0, shape[1] / 5 + 2, shape).to(float32);
  for (const Tensor& input : {ties, ties.to(int32), where(ties == 1, std::nan(""), ties), full(shape, -kInfinity)}) {
    check_same_as_cpu([](const Tensor& x) { return stack({argmax(x, 1), argmin(x, 1)}); }, input);
  }
}

TEST_CASE("a sum of millions of floats stays accurate and repeats its bits", "[cuda]") {
  const Tensor input = rand({3000017});
  const Tensor x = on_device(input);
  CHECK_THAT(sum(x), IsClose(sum(input.to(float64)).to(float32), {.relative = 3e-7, .absolute = 0}));
  CHECK_THAT(sum(x), IsEqual(sum(x)));
}

TEST_CASE("scans run forwards and backwards", "[cuda]") {
  const Shape shape = any_lanes();
  CAPTURE(shape);
  for (const DType dtype : {int64, float16, float32, complex64}) {
    check_same_as_cpu([](const Tensor& x) { return cumsum(x, 1); }, whole_numbers(shape, dtype));
  }
  const auto backwards = [](const Tensor& seed) {
    Tensor x = zeros_like(seed).requires_grad_();
    return grad(cumsum(x, 1), {x}, {.seed = seed})[0];
  };
  check_same_as_cpu(backwards, whole_numbers(shape));
  check_same_as_cpu([](const Tensor& x) { return cumsum(where(x == 8, kInfinity, x), 1); }, whole_numbers(shape));
}

TEST_CASE("the softmax family and its gradients", "[cuda]") {
  const Shape shape = any_lanes();
  CAPTURE(shape);
  const Tensor logits = randn(shape) * 3 - 500;
  const Tensor masked = where(rand(shape) < 0.7, -kInfinity, logits);
  for (const Tensor& input : {logits, masked, masked.to(float64), where(rand(shape) < 0.002, kInfinity, logits)}) {
    check_close_to_cpu([](const Tensor& x) { return log_softmax(x, 1); }, input);
    check_close_to_cpu([](const Tensor& x) { return logsumexp(x, 1); }, input);
  }
  // Scaled up, or the absolute tolerance would pass any small probability.
  const int64_t length = shape[1];
  check_close_to_cpu([&](const Tensor& x) { return softmax(x, 1) * length; }, randn(shape));
  for (const bool logarithmic : {false, true}) {
    const auto gradient = [&](const Tensor& input, const Tensor& seed) {
      Tensor x = input.detach().requires_grad_();
      return grad(logarithmic ? log_softmax(x, 1) : softmax(x, 1) * length, {x}, {.seed = seed})[0];
    };
    check_close_to_cpu(gradient, randn(shape), randn(shape));
  }
}

TEST_CASE("cross-entropy and its gradient, for many rows and for many classes", "[cuda]") {
  const auto [rows, classes] =
      GENERATE(table<int64_t, int64_t>({{1, 1}, {130, 10}, {7, 1001}, {2, 70001}, {40003, 3}}));
  const Tensor logits = randn({rows, classes}) * 2;
  const Tensor labels = randint(0, classes, {rows}, int32);
  for (const LossReduction reduction : {LossReduction::none, LossReduction::mean, LossReduction::sum}) {
    CAPTURE(rows, classes, reduction);
    const CrossEntropyOptions options{{}, 2, reduction, reduction == LossReduction::sum ? 0 : 0.25};
    const auto loss_and_gradient = [&](const Tensor& input, const Tensor& target) {
      Tensor x = input.detach().requires_grad_();
      const Tensor loss = cross_entropy(x, target, options);
      const Tensor seed = full_like(loss, reduction == LossReduction::mean ? x.size(0) : 1);
      return cat({flatten(loss.detach()), flatten(grad(loss, {x}, {.seed = seed})[0])});
    };
    check_close_to_cpu(loss_and_gradient, logits, labels);
  }
}

}  // namespace
}  // namespace reel::test
