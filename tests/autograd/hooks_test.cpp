#include <support/test.h>

#include <stdexcept>

namespace reel::test {

TEST_CASE("Hooks see the whole gradient once, in order, and may replace it", "[autograd]") {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 3;
  std::vector<Tensor> seen;
  y.register_hook([&](const Tensor& g) { seen.push_back(g); });
  y.register_hook([](const Tensor& g) { return (g * 10).to(float32); });
  x.register_hook([&](const Tensor& g) { seen.push_back(g); });
  y.retain_grad();
  sum(y * y + y).backward();
  REQUIRE(seen.size() == 2);
  CHECK_THAT(seen[0], IsEqual(doubles({7, 13})));
  CHECK_THAT(y.grad(), IsEqual(doubles({70, 130})));
  CHECK_THAT(seen[1], IsEqual(doubles({210, 390})));

  sum(x).backward();
  CHECK_THAT(seen[1], IsEqual(doubles({210, 390})));
  CHECK_THAT(x.grad(), IsEqual(doubles({211, 391})));
}

TEST_CASE("A hook that writes to its gradient changes no other", "[autograd]") {
  const Tensor a = leaf({1, 2}), b = leaf({3, 4}), seed = doubles({1, 1});
  b.register_hook([](const Tensor& g) { g.zero_(); });
  (a + b).backward(seed);
  CHECK_THAT(a.grad(), IsEqual(doubles({1, 1})));
  CHECK_THAT(b.grad(), IsEqual(doubles({0, 0})));
  CHECK_THAT(seed, IsEqual(doubles({1, 1})));
}

TEST_CASE("Hooks run in grad, on row gradients, and after freezing", "[autograd]") {
  const Tensor table = on_device(zeros({100, 1}, float64)).requires_grad_();
  table.register_hook([](const Tensor& g) { return g * 2; });
  CHECK(sum(grad(sum(table), {table})[0]).item<double>() == 200);
  table.requires_grad_(false).requires_grad_();
  sum(table[longs({4, 4})]).backward();
  CHECK(table.grad()[4].item<double>() == 4);
}

TEST_CASE("A hook can be removed, also by itself, and then holds nothing", "[autograd]") {
  const int64_t before = live_bytes();
  {
    const Tensor x = leaf({1});
    int calls = 0;
    HookHandle handle;
    handle = x.register_hook([&, x](const Tensor&) {
      handle.remove();
      calls += static_cast<int>(x.numel());
    });
    sum(x).backward();
    sum(x).backward();
    handle.remove();
    CHECK(calls == 1);
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("A hook that fails changes no gradient", "[autograd]") {
  const Tensor a = leaf({1, 2}), b = leaf({3, 4});
  HookHandle handle = a.register_hook([](const Tensor&) { throw std::logic_error("mine"); });
  CHECK_THROWS_AS(sum(a * b).backward(), std::logic_error);
  handle.remove();
  a.register_hook([](const Tensor& g) { return sum(g); });
  CHECK_ERROR(ValueError, "register_hook*shape []*[2]", sum(a * b).backward());
  CHECK_FALSE(a.has_grad());
  CHECK_FALSE(b.has_grad());
  CHECK_ERROR(Error, "register_hook*not tracked", doubles({1}).register_hook([](const Tensor&) {}));
}

}  // namespace reel::test
