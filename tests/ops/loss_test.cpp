// Losses: special values, long inputs, autocast and errors.
#include <support/array.h>
#include <support/test.h>

#include <cmath>

namespace reel::test {

TEST_CASE("cross_entropy leaves ignored rows out entirely", "[ops]") {
  const Tolerance six_digits{.absolute = 1e-6};
  for (const DType dtype : {float32, float64}) {
    const auto number = [&](double value) { return tensor(value).to(dtype); };
    const Tensor logits = doubles({0, std::log(3.0), 5, 1}, {2, 2}).to(dtype).requires_grad_();
    CHECK_THAT(cross_entropy(logits, longs({1, -100})), IsClose(number(0.287682), six_digits));
    CHECK_THAT(cross_entropy(logits, longs({1, -100}), {.label_smoothing = 0.2}),
               IsClose(number(0.397543), six_digits));

    const Tensor none = cross_entropy(logits, longs({-100, -100}));
    none.backward();
    CHECK_THAT(none, IsEqual(number(0)));
    CHECK_THAT(logits.grad(), IsEqual(zeros_like(logits)));

    for (const bool create_graph : {false, true}) {
      const Tensor masked = doubles({0, 0, -kInf, -kInf}, {2, 2}).to(dtype).requires_grad_();
      const Tensor loss = cross_entropy(masked, longs({0, -100}));
      CHECK_THAT(loss, IsClose(number(0.693147), six_digits));
      CHECK_THAT(grad(loss, {masked}, {.create_graph = create_graph})[0],
                 IsClose(doubles({-0.5, 0.5, 0, 0}, {2, 2}).to(dtype)));
    }
    CHECK_THAT(cross_entropy(doubles({1e4, -kInf, 1e4}).to(dtype), longs({0}, {})),
               IsClose(number(0.693147), six_digits));
  }
}

TEST_CASE("cross_entropy refuses bad labels", "[ops]") {
  const Tensor logits = counting({2, 3});
  CHECK_ERROR(IndexError, "cross_entropy*index 3*size 3", cross_entropy(logits, longs({0, 3})));
  CHECK_ERROR(IndexError, "cross_entropy*-1*negative", cross_entropy(logits, longs({-1, 0})));
  CHECK_ERROR(IndexError, "cross_entropy*-100", cross_entropy(logits, longs({-100, 0}), {.ignore_index = 1}));
  CHECK_ERROR(ValueError, "cross_entropy*no classes", cross_entropy(counting({1, 0}), longs({0})));
  CHECK_ERROR(TypeError, "cross_entropy*float64", cross_entropy(logits, doubles({0, 1})));
  CHECK_ERROR(ValueError, "cross_entropy*[3]*[2, 3]", cross_entropy(logits, longs({0, 1, 2})));
  CHECK_ERROR(ValueError, "cross_entropy*1.5", cross_entropy(logits, longs({0, 1}), {.label_smoothing = 1.5}));
}

TEST_CASE("Class weights follow PyTorch's formula, and a class of weight 0 may be impossible", "[ops]") {
  const Tensor weight = doubles({1, 2, 0});
  const Tensor logits = leaf({0, 1, 2, 3, 1, 0.5}, {2, 3});
  CHECK_THAT(cross_entropy(logits, longs({0, 1}), {.weight = weight, .label_smoothing = 0.3}),
             IsClose(tensor(1.91401797640), {.absolute = 1e-9}));
  CHECK_THAT(cross_entropy(logits, longs({2, 2}), {.weight = weight}), IsEqual(tensor(0.0)));

  const Tensor masked = leaf({0, 0, -kInf}, {1, 3});
  const Tensor loss = cross_entropy(masked, longs({0}), {.weight = weight, .label_smoothing = 0.3});
  CHECK_THAT(loss, IsClose(tensor(std::log(2.0))));
  CHECK_THAT(grad(loss, {masked})[0], IsClose(doubles({-0.3, 0.3, 0}, {1, 3})));
  CHECK_THAT(cross_entropy(masked, doubles({0.5, 0.5, 0}, {1, 3})), IsClose(tensor(std::log(2.0))));

  CHECK_ERROR(ValueError, "cross_entropy*[2]*3 classes", cross_entropy(logits, longs({0, 1}), {doubles({1, 2})}));
  CHECK_ERROR(ValueError, "nll_loss*tracked", nll_loss(logits, longs({0, 1}), {leaf({1, 2, 3})}));
  CHECK_ERROR(IndexError, "nll_loss*index 3*size 3", nll_loss(logits, longs({0, 3}), {weight}));
  CHECK_ERROR(ValueError, "cross_entropy*ignore_index", cross_entropy(logits, logits, {.ignore_index = 0}));
}

TEST_CASE("Binary cross-entropy is right at extreme logits, and to second order at 0", "[ops]") {
  for (const DType dtype : {float32, float64}) {
    const auto values = [&](const std::vector<double>& list) { return doubles(list).to(dtype); };
    const Tensor x = values({kInf, -kInf, kInf, -kInf, 1e4, -40, 40, 0}).requires_grad_();
    const Tensor target = values({1, 0, 0, 1, 0, 0, 1, 0.25});
    const double tiny = std::exp(-40.0);
    const Tolerance relative{1e-6, 0};
    for (const bool create_graph : {false, true}) {
      const Tensor losses = binary_cross_entropy_with_logits(x, target, {.reduction = LossReduction::none});
      CHECK_THAT(losses, IsClose(values({0, 0, kInf, kInf, 1e4, tiny, tiny, std::log(2.0)}), relative));
      const Tensor slope = grad(losses, {x}, {.seed = ones_like(x), .create_graph = create_graph})[0];
      CHECK_THAT(slope, IsClose(values({0, 0, 1, -1, 1, tiny, -tiny, 0.25}), relative));
      if (create_graph) CHECK_THAT(grad(sum(slope), {x})[0], IsClose(values({0, 0, 0, 0, 0, 0, 0, 0.25})));
    }
  }
}

TEST_CASE("A target of probability 0 adds nothing to kl_div", "[ops]") {
  for (const bool log_target : {false, true}) {
    const Tensor x = leaf({-kInf, -1, -2});
    const Tensor target = log_target ? leaf({-kInf, -kInf, 0}) : leaf({0, 0, 1});
    const Tensor loss = kl_div(x, target, LossReduction::sum, log_target);
    CHECK(loss.item<double>() == 2);
    loss.backward();
    CHECK_THAT(x.grad(), IsEqual(doubles({0, 0, -1})));
    CHECK_THAT(target.grad(), IsEqual(doubles({0, 0, 3})));
  }
}

TEST_CASE("Losses pass NaN and infinity on, and the mean of no pairs is NaN", "[ops]") {
  const Tensor x = leaf({kNaN, kInf, -kInf});
  const Tensor losses = huber_loss(x, zeros_like(x), LossReduction::none, 2);
  CHECK_THAT(losses, IsEqual(doubles({kNaN, kInf, kInf})));
  CHECK_THAT(grad(sum(losses), {x})[0], IsEqual(doubles({kNaN, 2, -2})));
  CHECK(std::isnan(mse_loss(doubles({}, {0}), doubles({}, {0})).item<double>()));
}

TEST_CASE("A long loss is summed in float32 or wider, to the same bits on any number of threads", "[ops]") {
  Random random;
  for (const DType dtype : {float16, float32}) {
    const Tensor x = random.distinct({50001}, dtype, -30, 30).requires_grad_();
    const Tensor target = random.distinct({50001}, dtype);
    const Tensor difference = x.detach().to(float64) - target;
    const auto run = [&](int threads) {
      const ThreadCount count(threads);
      const Tensor loss = mse_loss(x, target);
      return cat({loss.flatten(), grad(loss * 1024, {x})[0]});
    };
    const Tensor expected = cat({mean(square(difference)).flatten(), difference * (2048.0 / 50001)});
    CHECK_THAT(run(1), IsClose(expected.to(dtype)));
    CHECK(bytes_of(run(3)) == bytes_of(run(1)));
  }
}

TEST_CASE("Losses of pairs refuse shapes that would broadcast, and bad settings", "[ops]") {
  const Tensor column = counting({3, 1});
  const Tensor row = counting({3});
  CHECK_ERROR(ValueError, "mse_loss*[3, 1]*[3]*squeeze", mse_loss(column, row));
  CHECK_ERROR(ValueError, "binary_cross_entropy_with_logits*[3]*[3, 1]", binary_cross_entropy_with_logits(row, column));
  CHECK_ERROR(ValueError, "pos_weight*[3, 1]*[3]", binary_cross_entropy_with_logits(row, row, {.pos_weight = column}));
  CHECK_ERROR(ValueError, "huber_loss*delta is 0", huber_loss(row, row, LossReduction::mean, 0));
  CHECK_ERROR(ValueError, "smooth_l1_loss*beta is -1", smooth_l1_loss(row, row, LossReduction::mean, -1));
  CHECK_ERROR(ValueError, "l1_loss*batchmean", l1_loss(row, row, LossReduction::batchmean));
}

TEST_CASE("Under autocast, losses and the ops that need range give float32", "[ops]") {
  const Tensor x = Random().distinct({4, 6}, bfloat16, 0.1, 0.9).requires_grad_();
  const Tensor labels = longs({0, 5, 2, 1});
  const std::vector<std::function<Tensor(const Tensor&)>> ops{
      [&](const Tensor& v) { return cross_entropy(v, labels); },
      [&](const Tensor& v) { return nll_loss(v, labels, {.reduction = LossReduction::none}); },
      [](const Tensor& v) { return cross_entropy(v, v.detach()); },
      [](const Tensor& v) { return mse_loss(v, zeros_like(v)); },
      [](const Tensor& v) { return binary_cross_entropy_with_logits(v, v.detach()); },
      [](const Tensor& v) { return softmax(v, 1); },
      [](const Tensor& v) { return logsumexp(v, 1); },
      [](const Tensor& v) { return layer_norm(v); },
      [](const Tensor& v) { return group_norm(v, 2); },
      [](const Tensor& v) { return normalize(v); },
      [](const Tensor& v) { return exp(v); },
      [](const Tensor& v) { return log(v.clone()); },
      [](const Tensor& v) { return pow(v, 1.5); },
      [](const Tensor& v) { return pow(v.detach(), v); },
      [](const Tensor& v) { return sum(v); },
      [](const Tensor& v) { return cumsum(v, 0); },
  };
  for (size_t i = 0; i < ops.size(); ++i) {
    CAPTURE(i);
    const Tensor expected = ops[i](x.to(float32));
    const Tensor actual = [&] {
      const Autocast on(bfloat16);
      return ops[i](x);
    }();
    CHECK_THAT(actual, IsClose(expected));
    CHECK_THAT(grad(sum(square(actual)), {x})[0], IsClose(grad(sum(square(expected)), {x})[0]));
  }

  const Autocast on(bfloat16);
  CHECK(tanh(x).dtype() == bfloat16);
  CHECK(exp(x.to(float64)).dtype() == float64);
  Tensor temporary = ones({1000}, test_device());
  const void* const memory = temporary.data_ptr();
  CHECK(exp(std::move(temporary)).data_ptr() == memory);
}

}  // namespace reel::test
