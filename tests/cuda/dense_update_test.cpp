// Optimizer steps.
#include <cuda/dense.h>

#include <numeric>

namespace reel::test {
namespace {

// Takes three steps on more parameters than one launch holds, of sizes from one element to many blocks.
template <class Optimizer, class Options>
Tensor train(const Tensor& start, const Tensor& slopes, Options options) {
  std::vector<int64_t> sizes(40);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = static_cast<int64_t>(1 + i * i * 3);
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
}

}  // namespace
}  // namespace reel::test
