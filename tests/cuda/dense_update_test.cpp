// Optimizer steps.
#include <cuda/dense.h>
#include <cuda/traffic.h>

#include <numeric>

namespace reel::test {
namespace {

// Takes three steps on more parameters than one launch holds, of sizes from one element to many blocks.
template <class Optimizer, class Options>
Tensor train(const Tensor& start, const Tensor& slopes, Options options) {
  std::vector<int64_t> sizes(70);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = static_cast<int64_t>(1 + i * i / 2);
  sizes.push_back(start.numel() - std::reduce(sizes.begin(), sizes.end()));
  // Pieces of one buffer, so that most are misaligned.
  std::vector<Tensor> parameters = split(start.clone(), sizes);
  for (Tensor& parameter : parameters) parameter = parameter.detach().requires_grad_();
  Optimizer optimizer(parameters, options);
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    cat(parameters).backward(slopes[step]);
    optimizer.step();
  }
  return cat(parameters).detach();
}

TEST_CASE("optimizers update many parameters at once, and count each step once", "[cuda]") {
  const DType dtype = GENERATE(bfloat16, float32, float64);
  CAPTURE(dtype);
  const Tensor start = randn({100003}, dtype);
  const Tensor slopes = randn({3, 100003}, dtype);
  const auto check = [&](auto run) {
    CHECK_THAT(run(on_device(start), on_device(slopes)), IsClose(run(start, slopes)));
  };
  check([](const Tensor& x, const Tensor& g) { return train<optim::SGD>(x, g, SgdOptions{.lr = 0.1}); });
  check([](const Tensor& x, const Tensor& g) {
    return train<optim::SGD>(x, g, SgdOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1});
  });
  check([](const Tensor& x, const Tensor& g) { return train<optim::Adam>(x, g, AdamOptions{.lr = 0.1}); });
  check([](const Tensor& x, const Tensor& g) {
    return train<optim::Adagrad>(x, g, AdagradOptions{.lr = 0.1, .lr_decay = 0.5, .weight_decay = 0.1});
  });
  check([](const Tensor& x, const Tensor& g) {
    return train<optim::AdamW>(x, g, AdamWOptions{.lr = 0.1, .beta2 = 0.5, .amsgrad = true});
  });
  check([](const Tensor& x, const Tensor& g) {
    return train<optim::RMSprop>(x, g, RmspropOptions{.momentum = 0.5, .centered = true});
  });
}

TEST_CASE("a step, clipping and loss scaling take a few launches for many tensors, and never wait", "[cuda]") {
  if (!is_simulated()) return;
  std::vector<Tensor> parameters;
  for (int64_t i = 0; i < 128; ++i) parameters.push_back(ones({1 + i}, test_device()).requires_grad_());
  const Tensor table = ones({1000, 4}, test_device()).requires_grad_();
  const Tensor ids = longs({3, 3, 7});
  optim::AdamW optimizer(parameters);
  optim::SGD row_optimizer({table});
  optim::CosineAnnealingLR schedule(optimizer, 10);
  GradScaler scaler;
  scaler.scale(sum(cat(parameters)) + sum(table[ids])).backward();
  optimizer.step();

  const auto check = [](int64_t launches, const std::function<void()>& action) {
    const Traffic traffic = traffic_of(action);
    CHECK(traffic.launches <= launches);
    CHECK(traffic.waits == 0);
  };
  check(2, [&] { optimizer.step(); });
  check(0, [&] { schedule.step(); });
  check(4, [&] { clip_grad_norm_(parameters, 1); });
  check(1, [&] { clip_grad_value_(parameters, 1); });
  check(4, [&] { scaler.step(optimizer); });
  CHECK(traffic_of([&] { scaler.step(row_optimizer); }).waits == 0);
  check(13, [&] { scaler.update(); });
  const Traffic reading = traffic_of([&] { sum(parameters[5]).item<float>(); });
  CHECK((reading.launches > 0 && reading.waits > 0));
}

}  // namespace
}  // namespace reel::test
