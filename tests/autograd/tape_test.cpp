// backward, grad, and what is and is not recorded.
#include <support/array.h>
#include <support/test.h>

#include <cmath>
#include <numbers>

namespace reel::test {

TEST_CASE("backward adds to the gradients of leaves, along every path", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({3}, {});
  const auto loss = [&] {
    const Tensor shared = x * w;
    return sum(shared * shared + shared + x);
  };
  loss().backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({22, 40})));
  CHECK_THAT(w.grad(), IsEqual(tensor(33.0)));
  loss().backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({44, 80})));
  CHECK_FALSE(x.grad().requires_grad());

  zero_grad({x, w});
  CHECK_FALSE(x.has_grad());
  CHECK_THAT(x.grad(), IsEqual(doubles({0, 0})));
  w.backward();
  CHECK_THAT(w.grad(), IsEqual(tensor(1.0)));
}

TEST_CASE("A gradient shares memory with neither the seed nor another gradient", "[autograd]") {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor seed = doubles({10, 20});
  (a + b).backward(seed);
  a.reshape({2, 1}).backward(seed.reshape({2, 1}));
  CHECK_THAT(a.grad(), IsEqual(doubles({20, 40})));
  b.grad() += 1;
  CHECK_THAT(b.grad(), IsEqual(doubles({11, 21})));
  CHECK_THAT(seed, IsEqual(doubles({10, 20})));

  // The gradient of a sum arrives expanded.
  const Tensor c = leaf({1, 2});
  sum(c).backward();
  c.grad()[0] = 5.0;
  CHECK_THAT(c.grad(), IsEqual(doubles({5, 1})));
}

TEST_CASE("A gradient has its leaf's dtype, shape and device", "[autograd]") {
  const Tensor narrow = ones({2, 1}, bfloat16).requires_grad_();
  const Tensor real_leaf = leaf({2});
  const Tensor z = on_device(tensor({std::complex(3.0, 4.0)})).requires_grad_();
  sum(on_device(narrow) * doubles({1, 2, 3})).backward();
  sum(imag(real_leaf * z)).backward();
  CHECK_THAT(narrow.grad(), IsEqual(full({2, 1}, 6, bfloat16)));
  CHECK(narrow.grad().device() == Device::cpu());
  CHECK_THAT(real_leaf.grad(), IsEqual(doubles({4})));
  CHECK_THAT(z.grad(), IsEqual(tensor({std::complex(0.0, 2.0)})));
  CHECK_THAT(grad(sum(square(abs(z))), {z})[0], IsClose(tensor({std::complex(6.0, 8.0)})));
}

TEST_CASE("backward needs a seed that fits", "[autograd]") {
  const Tensor x = leaf({1, 2});
  CHECK_ERROR(ValueError, "backward*[2]*seed", (x * 2).backward());
  CHECK_ERROR(ValueError, "backward*[3]", (x * 2).backward(doubles({1, 2, 3})));
  CHECK_ERROR(Error, "backward*complex", sum(x.to(complex128)).backward());
  CHECK_FALSE(x.has_grad());
  (x * 2).backward(on_device(tensor({1.F, 3.F})));
  CHECK_THAT(x.grad(), IsEqual(doubles({2, 6})));
}

TEST_CASE("grad returns gradients and stores none", "[autograd]") {
  const Tensor x = leaf({3});
  const Tensor unused = leaf({1, 1});
  const Tensor middle = x * x;
  const std::vector<Tensor> slopes = grad(sum(middle * 5), {middle, x, unused, x});
  CHECK_THAT(cat(slopes), IsEqual(doubles({5, 30, 0, 0, 30})));
  CHECK_FALSE(x.has_grad());
  CHECK_FALSE(slopes[1].requires_grad());
  CHECK_ERROR(Error, "grad*track", grad(sum(x), {doubles({1})}));

  // Ops below the wanted tensor do not run, so they keep what they saved.
  const Tensor inner = exp(x);
  CHECK_THAT(grad(sum(inner * 2), {inner})[0], IsEqual(doubles({2})));
  CHECK_NOTHROW(sum(inner).backward());
}

TEST_CASE("Derivatives of any order", "[autograd]") {
  const Tensor x = leaf({0.5, -1.25});
  Tensor power = pow(x, 5);
  Tensor wave = sin(2 * x);
  double factor = 1;
  for (int order = 1; order <= 7; ++order) {
    CAPTURE(order);
    wave = grad(sum(wave), {x}, {.create_graph = true})[0];
    CHECK_THAT(wave, IsClose(std::pow(2, order) * sin(2 * x + order * std::numbers::pi / 2)));
    power = grad(sum(power), {x}, {.create_graph = true})[0];
    factor *= 6 - order;
    CHECK_THAT(power, IsClose(factor * pow(x, 5 - order)));
  }

  const Tensor ids = longs({2, 0, 2});
  const auto model = [&](const Tensor& table, const Tensor& weight) {
    return cross_entropy(sort(gelu(linear(index_select(table, ids), weight))).values, longs({1, 0, 1}));
  };
  const GradcheckOptions options{.order = 4, .full_jacobian_limit = 0, .directions = 1};
  CHECK_THAT(gradcheck(model, {Random(1).distinct({3, 2}), Random(2).distinct({2, 2})}, options), Passes());
}

TEST_CASE("backward can record itself", "[autograd]") {
  const Tensor x = leaf({2});
  sum(x * x * x).backward({.create_graph = true});
  const Tensor slope = x.grad();
  zero_grad({x});
  sum(slope).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({12})));
}

TEST_CASE("NoGrad and detach stop recording", "[autograd]") {
  const Tensor x = leaf({3});
  {
    const NoGrad guard;
    CHECK_FALSE((x * 2).requires_grad());
    CHECK_FALSE(x[0].requires_grad());
    {
      const GradMode again(true);
      CHECK((x * 2).requires_grad());
    }
    CHECK_FALSE(is_grad_enabled());
  }
  CHECK(is_grad_enabled());
  CHECK(x.detach().shares_memory(x));
  CHECK(x.is_leaf());
  CHECK_FALSE((x * 2).is_leaf());
  sum(x * x.detach()).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({3})));

  CHECK_FALSE((x.requires_grad_(false) * 2).requires_grad());
  CHECK_ERROR(TypeError, "requires_grad_*int64", longs({1}).requires_grad_());
  CHECK_ERROR(Error, "requires_grad_*detach", (leaf({1}) * 2).requires_grad_(false));
}

TEST_CASE("Only leaves have a gradient, unless another tensor retains its own", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const Tensor kept = x * 2;
  const Tensor other = kept + 1;
  kept.retain_grad();
  CHECK_THAT(kept.grad(), IsEqual(doubles({0, 0})));
  sum(other * other + kept).backward();
  CHECK_THAT(kept.grad(), IsEqual(doubles({7, 11})));
  CHECK_THAT(x.grad(), IsEqual(doubles({14, 22})));
  CHECK_ERROR(Error, "grad*retain_grad", other.grad());
  CHECK_ERROR(Error, "grad*requires_grad_", doubles({1}).grad());
  CHECK_ERROR(Error, "retain_grad", doubles({1}).retain_grad());
}

TEST_CASE("backward frees the graph unless told to keep it", "[autograd]") {
  const Tensor x = leaf({0});
  const Tensor y = sum(exp(x));
  y.backward({.retain_graph = true});
  y.backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({2})));
  CHECK_ERROR(Error, "exp*retain_graph", y.backward());
  CHECK_ERROR(Error, "exp*retain_graph", grad(y, {x}));
  CHECK_THAT(x.grad(), IsEqual(doubles({2})));
  CHECK(is_grad_enabled());
}

TEST_CASE("Changing a saved tensor before backward is an error that names the op", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const Tensor factor = doubles({3, 4});
  const Tensor product = sum(x * factor);
  const Tensor shifted = sum(x + factor);
  factor[1] = 0.0;
  CHECK_ERROR(Error, "mul", product.backward());
  CHECK_NOTHROW(shifted.backward());

  const Tensor output = tanh(x);
  output.detach().zero_();
  CHECK_ERROR(Error, "tanh", sum(output).backward());

  const Tensor stale = sum(matmul(x, x));
  optim::SGD({x}).step();
  CHECK_ERROR(Error, "matmul", stale.backward());
}

TEST_CASE("A backward pass that throws changes no gradient", "[autograd]") {
  const Tensor x = leaf({1});
  const Tensor factor = doubles({2});
  const Tensor product = x * factor;
  const Tensor late = leaf({1});
  factor.zero_();
  CHECK_ERROR(Error, "mul", sum(product + late).backward());
  CHECK_FALSE(x.has_grad());
  CHECK_FALSE(late.has_grad());
}

TEST_CASE("Integer and bool results remember only that they came from a tracked tensor", "[autograd]") {
  const Tensor x = leaf({3, -1});
  const std::vector<std::function<Tensor(const Tensor&)>> routes{
      [](const Tensor& v) { return v > 0; },
      [](const Tensor& v) { return v.to(int32); },
      [](const Tensor& v) { return argmax(v); },
      [](const Tensor& v) { return exp(argsort(v)[0].to(float32)) + 1; },
      [](const Tensor& v) { return index_select(doubles({5, 6}), argsort(v)); },
      [](const Tensor& v) { return cat({longs({1}), nonzero(v).flatten()}); },
      [](const Tensor& v) { return where(isnan(v), 1.0, 2.0); },
      [](const Tensor& v) { return longs({0, 0}).add_(argsort(v)); },
      [](const Tensor& v) { return longs({0, 0}).copy_(v); }};
  for (size_t i = 0; i < routes.size(); ++i) {
    CAPTURE(i);
    const Tensor result = sum(routes[i](x));
    CHECK_FALSE(result.requires_grad());
    CHECK_NOTHROW(result.backward());
    CHECK_FALSE(x.has_grad());
    CHECK_THAT(grad(result, {x})[0], IsEqual(doubles({0, 0})));
    CHECK_ERROR(Error, "backward*requires_grad_", sum(routes[i](x.detach())).backward());
    CHECK_ERROR(Error, "backward", result.detach().backward());
  }
  const Tensor unrecorded = [&] {
    const NoGrad guard;
    return sum(argsort(x));
  }();
  CHECK_ERROR(Error, "backward", unrecorded.backward());
}

TEST_CASE("A temporary that gives up its memory passes on none of its history", "[autograd]") {
  const Tensor x = leaf({3, -1});
  Tensor tracked = x + 1;
  Tensor marked = argsort(x);
  const NoGrad guard;
  CHECK_FALSE((std::move(tracked) * 2).requires_grad());
  CHECK_ERROR(Error, "backward", (std::move(marked) * 2)[0].backward());
}

}  // namespace reel::test
