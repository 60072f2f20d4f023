// Reductions and the softmax family: accuracy, ties, special values and errors.
#include <support/array.h>
#include <support/test.h>

#include <cmath>

namespace reel::test {

TEST_CASE("16-bit floats accumulate in float32", "[ops]") {
  for (const auto& [dtype, count] : {std::pair{bfloat16, 600}, {float16, 3000}}) {
    CAPTURE(dtype);
    const Tensor x = ones({count, 2}, dtype, test_device());
    const Tensor totals = full({2}, count, dtype);
    CHECK(sum(x.select(1, 0).contiguous()).item<int>() == count);
    CHECK_THAT(sum(x, 0), IsEqual(totals));
    CHECK_THAT(cumsum(x, 0)[-1], IsEqual(totals));
    CHECK_THAT(matmul(x.select(1, 0), x), IsEqual(totals));
    const Tensor bias = zeros({2}, dtype, test_device()).requires_grad_();
    CHECK_THAT(grad(x + bias, {bias}, {.seed = x})[0], IsEqual(totals));
    CHECK_THAT(softmax(zeros({1024}, dtype, test_device()), 0), IsEqual(full({1024}, 1 / 1024.0, dtype)));
  }
  // The sums overflow float16, and the results do not.
  CHECK(mean(full({1000}, 1000, float16, test_device())).item<double>() == 1000);
  CHECK(var(doubles({-200, 200}).to(float16).expand({500, 2}), {0, 1}, {.correction = 0}).item<double>() == 40000);
}

TEST_CASE("Long float32 sums stay accurate along any axis", "[ops]") {
  const int64_t count = is_simulated() ? 100'000 : 2'000'000;
  const Tensor tenths = full({count, 2}, 0.1F, test_device());
  const auto is_tenth_of = [](const Shape& shape, int64_t n) {
    return IsClose(full(shape, 0.1F * static_cast<double>(n)), {.relative = 4e-6});
  };
  CHECK_THAT(sum(tenths), is_tenth_of({}, 2 * count));
  CHECK_THAT(sum(tenths, 0), is_tenth_of({2}, count));
  CHECK_THAT(sum(tenths.reshape({2, -1}), 1), is_tenth_of({2}, count));
  CHECK_THAT(sum(tenths.reshape({-1, 40}), 0), is_tenth_of({40}, count / 20));
  CHECK_THAT(var(doubles({1e4, 1e4 + 1, 1e4 + 2}).to(float32)), IsClose(tensor(1.F)));
}

TEST_CASE("Reductions have the same bits for every thread count", "[ops][cpu]") {
  manual_seed(1);
  const Tensor x = randn({700, 900});
  const Tensor labels = randint(0, 900, {700});
  const auto run = [&](int threads) {
    const ThreadCount guard(threads);
    return cat({sum(x).flatten(), sum(x, 0), mean(x, 1), logsumexp(x, 0), cumsum(x.flatten(), 0).narrow(0, -9, 9),
                cross_entropy(x, labels).flatten(), argmax(x).flatten()});
  };
  for (const int threads : {2, 3}) CHECK_THAT(run(threads), IsEqual(run(1)));
}

TEST_CASE("NaN wins max and min, and argmax gives the first winner", "[ops]") {
  for (const int64_t length : {6, 300}) {
    for (const DType dtype : {bfloat16, float32, float64}) {
      CAPTURE(length, dtype);
      const Tensor rows = full({3, length}, -kInf, dtype, test_device());
      rows.narrow(0, 0, 2).slice(1, -4, None, 2) = 1.0;
      rows[1].slice(0, -3, None, 2) = kNaN;
      for (const int axis : {1, 0}) {
        const Tensor x = axis == 1 ? rows : rows.transpose(0, 1).contiguous();
        CHECK_THAT(max(x, axis), IsEqual(doubles({1, kNaN, -kInf}).to(dtype)));
        CHECK_THAT(min(x, axis), IsEqual(doubles({-kInf, kNaN, -kInf}).to(dtype)));
        CHECK_THAT(argmax(x, axis), IsEqual(longs({length - 4, length - 3, 0})));
        CHECK_THAT(argmin(x, axis), IsEqual(longs({0, length - 3, 0})));
      }
    }
  }
  CHECK(any(doubles({0, kNaN})).item<bool>());
}

TEST_CASE("Ties share the gradient of max, and zeros do not spoil that of prod", "[ops]") {
  const Tensor x = leaf({2, 2, 1, 0, 3, 4, 0, 5, 0}, {3, 3});
  CHECK_THAT(grad(sum(max(x, 1)), {x})[0], IsEqual(doubles({0.5, 0.5, 0, 0, 0, 1, 0, 1, 0}, {3, 3})));
  CHECK_THAT(grad(min(x), {x})[0], IsClose((x == 0).to(float64) / 3));
  CHECK_THAT(grad(sum(prod(x, 1)), {x})[0], IsEqual(doubles({2, 2, 4, 12, 0, 0, 0, 0, 0}, {3, 3})));
  CHECK_THAT(gradcheck([](const Tensor& v) { return prod(v, 1); }, x, {.order = 2}), Passes());
}

TEST_CASE("Reducing nothing gives the identity, NaN or an error", "[ops]") {
  const Tensor nothing = counting({2, 0});
  CHECK(sum(nothing).item<double>() == 0);
  CHECK(prod(nothing).item<double>() == 1);
  CHECK(all(nothing).item<bool>());
  CHECK_THAT(mean(nothing, 1), IsEqual(doubles({kNaN, kNaN})));
  CHECK_THAT(logsumexp(nothing, 1), IsEqual(doubles({-kInf, -kInf})));
  CHECK(std::isnan(var(doubles({1})).item<double>()));
  CHECK_ERROR(ValueError, "max*[2, 0]", max(nothing));
  CHECK_ERROR(ValueError, "min*[2, 0]", min(nothing, 1));
  CHECK_ERROR(ValueError, "argmax*[2, 0]", argmax(nothing, -1));
}

TEST_CASE("Axes must exist, and be listed once", "[ops]") {
  for (const Tensor& x : {counting({2, 3}), counting({0, 3})}) {
    CHECK_ERROR(IndexError, "sum*axis 2", sum(x, 2));
    CHECK_ERROR(IndexError, "mean*axis -3", mean(x, {0, -3}));
    CHECK_ERROR(IndexError, "argmin*axis 2", argmin(x, 2));
    CHECK_ERROR(IndexError, "cumsum*axis 2", cumsum(x, 2));
    CHECK_ERROR(IndexError, "softmax*axis -3", softmax(x, -3));
    CHECK_ERROR(IndexError, "logsumexp*axis 2", logsumexp(x, 2));
    CHECK_ERROR(ValueError, "sum*axis", sum(x, {1, -1}));
  }
}

TEST_CASE("The softmax family neither overflows nor is upset by masked entries", "[ops]") {
  const double ln2 = std::log(2.0);
  for (const DType dtype : {float32, float64}) {
    const Tensor x = doubles({1e4, 1e4, -kInf, -1e4, -kInf, -1e4}, {2, 3}).to(dtype);
    CHECK_THAT(softmax(x, 1), IsClose(doubles({0.5, 0.5, 0, 0.5, 0, 0.5}, {2, 3}).to(dtype)));
    CHECK_THAT(log_softmax(x, 1), IsClose(doubles({-ln2, -ln2, -kInf, -ln2, -kInf, -ln2}, {2, 3}).to(dtype)));
    CHECK_THAT(logsumexp(x, 1), IsClose(doubles({1e4 + ln2, ln2 - 1e4}).to(dtype)));
    CHECK_THAT(logsumexp(doubles({kInf, 1, -kInf, -kInf, kNaN, 1}, {3, 2}).to(dtype), 1),
               IsEqual(doubles({kInf, -kInf, kNaN}).to(dtype)));
  }
  const Tensor x = leaf({-kInf, -kInf, 1});
  const Tensor y = logaddexp(logsumexp(x.slice(0, None, 2), 0), x[2]);
  y.backward();
  CHECK(y.item<double>() == 1);
  CHECK_THAT(x.grad(), IsEqual(doubles({0, 0, 1})));
}

TEST_CASE("Infinite terms of logsumexp share its whole gradient", "[ops]") {
  const Tensor x = leaf({kInf, 1, -kInf, kInf, 2, kInf}, {2, 3});
  CHECK_THAT(grad(sum(logsumexp(x, 1)), {x})[0], IsEqual(doubles({1, 0, 0, 0.5, 0, 0.5}, {2, 3})));
}

}  // namespace reel::test
