#include <support/test.h>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor noisy_layer(const Tensor& x, const Tensor& weight) {
  return tanh(dropout(sigmoid(matmul(x, weight)), 0.5) + randn_like(x)) * x;
}

Tensor two_layers(const Tensor& x, const Tensor& weight) {
  return recompute(noisy_layer, recompute(noisy_layer, x, weight), weight);
}

// The value, two orders of gradients, and the draw that follows.
Tensors outcome(const std::function<Tensor(const Tensor&, const Tensor&)>& model, DType dtype = float64) {
  manual_seed(5);
  const Tensor x = randn({4, 3}, dtype, test_device()).requires_grad_();
  const Tensor weight = randn({3, 3}, dtype, test_device()).requires_grad_();
  const Tensor y = model(x, weight);
  const Tensor slope = grad(sum(y), {x}, {.create_graph = true})[0];
  sum(square(slope) + y).backward();
  return {y, slope, x.grad(), weight.grad(), rand({2})};
}

void check_same(const Tensors& actual, const Tensors& expected) {
  for (size_t i = 0; i < expected.size(); ++i) CHECK(bytes_of(actual[i]) == bytes_of(expected[i]));
}

struct Shifted {
  Tensor shift;
  Tensor operator()(const Tensor& x) const { return tanh(x + shift); }
};

struct Averaging : nn::Module {
  Tensor average = register_buffer("average", doubles({1, 1}));
  Tensor forward(const Tensor& x) const { return tanh(x + average.add_(x.detach())); }
};

}  // namespace

TEST_CASE("recompute runs a module in the mode that it first ran in, and refuses a second update", "[autograd]") {
  const Tensor x = on_device(randn({5, 2})).requires_grad_();
  const nn::Sequential block{nn::BatchNorm1d(2), tanh};
  block.to(test_device());
  const auto nested = [](const nn::Sequential& module, const Tensor& t) { return exp(recompute(module, t)); };
  const Tensor plain = sum(exp(block(x))), again = sum(recompute(nested, block, x));
  block.eval();
  CHECK_THAT(grad(again, {x})[0], IsEqual(grad(plain, {x})[0]));

  const Averaging averaging;
  CHECK_ERROR(Error, "recompute*outside tensor*twice", sum(recompute(averaging, leaf({1, 2}))).backward());
}

TEST_CASE("recompute gives the same bits, with dropout, nested, and to second order", "[autograd]") {
  const int64_t before = live_bytes();
  {
    const Tensors plain = outcome([](const Tensor& x, const Tensor& w) { return noisy_layer(noisy_layer(x, w), w); });
    check_same(outcome(two_layers), plain);
    check_same(outcome([](const Tensor& x, const Tensor& w) { return recompute(two_layers, x, w); }), plain);
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("recompute repeats autocast, and a function that takes gradients itself", "[autograd]") {
  const auto mixed = [](bool again) {
    return outcome(
        [=](const Tensor& x, const Tensor& w) {
          const Autocast guard(bfloat16);
          return again ? recompute(noisy_layer, x, w) : noisy_layer(x, w);
        },
        float32);
  };
  check_same(mixed(true), mixed(false));

  const auto force = [](const Tensor& x, const Tensor& w) {
    return grad(sum(noisy_layer(x, w)), {x}, {.create_graph = true})[0];
  };
  check_same(outcome([&](const Tensor& x, const Tensor& w) { return recompute(force, x, w); }), outcome(force));
}

TEST_CASE("recompute runs once more for several results, and not at all without backward", "[autograd]") {
  const auto both = [](const Tensor& x, int* calls) {
    ++*calls;
    return std::pair(exp(x), sin(x));
  };
  int calls = 0;
  const Tensor x = leaf({0});
  const auto [first, second] = recompute(both, x, &calls);
  CHECK(calls == 1);
  first.backward();
  second.backward();
  CHECK(calls == 2);
  CHECK_THAT(x.grad(), IsEqual(doubles({2})));
  CHECK_ERROR(Error, "exp*already run", first.backward());

  const NoGrad guard;
  CHECK_FALSE(recompute(both, x, &calls).first.requires_grad());
}

TEST_CASE("recompute keeps one block's activations at a time", "[autograd]") {
  constexpr int kBlocks = 8, kDepth = 8;
  const auto block = [](Tensor x) {
    for (int i = 0; i < kDepth; ++i) x = tanh(x * 2);
    return x;
  };
  const Tensor x = zeros({4096}, float64, test_device()).requires_grad_();
  const auto peak = [&](bool again) {
    return peak_of([&] {
      Tensor y = x;
      for (int i = 0; i < kBlocks; ++i) y = again ? recompute(block, y) : block(y);
      sum(y).backward();
    });
  };
  const int64_t layer = x.numel() * 8;
  CHECK(peak(false) >= kBlocks * kDepth * layer);
  CHECK(peak(true) <= (kBlocks + kDepth + 8) * layer);
}

TEST_CASE("recompute refuses to differentiate another function than the one that ran", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const Shifted layer{doubles({1, 1})};
  const Tensor y = sum(recompute(layer, x));
  layer.shift += 1;
  CHECK_ERROR(Error, "recompute*[2]*modified in place after", y.backward());

  CHECK_ERROR(Error, "recompute*modified in place by",
              recompute([](const Tensor& t) { return exp(t.mul_(2)); }, x * 1));

  const auto fickle = [](const Tensor& t, int* calls) { return ++*calls > 1 ? exp(exp(t)) : exp(t); };
  int calls = 0;
  CHECK_ERROR(Error, "recompute*other ops", sum(recompute(fickle, x, &calls)).backward());
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("The generator's state can be saved and restored", "[autograd]") {
  manual_seed(3);
  rand({1});
  const Tensor state = get_rng_state();
  const Tensor expected = randn({5}, test_device());
  manual_seed(4);
  set_rng_state(state);
  CHECK_THAT(randn({5}, test_device()), IsEqual(expected));
  CHECK_ERROR(ValueError, "set_rng_state*[3]", set_rng_state(longs({1, 2, 3})));
}

}  // namespace reel::test
