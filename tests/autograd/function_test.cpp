// Ops with a gradient rule of the user's own.
#include <support/test.h>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

struct Cube : Function<Cube> {
  Tensor forward(const Tensor& x) {
    save_for_backward({x});
    return x * x * x;
  }
  Tensor backward(const Tensor& grad) { return 3 * square(saved(0)) * grad; }
};

struct Exponential : Function<Exponential> {
  Tensor forward(const Tensor& x) {
    Tensor y = exp(x);
    save_for_backward({y});
    return y;
  }
  Tensor backward(const Tensor& grad) { return grad * saved(0); }
};

struct Reversal : Function<Reversal> {
  double strength = 0;
  Tensor forward(const Tensor& x, double given) {
    strength = given;
    return x;
  }
  Tensor backward(const Tensor& grad) const { return grad.mul_(-strength); }
};

// Two results that are each other's derivatives, and an integer one.
struct Waves : Function<Waves> {
  Tensors forward(const Tensor& x, const Tensor& shift) {
    Tensors results{sin(x + shift), cos(x + shift), argsort(x)};
    save_for_backward({results[0], results[1]});
    return results;
  }
  Tensors backward(const Tensors& grads) {
    const Tensor slope = grads[0] * saved(1) - grads[1] * saved(0);
    return {slope, needs_input_grad(1) ? slope : Tensor{}};
  }
};

struct SavesItsSlope : Function<SavesItsSlope> {
  Tensor forward(const Tensor& x) {
    save_for_backward({cos(x)});
    return sin(x);
  }
  Tensor backward(const Tensor& grad) { return grad * saved(0); }
};

// Does as it is told, right or wrong.
struct Scripted : Function<Scripted> {
  std::function<Tensors(const Tensor&)> rule;
  Tensor forward(const Tensors& inputs, const std::function<Tensor(const Tensor&)>& compute,
                 const std::function<Tensors(const Tensor&)>& given) {
    rule = given;
    return compute(inputs[0]);
  }
  Tensors backward(const Tensor& grad) const { return rule ? rule(grad) : Tensors{saved(3)}; }
};

Tensor twice(const Tensor& x) { return x * 2; }

}  // namespace

TEST_CASE("A custom function has derivatives of any order through what it saves", "[autograd]") {
  const Tensor x = doubles({0.5, -1, 2});
  CHECK_THAT(Cube::apply(x), IsEqual(doubles({0.125, -1, 8})));
  CHECK_FALSE(Cube::apply(x).requires_grad());
  CHECK_THAT(gradcheck([](const Tensor& t) { return Cube::apply(t); }, x, {.order = 3}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& t) { return Exponential::apply(t); }, x, {.order = 3}), Passes());
}

TEST_CASE("A custom function may have several arguments and results", "[autograd]") {
  const auto both = [](const Tensor& x, const Tensor& shift) {
    const Tensors waves = Waves::apply(x, shift);
    return waves[0] * waves[1] * waves[1];
  };
  CHECK_THAT(gradcheck(both, {doubles({0.5, -1, 2}), doubles({0.25})}, {.order = 2}), Passes());

  const Tensor x = leaf({0.5, -1});
  const Tensors waves = Waves::apply(x, doubles({0}));
  CHECK_THAT(waves[2], IsEqual(longs({1, 0})));
  CHECK_FALSE(waves[2].requires_grad());
  sum(waves[1]).backward();
  CHECK_THAT(x.grad(), IsClose(-sin(x.detach())));
}

TEST_CASE("A custom function shares no memory with its argument or with other gradients", "[autograd]") {
  const Tensor x = leaf({1, 2}), other = leaf({0, 0});
  const Tensor y = Reversal::apply(x, 0.5);
  y += 1;
  CHECK_THAT(x, IsEqual(doubles({1, 2})));
  (y + other).backward(doubles({2, 4}));
  CHECK_THAT(x.grad(), IsEqual(doubles({-1, -2})));
  CHECK_THAT(other.grad(), IsEqual(doubles({2, 4})));
}

TEST_CASE("A second derivative through a saved intermediate is refused, not dropped", "[autograd]") {
  const Tensor x = leaf({0.5});
  const Tensor slope = grad(sum(SavesItsSlope::apply(x)), {x}, {.create_graph = true})[0];
  CHECK_THAT(slope, IsClose(cos(x.detach())));
  CHECK_ERROR(Error, "SavesItsSlope*neither an argument nor a result", grad(sum(slope), {x}));
}

TEST_CASE("What a custom function saves is checked and freed", "[autograd]") {
  const int64_t before = live_bytes();
  {
    const Tensor x = leaf({1, 2});
    const Tensor y = Exponential::apply(x);
    const Tensor total = sum(y);
    total.backward({.create_graph = true});
    total.backward();
    CHECK_ERROR(Error, "Exponential*already run", total.backward());
    const Tensor changed = Exponential::apply(x);
    changed += 1;
    CHECK_ERROR(Error, "Exponential*modified in place", sum(changed).backward());
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("A custom function's mistakes are named, and change no gradient", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const auto run = [&](const std::function<Tensors(const Tensor&)>& rule) {
    (sum(Scripted::apply(Tensors{x}, twice, rule)) + sum(x)).backward();
  };
  CHECK_ERROR(ValueError, "Scripted*2 gradients for 1", run([](const Tensor& g) { return Tensors{g, g}; }));
  CHECK_ERROR(ValueError, "Scripted*shape []*argument 0*[2]", run([](const Tensor& g) { return Tensors{sum(g)}; }));
  CHECK_ERROR(IndexError, "Scripted*saved(3)", run(nullptr));
  CHECK_FALSE(x.has_grad());
  CHECK_ERROR(ValueError, "empty handle", Scripted::apply(Tensors{x}, [](const Tensor&) { return Tensor{}; }, nullptr));
  CHECK_ERROR(Error, "wrote to its tracked",
              Scripted::apply(Tensors{x * 1}, [](const Tensor& t) { return t.mul_(2); }, nullptr));
  CHECK(is_grad_enabled());
}

}  // namespace reel::test
