// jacobian, hessian and jvp, against derivatives worked out on paper.
#include <support/test.h>

namespace reel::test {

using Tensors = std::vector<Tensor>;

TEST_CASE("jacobian has the result's axes, then the input's", "[autograd]") {
  const Tensor matrix = counting({2, 3}), x = leaf({1, 2, 3});
  const auto function = [&](const Tensor& t) { return matmul(matrix, t * t); };
  const NoGrad guard;
  const Tensor slopes = jacobian(function, x);
  CHECK_THAT(slopes, IsEqual(doubles({0, 4, 12, 6, 16, 30}, {2, 3})));
  CHECK_FALSE(slopes.requires_grad());
  CHECK_FALSE(x.has_grad());
  CHECK(jacobian([](const Tensor& t) { return sum(t); }, matrix).shape() == Shape{2, 3});
  CHECK(jacobian([](const Tensor& t) { return t.slice(0, 0, 0); }, matrix).shape() == Shape{0, 3, 2, 3});
  CHECK_THAT(jacobian([&](const Tensor&) { return matrix[0]; }, doubles({1})), IsEqual(doubles({0, 0, 0}, {3, 1})));
}

TEST_CASE("A tensor that the function also captures counts as a constant there", "[autograd]") {
  const Tensor x = leaf({3});
  CHECK_THAT(jacobian([&](const Tensor& t) { return t * x; }, x, true), IsEqual(doubles({3}, {1, 1})));
  const Tensors blocks = jacobian([](const Tensors& t) { return t[0] * square(t[1]); }, {x, x});
  CHECK_THAT(blocks[0], IsEqual(doubles({9}, {1, 1})));
  CHECK_THAT(blocks[1], IsEqual(doubles({18}, {1, 1})));
}

TEST_CASE("hessian of Rosenbrock's function, of a line, and by blocks", "[autograd]") {
  const auto valley = [](const Tensor& t) { return square(1 - t[0]) + 100 * square(t[1] - square(t[0])); };
  CHECK_THAT(hessian(valley, doubles({1, 1})), IsEqual(doubles({802, -400, -400, 200}, {2, 2})));
  CHECK_THAT(hessian([](const Tensor& t) { return sum(t); }, doubles({1, 1})), IsEqual(doubles({0, 0, 0, 0}, {2, 2})));
  const auto blocks =
      hessian([](const Tensors& t) { return sum(square(t[0]) * t[1]); }, {doubles({1, 2}), doubles({5})});
  CHECK_THAT(blocks[0][0], IsEqual(doubles({10, 0, 0, 10}, {2, 2})));
  CHECK_THAT(blocks[0][1], IsEqual(doubles({2, 4}, {2, 1})));
  CHECK_THAT(blocks[1][1], IsEqual(doubles({0}, {1, 1})));
}

TEST_CASE("jvp gives the value and the forward derivative", "[autograd]") {
  const Tensor x = doubles({1, 2, 3}), v = doubles({1, 0, -1});
  const auto [value, tangent] = jvp([](const Tensor& t) { return cumsum(t * t, 0)[longs({2, 0})]; }, x, v);
  CHECK_THAT(value, IsEqual(doubles({14, 1})));
  CHECK_THAT(tangent, IsEqual(doubles({-4, 2})));
  CHECK_FALSE(value.requires_grad());
  CHECK_THAT(jvp([](const Tensors& t) { return t[0] * t[1]; }, {x, x, x}, {v, x, x}).tangent,
             IsEqual(doubles({2, 4, 6})));

  const Tensor z = on_device(tensor({std::complex(1.0, 2.0)})), w = on_device(tensor({std::complex(0.0, 1.0)}));
  CHECK_THAT(jvp([](const Tensor& t) { return t * t; }, z, w).tangent, IsEqual(2 * z * w));
}

TEST_CASE("With create_graph, whole derivatives can be differentiated", "[autograd]") {
  const auto function = [](const Tensor& t) { return softmax(t * t, 0); };
  const Tensor x = doubles({0.5, -1, 0.25});
  CHECK_THAT(gradcheck([&](const Tensor& t) { return jacobian(function, t, true); }, x), Passes());
  const auto first = [&](const Tensor& t) { return function(t)[0]; };
  CHECK_THAT(gradcheck([&](const Tensor& t) { return hessian(first, t, true); }, x), Passes());
  CHECK_THAT(gradcheck([&](const Tensor& t, const Tensor& v) { return jvp(function, t, v, true).tangent; }, {x, x}),
             Passes());
}

TEST_CASE("Whole derivatives refuse what has none", "[autograd]") {
  const auto same = [](const Tensor& t) { return t; };
  CHECK_ERROR(TypeError, "jacobian*input 0 is int64", jacobian(same, longs({1})));
  CHECK_ERROR(TypeError, "jacobian*complex", jacobian(same, doubles({1}).to(complex128)));
  CHECK_ERROR(ValueError, "hessian*shape [2]", hessian(same, doubles({1, 2})));
  CHECK_ERROR(ValueError, "jvp*shape [1]*[2]", jvp(same, doubles({1, 2}), doubles({1})));
}

}  // namespace reel::test
