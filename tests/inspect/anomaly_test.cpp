#include <support/test.h>

namespace reel::test {

TEST_CASE("DetectAnomaly names the op that made the first NaN", "[inspect]") {
  const Tensor x = doubles({-1, 4});
  {
    const DetectAnomaly guard;
    CHECK_ERROR(Error, "sqrt: made a NaN*float64 [2]", sum(exp(sqrt(x * 2))));
    CHECK_ERROR(Error, "linear: made a NaN", linear(doubles({kInf, 1}, {1, 1, 2}), doubles({0, 1}, {1, 2})));
    CHECK_ERROR(Error, "div_: made a NaN", doubles({0}).div_(0));
    CHECK_THAT(log(x + 1)[0], IsEqual(doubles({-kInf}, {})));
  }
  CHECK(any(isnan(sqrt(x))).item<bool>());
}

TEST_CASE("DetectAnomaly names the gradient rule that made the first NaN", "[inspect]") {
  const Tensor x = leaf({0, 4});
  const DetectAnomaly guard;
  CHECK_ERROR(Error, "sqrt: its gradient rule*[2]", sum(sqrt(exp(x) - 1) * doubles({0, 1})).backward());
  const Tensor y = tanh(x);
  CHECK_ERROR(Error, "tanh*sum of infinities", sum(sqrt(y) - sqrt(y)).backward());
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("DetectAnomaly names an optimizer or a clip that makes a NaN", "[inspect]") {
  const Tensor w = leaf({1});
  optim::Adam optimizer({w});
  sum(w * kInf).backward();
  const DetectAnomaly guard;
  CHECK_ERROR(Error, "Adam: made a NaN", optimizer.step());
  CHECK_ERROR(Error, "clip_grad_norm_: made a NaN", clip_grad_norm_({w}, 1));
}

TEST_CASE("DetectAnomaly lets a NaN in the data pass, and mentions it later", "[inspect]") {
  const Tensor data = doubles({kNaN, 1}), w = leaf({1, 1});
  const DetectAnomaly guard;
  const Tensor product = data * w;
  const Tensor loss = sum(where(isnan(data), 0, product));
  CHECK(loss.item<double>() == 1);
  CHECK_ERROR(Error, "its gradient rule*was given a NaN", loss.backward());
}

TEST_CASE("DetectAnomaly is not misled by masked infinities", "[inspect]") {
  const Tensor x = leaf({0, 0, -kInf, -kInf}, {2, 2});
  const DetectAnomaly guard;
  const Tensor loss = cross_entropy(x, longs({0, -100})) + logaddexp(logsumexp(x[1], 0), x[0][0]);
  CHECK_THAT(grad(loss, {x}, {.create_graph = true})[0], IsEqual(doubles({0.5, 0.5, 0, 0}, {2, 2})));
}

}  // namespace reel::test
