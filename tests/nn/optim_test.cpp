#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

// Five steps on a fixed problem, repeated to a length that has whole vectors and a tail.
template <class Optimizer, class Options>
void check_trajectory(const Options& options, const std::vector<double>& expected) {
  const auto repeated = [](const std::vector<double>& values, DType dtype) {
    return doubles(values).to(dtype).expand({23, 3}).contiguous();
  };
  for (const DType dtype : {float64, float32}) {
    for (const Arrangement arrangement : kArrangements) {
      CAPTURE(dtype, arrangement);
      const Tensor p = arranged(repeated({1, -2, 0.5}, dtype), arrangement).requires_grad_();
      Optimizer optimizer({p}, options);
      for (int step = 0; step < 5; ++step) {
        optimizer.zero_grad();
        sum(p * p * repeated({1, 0.5, 2}, dtype) + sin(p)).backward();
        optimizer.step();
      }
      CHECK_THAT(p, IsClose(repeated(expected, dtype), {.relative = 0, .absolute = dtype == float64 ? 1e-14 : 1e-6}));
    }
  }
}

void set_gradient(const Tensor& parameter, const Tensor& gradient) {
  zero_grad({parameter});
  parameter.backward(gradient);
}

}  // namespace

// The expected values are those of PyTorch's optimizers in float64.
TEST_CASE("SGD follows PyTorch's trajectories", "[nn]") {
  check_trajectory<optim::SGD>(SgdOptions{.lr = 0.1}, {0.03834242739059939, -1.1835393664424114, -0.18828266654113007});
  check_trajectory<optim::SGD>(SgdOptions{.lr = 0.1, .momentum = 0.9},
                               {-1.2130393632176946, -0.04769745664722685, -0.7331690924650254});
  check_trajectory<optim::SGD>(SgdOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true},
                               {-0.9651438000612728, -0.12281331866933456, -0.3180220775320059});
}

TEST_CASE("Adam follows PyTorch's trajectories", "[nn]") {
  check_trajectory<optim::Adam>(AdamOptions{.lr = 0.1}, {0.502923812150594, -1.505775623266661, 0.011886598164487894});
  check_trajectory<optim::Adam>(AdamOptions{.lr = 0.05, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-2, .weight_decay = 0.2},
                                {0.75164414827561, -1.7520516439562508, 0.2531049918045596});
}

TEST_CASE("Adagrad follows PyTorch's trajectories", "[nn]") {
  check_trajectory<optim::Adagrad>(AdagradOptions{.lr = 0.1},
                                   {0.6864495844161502, -1.6933636698340986, 0.20382306923555968});
  check_trajectory<optim::Adagrad>(
      AdagradOptions{.lr = 0.2, .lr_decay = 0.1, .weight_decay = 0.2, .initial_accumulator_value = 0.5, .eps = 1e-2},
      {0.47921450262823356, -1.4941835645879749, 0.03468090762612585});
}

TEST_CASE("16-bit parameters have float32 state", "[nn]") {
  for (const DType dtype : {float16, bfloat16}) {
    CAPTURE(dtype);
    const Tensor p = ones({3}, dtype, test_device()).requires_grad_();
    optim::Adam adam({p}, {.lr = 0.125});
    // In float16 eps is zero, and so is the square of the last gradient.
    set_gradient(p, doubles({0, 1, 0x1p-13}).to(dtype));
    adam.step();
    CHECK_THAT(p, IsEqual(doubles({1, 0.875, 0.875}).to(dtype)));

    // A 16-bit velocity would lose the 1 beside 4096.
    const Tensor q = zeros({1}, dtype, test_device()).requires_grad_();
    optim::SGD sgd({q}, {.lr = 0, .momentum = 1});
    for (const double gradient : {4096, 1, -4096}) {
      sgd.options().lr = gradient < 0 ? 1 : 0;
      set_gradient(q, full_like(q, gradient));
      sgd.step();
    }
    CHECK(q.item<double>() == -1);
  }
}

TEST_CASE("A complex parameter is updated as its two parts", "[nn]") {
  const Tensor z = on_device(tensor({std::complex(1.0, -2.0)})).requires_grad_();
  const Tensor parts = leaf({1, -2});
  optim::Adam optimizer({z, parts}, {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    (sum(real(z * conj(z))) + sum(parts * parts)).backward();
    optimizer.step();
  }
  CHECK_THAT(cat({real(z), imag(z)}), IsClose(parts));
}

TEST_CASE("A parameter without a gradient is skipped, and its steps are not counted", "[nn]") {
  const Tensor used = leaf({1});
  const Tensor late = leaf({1});
  const Tensor frozen = doubles({1});
  optim::Adam optimizer({used, late, frozen}, {.lr = 0.25, .weight_decay = 0.5});
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    sum(used * frozen + argsort(late)).backward();
    optimizer.step();
  }
  CHECK(late.item<double>() == 1);
  CHECK(frozen.item<double>() == 1);
  optimizer.zero_grad();
  CHECK_FALSE(used.has_grad());
  const double before = used.item<double>();
  sum(late).backward();
  optimizer.step();
  CHECK_THAT(late, IsClose(doubles({0.75})));
  CHECK(used.item<double>() == before);
}

TEST_CASE("An optimizer updates a repeated parameter once, leaves gradients alone, and can be moved", "[nn]") {
  const Tensor p = leaf({1});
  const Tensor nothing = leaf({});
  optim::SGD first({p, p, nothing}, {.lr = 0.25, .momentum = 0.5, .weight_decay = 1});
  (sum(p) + sum(nothing)).backward();
  first.step();
  CHECK(p.item<double>() == 0.5);
  CHECK(p.grad().item<double>() == 1);
  optim::SGD second = std::move(first);
  second.step();
  CHECK(p.item<double>() == -0.125);
}

TEST_CASE("The gradient of gathered rows gives the step of the dense one", "[nn]") {
  const Tensor gathered = counting({6, 3}).requires_grad_();
  const Tensor dense = counting({6, 3}).requires_grad_();
  optim::Adam optimizer({gathered, dense}, {.lr = 0.1});
  for (const Tensor& ids : {longs({4, 1, 4}), longs({0, -1, 2})}) {
    optimizer.zero_grad();
    const Tensor one_hot = (ids.unsqueeze(1) % 6 == counting({6}, int64)).to(float64);
    sum(sin(index_select(gathered, ids)) + sin(matmul(one_hot, dense))).backward();
    optimizer.step();
  }
  CHECK_THAT(gathered, IsClose(dense));
}

TEST_CASE("Optimizers refuse bad options and tensors that are not leaves", "[nn]") {
  const Tensor p = leaf({1});
  CHECK_ERROR(ValueError, "SGD*lr", optim::SGD({p}, {.lr = -1}));
  CHECK_ERROR(ValueError, "SGD*momentum", optim::SGD({p}, {.nesterov = true}));
  CHECK_ERROR(ValueError, "Adam*beta2", optim::Adam({p}, {.beta2 = 1}));
  CHECK_ERROR(ValueError, "Adam*eps", optim::Adam({p}, {.eps = kNaN}));
  CHECK_ERROR(ValueError, "Adagrad*lr_decay", optim::Adagrad({p}, {.lr_decay = -1}));
  CHECK_ERROR(ValueError, "LazyAdam*beta1", optim::LazyAdam({p}, {.beta1 = 1}));
  CHECK_ERROR(ValueError, "Adam*leaf", optim::Adam({p * 2}));
  CHECK_ERROR(ValueError, "SGD*no parameters", optim::SGD(std::vector<Tensor>{}));

  optim::SGD optimizer({p});
  sum(p).backward();
  optimizer.options().lr = kNaN;
  CHECK_ERROR(ValueError, "SGD*lr", optimizer.step());
  CHECK(p.item<double>() == 1);
}

TEST_CASE("A small perceptron learns a rule that no line separates", "[nn]") {
  manual_seed(1);
  const Tensor points = rand({256, 2}, test_device()) * 2 - 1;
  const Tensor labels = (points.select(1, 0) * points.select(1, 1) > 0).to(int64);
  const std::vector<Tensor> p{randn({16, 2}, test_device()).requires_grad_(),
                              zeros({16}, test_device()).requires_grad_(),
                              (randn({2, 16}, test_device()) / 4).requires_grad_()};
  const auto model = [&](const Tensor& x) { return linear(relu(linear(x, p[0], p[1])), p[2]); };
  const auto accuracy = [&] { return mean(argmax(model(points), 1) == labels).item<double>(); };
  CHECK(accuracy() < 0.75);

  optim::Adam optimizer(p, {.lr = 0.05});
  for (int epoch = 0; epoch < 20; ++epoch) {
    for (const Tensor& batch : split(randperm(256, test_device()), 64)) {
      optimizer.zero_grad();
      cross_entropy(model(index_select(points, batch)), index_select(labels, batch)).backward();
      optimizer.step();
    }
  }
  CHECK(accuracy() > 0.95);
}

}  // namespace reel::test
