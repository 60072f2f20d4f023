#include <support/test.h>

#include <thread>

namespace reel::test {
namespace {

struct Projection : Function<Projection> {
  Tensor forward(const Tensor& x, const Tensor& weight) {
    save_for_backward({x, weight});
    return matmul(x, weight);
  }
  std::vector<Tensor> backward(const Tensor& grad) {
    return {matmul(grad, saved(1).transpose(0, 1)), matmul(saved(0).transpose(0, 1), grad)};
  }
};

}  // namespace

TEST_CASE("Autocast narrows products, widens what needs range, and leaves the rest", "[autograd]") {
  const DType narrow = GENERATE(bfloat16, float16);
  const Tensor x = counting({2, 2}, float32), half = x.to(narrow), image = counting({1, 1, 2, 2}, float32);
  const Autocast guard(narrow);
  for (const Tensor& y : {matmul(x, half), linear(x, x, x[0]), conv2d(image, image), relu(half), half + half,
                          scaled_dot_product_attention(x, x, half)}) {
    CHECK(y.dtype() == narrow);
  }
  for (const Tensor& y :
       {softmax(half, 0), log_softmax(half, 0), logsumexp(half, 0), exp(half), log(half), sum(half), cumsum(half, 0),
        layer_norm(half, x[0], x[0]), cross_entropy(half, longs({0, 1})), mse_loss(half, x), x + half, relu(x)}) {
    CHECK(y.dtype() == float32);
  }
  CHECK(matmul(x.to(float64), x.to(float64)).dtype() == float64);
  CHECK(matmul(x.to(int64), x.to(int64)).dtype() == int64);
}

TEST_CASE("Autocast nests, belongs to its thread, and outlasts an error", "[autograd]") {
  const Tensor x = counting({2, 2}, float32);
  CHECK_ERROR(TypeError, "Autocast*float64", Autocast(float64));
  const Autocast guard(bfloat16);
  {
    const Autocast off(None);
    CHECK(matmul(x, x).dtype() == float32);
  }
  CHECK_ERROR(ValueError, "matmul", matmul(x, counting({3}, float32)));
  CHECK(autocast_dtype() == bfloat16);
  bool is_on_elsewhere = true;
  std::thread([&] { is_on_elsewhere = autocast_dtype().has_value(); }).join();
  CHECK_FALSE(is_on_elsewhere);
}

TEST_CASE("Under autocast, gradients keep their parameters' dtype, wherever backward is called", "[autograd]") {
  const Tensor x = counting({2, 2}, float32).requires_grad_();
  const Tensor expected = on_device(tensor({{3.F, 7.F}, {5.F, 9.F}}));
  Tensor loss;
  {
    const Autocast guard(bfloat16);
    sum(matmul(x, x)).backward();
    loss = sum(Projection::apply(x, x));
  }
  CHECK_THAT(x.grad(), IsEqual(expected));
  CHECK_THAT(grad(loss, {x})[0], IsEqual(expected));
}

}  // namespace reel::test
