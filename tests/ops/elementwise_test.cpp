// What the op table cannot sample: kinks, ties, overflow and the other spellings of an op.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

Tensor slope(const std::function<Tensor(const Tensor&)>& function, const std::vector<double>& at) {
  const Tensor x = leaf(at);
  return grad(sum(function(x)), {x})[0];
}

}  // namespace

#define CHECK_SLOPE(expression, at, expected) \
  CHECK_THAT(slope([](const Tensor& x) { return expression; }, std::vector<double> at), IsClose(doubles expected))

TEST_CASE("Gradients at kinks, ties and extremes are PyTorch's", "[ops]") {
  CHECK_SLOPE(relu(x), ({-1, 0, 1}), ({0, 0, 1}));
  CHECK_SLOPE(leaky_relu(x, 0.25), ({-1, 0, 1}), ({0.25, 0.25, 1}));
  CHECK_SLOPE(abs(x), ({-1, 0, 1}), ({-1, 0, 1}));
  CHECK_SLOPE(abs(x.to(complex128)), ({-1, 0}), ({-1, 0}));
  CHECK_SLOPE(maximum(x, 1), ({0, 1, 2}), ({0, 0.5, 1}));
  CHECK_SLOPE(minimum(1, x), ({0, 1, 2}), ({1, 0.5, 0}));
  CHECK_SLOPE(clamp(x, 0, 1), ({-1, 0, 1, 2}), ({0, 1, 1, 0}));
  CHECK_SLOPE(clamp(x, 0, None), ({-1, 0, 2}), ({0, 1, 1}));
  CHECK_SLOPE(clamp(x, None, 0), ({-1, 0, 2}), ({1, 1, 0}));
  CHECK_SLOPE(pow(x, 0), ({0, 2}), ({0, 0}));
  CHECK_SLOPE(pow(x, 2), ({0, -3}), ({0, -6}));
  CHECK_SLOPE(pow(x, doubles({0, 1})), ({0, 0}), ({0, 1}));
  CHECK_SLOPE(pow(0.0, x), ({0, 2}), ({0, 0}));
  CHECK_SLOPE(sqrt(x), ({0, 4}), ({kInf, 0.25}));
  CHECK_SLOPE(sigmoid(x), ({-1000, 1000}), ({0, 0}));
  CHECK_SLOPE(log_sigmoid(x), ({-1000, 0, 1000}), ({1, 0.5, 0}));
  CHECK_SLOPE(softplus(x), ({-1000, 0, 1000}), ({0, 0.5, 1}));
  CHECK_SLOPE(silu(x), ({-1000, 1000}), ({0, 1}));
  CHECK_SLOPE(gelu(x), ({-1000, 1000}), ({0, 1}));
  CHECK_SLOPE(logaddexp(x, 1), ({-kInf, 1, 1000}), ({0, 0.5, 1}));
  CHECK_SLOPE(where(x > 0, x, 0) * kInf, ({-1, 1}), ({0, kInf}));
}

TEST_CASE("A scalar operand has the gradient that a tensor would", "[ops]") {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  const Tensor x = Random().distinct({4}, float64, 0.3, 2.7);
  for (const Binary op : std::vector<Binary>{add, sub, mul, div, pow, remainder, maximum, minimum, atan2, logaddexp}) {
    const auto both_sides = [&](const Tensor& v) { return stack({op(v, 1.5), op(1.5, v), op(v, v * v)}); };
    CHECK_THAT(gradcheck(both_sides, x, {.order = 2, .full_jacobian_limit = 0}), Passes());
  }
  for (const double exponent : {-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0}) {
    CAPTURE(exponent);
    CHECK_THAT(pow(x, exponent), IsClose(pow(x, full_like(x, exponent)), {1e-15, 0}));
    CHECK_THAT(gradcheck([&](const Tensor& v) { return pow(v, exponent); }, x, {.order = 2}), Passes());
  }
}

TEST_CASE("Gradients go back through casts, promotion and moves between devices", "[ops]") {
  for (const DType from : {bfloat16, float32, float64, complex64}) {
    for (const DType to : {float16, float32, float64, complex128}) {
      CAPTURE(from, to);
      const Tensor x = doubles({1, -2}).to(from).requires_grad_();
      const Tensor factor = full({}, 3, to).requires_grad_();  // A 0-D CPU tensor may meet those of any device.
      const Tensor y = x.to(to).to(Device::cpu());
      (sum(real(y * y)) + sum(real(x * factor)).to(Device::cpu())).backward();
      CHECK_THAT(x.grad(), IsEqual(doubles({5, -1}).to(from)));
      CHECK_THAT(factor.grad(), IsEqual(full({}, -1, to)));
      CHECK(factor.grad().device() == Device::cpu());
    }
  }
}

TEST_CASE("Real operands have gradients beside complex and integer ones", "[ops]") {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  const Tensor x = Random(1).distinct({3}, float64, 0.3, 2.7);
  const auto check = [&](const Tensor& other, const std::vector<Binary>& ops) {
    for (const Binary op : ops) {
      const auto both_sides = [&](const Tensor& a, const Tensor& b) { return stack({op(a, b), op(b, a)}); };
      CHECK_THAT(gradcheck(both_sides, {x, other}, {.order = 2, .full_jacobian_limit = 0, .directions = 1}), Passes());
    }
  };
  check(Random(2).distinct({2, 1}, complex128), {add, sub, mul, div, pow});
  check(on_device(tensor({{2}, {3}}), uint8), {add, sub, mul, div, pow, remainder, maximum, atan2, logaddexp});

  const std::complex<double> z(0.5, -1.5);
  const auto with_scalar = [&](const Tensor& v) { return stack({v * z, v / z, z / v, pow(v, z), pow(z, v), z - v}); };
  CHECK_THAT(gradcheck(with_scalar, x, {.order = 2}), Passes());
}

TEST_CASE("Zeros keep their sign", "[ops]") {
  const Tensor zeros = doubles({0.0, -0.0}).expand({20, 2}).contiguous();
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor x = zeros.to(dtype);
    int position = 0;
    for (const Tensor& y : {-(-x), x * 1, x / 2, sqrt(x), floor(x), ceil(x), round(x), trunc(x), sin(x), tan(x),
                            sinh(x), tanh(x), asin(x), atan(x), erf(x), expm1(x), log1p(x), atan2(x, 1)}) {
      CAPTURE(dtype, position++);
      CHECK((bytes_of(y) == bytes_of(x)));
    }
  }
}

TEST_CASE("A 0-D divisor beyond the range of a float16 dividend has its gradient", "[ops]") {
  const Tensor scale = on_device(tensor(65536.F)).requires_grad_();
  (on_device(tensor({32768.F}), float16) / scale).backward();
  CHECK(scale.grad().item<float>() == -0x1p-17F);
}

TEST_CASE("Integers wrap, and refuse division by zero", "[ops]") {
  const Tensor ends = longs({INT64_MAX, INT64_MIN});
  CHECK_THAT(ends + ends, IsEqual(longs({-2, 0})));
  CHECK_THAT(ends * ends, IsEqual(longs({1, 0})));
  CHECK_THAT(pow(longs({3, 2}), 64), IsEqual(longs({8733086111712066817, 0})));
  CHECK_THAT(sum(longs({INT64_MAX, 1})), IsEqual(tensor(INT64_MIN)));
  CHECK_ERROR(ValueError, "floor_divide*zero", floor_divide(ends, 0));
  CHECK_ERROR(ValueError, "floor_divide*zero", floor_divide(1, longs({1, 0})));
  CHECK_ERROR(ValueError, "remainder*zero", ends % longs({0, 1}));
  CHECK_ERROR(ValueError, "pow*negative", pow(ends, -1));
  CHECK_THAT(longs({1, 0}) / 0, IsEqual(doubles({kInf, kNaN}).to(float32)));
}

TEST_CASE("Operators and methods are the functions that they stand for", "[ops]") {
  const Tensor a = longs({-7, 2, 6});
  const Tensor b = longs({3, 2, -4});
  CHECK_THAT(stack({a + b, a - b, a * b, a % b, -a, a & b, a | b, a ^ b, ~a}),
             IsEqual(stack({add(a, b), sub(a, b), mul(a, b), remainder(a, b), neg(a), bitwise_and(a, b),
                            bitwise_or(a, b), bitwise_xor(a, b), bitwise_not(a)})));
  CHECK_THAT(stack({a == b, a != b, a<b, a <= b, a> b, a >= b, !a}),
             IsEqual(stack({eq(a, b), ne(a, b), lt(a, b), le(a, b), gt(a, b), ge(a, b), logical_not(a)})));
  const Tensor x = Random().distinct({2, 2});
  CHECK_THAT(
      stack({x.abs(), x.square(), x.sqrt(), x.exp(), x.log(), x.tanh(), x.sigmoid(), x.relu(), x.pow(3), x.matmul(x)}),
      IsEqual(
          stack({abs(x), square(x), sqrt(x), exp(x), log(x), tanh(x), sigmoid(x), relu(x), pow(x, 3), matmul(x, x)})));
  CHECK_THAT(stack({x.sum(), x.mean(), x.max(), x.min(), x.argmax(), x.any(), x.all()}),
             IsEqual(stack({sum(x), mean(x), max(x), min(x), argmax(x), any(x), all(x)})));
  CHECK_THAT(stack({x.sum(1, true), x.mean(1, true), x.max(1, true), x.min(1, true), x.argmax(1, true)}),
             IsEqual(stack({sum(x, 1), mean(x, 1), max(x, 1), min(x, 1), argmax(x, 1)}).unsqueeze(2)));
}

TEST_CASE("equal compares shapes and elements", "[ops]") {
  CHECK(equal(doubles({1, 0}), doubles({1, -0.0})));
  CHECK(equal(doubles({}), doubles({})));
  CHECK_FALSE(equal(doubles({1, 1}), doubles({1})));
  CHECK_FALSE(equal(doubles({1, 1}), doubles({1, 2})));
  CHECK_FALSE(equal(doubles({kNaN}), doubles({kNaN})));
}

TEST_CASE("One temporary may be both operands, and where needs a bool condition", "[ops]") {
  Tensor x = doubles({2, 3});
  const Tensor& same = x;
  CHECK_THAT(std::move(x) * same, IsEqual(doubles({4, 9})));
  CHECK_ERROR(TypeError, "where*int64", where(longs({1}), 1, 2));
}

TEST_CASE("Large elementwise ops give each element the bits that a small one does", "[ops]") {
  manual_seed(1);
  const int64_t rows = is_simulated() ? 20 : 300;
  const Tensor x = randn({rows, 1001}, test_device());
  const Tensor bias = randn({1001}, test_device());
  const auto formula = [](const Tensor& a, const Tensor& b) { return gelu(a * b + b) / (exp(a) + 1); };
  const ThreadCount guard(3);
  const Tensor whole = formula(x, bias);
  CHECK_THAT(formula(arranged(x, Arrangement::transposed), bias), IsEqual(whole));
  for (const int64_t row : {int64_t{0}, rows / 3, rows - 1}) {
    CHECK_THAT(formula(x[row].narrow(0, 990, 11), bias.narrow(0, 990, 11)), IsEqual(whole[row].narrow(0, 990, 11)));
  }
}

}  // namespace reel::test
