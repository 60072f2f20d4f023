// Reductions, running sums and the softmax family on every route through their kernels.
#include <cpu/dense_support.h>

#include <cmath>
#include <numeric>

namespace reel::test {
namespace {

// Compares each reduction of the last `reduced` axes of a float64 view, and of its layout in other dtypes, with loops.
void check_reductions(const Sizes& shape, const std::function<Tensor(const Tensor&)>& view, int reduced) {
  const Tensor base = randint(0, 120, shape).to(float64);
  const Tensor x = view(base);
  Sizes kept;
  Sizes axes;
  int64_t length = 1;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (axis < x.dim() - reduced) {
      kept.push_back(x.size(axis));
    } else {
      axes.push_back(axis);
      length *= x.size(axis);
    }
  }

  const std::vector<double> values = elements<double>(x);
  std::vector<double> sums;
  std::vector<double> maxima;
  std::vector<int64_t> lowest;
  for (const double* lane = values.data(); lane != values.data() + values.size(); lane += length) {
    sums.push_back(std::accumulate(lane, lane + length, 0.0));
    maxima.push_back(*std::max_element(lane, lane + length));
    lowest.push_back(std::min_element(lane, lane + length) - lane);
  }

  for (const DType dtype : {float64, float32, bfloat16, int64, uint8, complex64}) {
    CAPTURE(dtype, x.shape(), reduced);
    const Tensor y = view(base.to(dtype));
    CHECK(same_bits(sum(y, axes), from_vector(sums, kept).to(is_inexact(dtype) ? dtype : int64)));
    if (is_complex(dtype)) continue;
    CHECK(same_bits(max(y, axes), from_vector(maxima, kept).to(dtype)));
    if (reduced == 1) CHECK(same_bits(argmin(y, -1), from_vector(lowest, kept)));
    if (kept.empty()) CHECK(argmin(y).item<int64_t>() == lowest[0]);
  }
}

Tensor as_is(const Tensor& x) { return x; }
Tensor transposed(const Tensor& x) { return x.transpose(-1, -2); }

}  // namespace

TEST_CASE("Reductions take every tail length, along rows and across them", "[cpu]") {
  for (int64_t length = 1; length <= 35; ++length) {
    check_reductions({3, length}, as_is, 1);
    check_reductions({11, length}, transposed, 1);
    check_reductions({19, length}, as_is, 1);
  }
}

TEST_CASE("Reductions take any layout, in one pass or several", "[cpu]") {
  check_reductions({20001}, as_is, 1);
  check_reductions({3, 8200}, as_is, 1);
  check_reductions({3000, 5}, as_is, 1);
  check_reductions({70001, 2}, transposed, 1);
  check_reductions({270, 70}, transposed, 1);
  check_reductions({9, 2100}, transposed, 1);
  check_reductions({150, 140}, transposed, 2);
  check_reductions({300, 3, 2}, transposed, 1);
  check_reductions({40, 7, 33}, [](const Tensor& x) { return x.permute({1, 0, 2}); }, 2);
  check_reductions({40, 7, 3}, [](const Tensor& x) { return x.permute({1, 0, 2}); }, 2);
  check_reductions({2000, 5}, [](const Tensor& x) { return x.narrow(1, 1, 3); }, 2);
  check_reductions({30, 301}, [](const Tensor& x) { return x.slice(1, None, None, -2); }, 1);
  check_reductions({40, 1}, [](const Tensor& x) { return x.expand({40, 300}); }, 1);
  check_reductions({300}, [](const Tensor& x) { return x.expand({40, 300}); }, 1);
}

TEST_CASE("An extreme finds the first NaN wherever it lies", "[cpu]") {
  constexpr int64_t kLength = 9000;
  const int64_t position = GENERATE(0, 7, 16, 255, 256, 8191, 8192, 8998);
  const Tensor x = randn({kLength, 2});
  x[position].fill_(std::nan(""));
  x[kLength - 1].fill_(std::nan(""));
  for (const Tensor& lanes : {x.transpose(0, 1), x.transpose(0, 1).contiguous()}) {
    CHECK(all(isnan(max(lanes, 1)) & isnan(min(lanes, 1))).item<bool>());
    CHECK_THAT(argmax(lanes, 1), IsEqual(full({2}, position)));
    CHECK_THAT(argmin(lanes, 1), IsEqual(full({2}, position)));
  }
}

TEST_CASE("Long float32 sums do not drift", "[cpu]") {
  constexpr int64_t kLength = 1 << 21;
  const Tensor x = full({kLength}, 0.1);
  const Tolerance tight{.relative = 3e-6, .absolute = 0};
  CHECK_THAT(sum(x), IsClose(tensor(0.1F * kLength), tight));
  CHECK_THAT(sum(x.reshape({-1, 2}), 0), IsClose(full({2}, 0.05F * kLength), tight));
  CHECK_THAT(cumsum(x, 0)[-1], IsClose(tensor(0.1F * kLength), tight));
}

TEST_CASE("The softmax family agrees with its definition along and across rows", "[cpu]") {
  const Sizes shape = GENERATE(Sizes{2, 1, 1}, Sizes{300, 7, 1}, Sizes{2, 70, 3}, Sizes{3, 33, 1}, Sizes{2, 2100, 1},
                               Sizes{3, 5, 3}, Sizes{2, 140, 19}, Sizes{1, 4, 300});
  const DType dtype = GENERATE(float32, float64, bfloat16);
  const Tensor x = (randn(shape) * 3).to(dtype);
  const Tensor total = log(sum(exp(x.to(float64)), 1, true));
  CAPTURE(x.shape(), dtype);
  CHECK_THAT(logsumexp(x, 1, true), IsClose(total.to(dtype)));
  CHECK_THAT(log_softmax(x, 1), IsClose((x - total).to(dtype)));
  CHECK_THAT(softmax(x, 1), IsClose(exp(x - total).to(dtype)));

  const Tensor seed = randn(shape, dtype);
  const Tensor y = softmax(x.requires_grad_(), 1);
  const Tensor weighted = y.detach().to(float64) * seed;
  y.backward(seed);
  CHECK_THAT(x.grad(), IsClose((weighted - y.detach() * sum(weighted, 1, true)).to(dtype)));
}

TEST_CASE("Cross-entropy agrees with its definition for short rows and long", "[cpu]") {
  const auto [rows, classes] = GENERATE(table<int64_t, int64_t>({{3, 5}, {150, 10}, {65, 31}, {70, 2100}}));
  const DType dtype = GENERATE(float32, float64, float16);
  const Tensor logits = randn({rows, classes}, dtype);
  const Tensor labels = randint(0, classes, {rows});
  const Tensor surprise = -log_softmax(logits.to(float64), 1);
  const Tensor losses = 0.75 * index_sample(surprise, labels.unsqueeze(1)).squeeze(1) + 0.25 * mean(surprise, 1);
  CAPTURE(rows, classes, dtype);
  CHECK_THAT(
      cross_entropy(logits, labels, {.ignore_index = 1, .reduction = LossReduction::none, .label_smoothing = 0.25}),
      IsClose(where(labels == 1, 0.0, losses).to(dtype)));
}

TEST_CASE("Reductions, losses and optimizers do not depend on the thread count", "[cpu]") {
  const Tensor x = randn({701, 333});
  const Tensor labels = randint(0, 333, {701});
  const std::vector<std::function<Tensor()>> computations{
      [&] { return sum(x); },
      [&] { return sum(x, 0); },
      [&] { return mean(x, 1); },
      [&] { return sum(x.reshape({-1, 3}), 0); },
      [&] { return cumsum(x, 0); },
      [&] { return cumsum(x.reshape({-1, 9}), 0); },
      [&] { return softmax(x, 0); },
      [&] { return softmax(x.reshape({-1, 9}), 1); },
      [&] { return log_softmax(x, 1); },
      [&] { return cross_entropy(x, labels, {.label_smoothing = 0.1}); },
      [&] {
        const Tensor weights = x.clone().requires_grad_();
        optim::Adam optimizer({weights});
        cross_entropy(weights, labels).backward();
        optimizer.step();
        return weights.detach();
      },
  };
  for (const auto& compute : computations) CHECK(same_bits(on_threads(1, compute), on_threads(3, compute)));
}

}  // namespace reel::test
