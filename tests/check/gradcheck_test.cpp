#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

// Has the value of `value` and the gradients of `surrogate`.
Tensor planted(const Tensor& value, const Tensor& surrogate) {
  return value.detach() + (surrogate - surrogate.detach());
}

// The check failed, and its text holds the pieces of `pattern` in order.
void check_fails(const CheckResult& result, std::string_view pattern) {
  CHECK_THAT(result, !Passes());
  CHECK_ERROR(Error, pattern, throw Error(result.failure));
}

}  // namespace

TEST_CASE("gradcheck passes right gradients, however the function takes its inputs", "[check]") {
  const Tensor a = Random(1).distinct({2, 3});
  const Tensor b = Random(2).distinct({3});
  const Tensor ids = longs({2, 0, 2, 1}, {2, 2});
  CHECK_THAT(gradcheck([&](const Tensor& x) { return index_sample(x, ids); }, a), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x, const Tensor& y) { return sin(x * y); }, {a, b}, {.order = 3}), Passes());
  CHECK_THAT(gradcheck([](const std::vector<Tensor>& x) { return index_sample(x[1], x[0]); }, {ids, a}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x, const Tensor& y) { return x * exp(y); }, {a, a}, {.order = 2}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x, const Tensor&) { return x; }, {a, b}, {.order = 2}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x) { return argsort(x); }, a, {.order = 2}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x) { return grad(sum(sin(x)), {x}, {.create_graph = true})[0]; }, a), Passes());

  const NoGrad guard;
  CHECK_THAT(gradcheck([](const Tensor& x) { return tanh(x); }, a), Passes());
}

TEST_CASE("gradcheck copes with huge values, sharp bends and nearby kinks", "[check]") {
  CHECK_THAT(gradcheck([](const Tensor& x) { return x * x; }, doubles({1e12, -3e7, 1})), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x) { return log(x); }, doubles({1e-4, 2})), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x) { return relu(x); }, doubles({3e-7, -1})), Passes());
  CHECK_THAT(gradcheck([](const Tensor& x) { return relu(x); }, doubles({0})), Passes());
  check_fails(gradcheck([](const Tensor& x) { return planted(relu(x), 1.5 * x); }, doubles({0})), "1.5 on the tape");
  check_fails(gradcheck([](const Tensor& x) { return planted(relu(x), 0.9 * x); }, doubles({3e-7})), "0.9 on the tape");
  check_fails(gradcheck([](const Tensor& x) { return x * x.detach(); }, doubles({1e20})), "1e+20*2e+20");
}

TEST_CASE("gradcheck catches a planted wrong gradient, and shows the input, the element and both values", "[check]") {
  const Tensor x = doubles({0, 0, 0, 0, 0, 1.5}, {2, 3});
  check_fails(gradcheck([](const Tensor& v) { return v * v.detach(); }, x),
              "order 1*element [1, 2] of the output*element [1, 2] of input 0*1.5 on the tape*3 by finite differences*"
              "input 0 is tensor([[0. , 0. , 0. ]");
  check_fails(gradcheck([](const Tensor& v) { return v.detach(); }, x), "is 0 on the tape and 1 by");
  check_fails(gradcheck([](const Tensor& v) { return planted(v, v * 1.001); }, x), "1.001 on the tape");
  for (const double at : {0.3, 1.1, 4.7}) {
    const auto rounded = [](const Tensor& v) { return v.to(float32).detach().to(float64); };
    check_fails(gradcheck(rounded, doubles({at})), "is 0 on the tape");
  }
  check_fails(gradcheck([](const Tensor&, const Tensor& a, const Tensor& b) { return a * b.detach(); },
                        {longs({1}), doubles({2}), doubles({3})}),
              "of input 2 is 0 on the tape and 2 by");
}

TEST_CASE("gradcheck sees a wrong permutation, which the gradient of a sum would hide", "[check]") {
  for (const int64_t size : {4, 3000}) {
    const auto swapped = [](const Tensor& x) { return planted(x, x.slice(0, None, None, -1)); };
    check_fails(gradcheck(swapped, Random().distinct({size})), "on the tape");
  }
}

TEST_CASE("gradcheck tells kinks from faults where there are thousands of them", "[check][cpu]") {
  manual_seed(1);
  const Tensor rows = randn({2, 8732}, float64);
  const Tensor weight = randn({64, 32}) / 8;
  for (const double factor : {1.0, 1.05}) {
    const auto sorted = [&](const Tensor& x) { return sort(planted(x, x * factor)).values; };
    const auto layer = [&](const Tensor& x) { return relu(matmul(planted(x, x * factor), weight)); };
    CHECK(gradcheck(sorted, rows).passed() == (factor == 1));
    for (int trial = 0; trial < 5; ++trial) CHECK(gradcheck(layer, randn({32, 64})).passed() == (factor == 1));
  }
}

TEST_CASE("gradcheck finds one wrong element in a large input", "[check]") {
  const Tensor x = Random().distinct({40, 50});
  const Tensor scale = ones({40, 50}, float64, test_device());
  scale[31][7] = 1.01;
  int calls = 0;
  const auto counted = [&](const Tensor& v) {
    ++calls;
    return sin(v);
  };
  CHECK_THAT(gradcheck(counted, x), Passes());
  CHECK(calls < 20);
  check_fails(gradcheck([&](const Tensor& v) { return planted(2 * v, 2 * v * scale); }, x),
              "[31, 7] of the output*[31, 7] of input 0*2.02 on the tape*2 by");
}

TEST_CASE("gradcheck catches a wrong second derivative behind a right first one", "[check]") {
  // The tangent line at x: its slope is right, and it does not bend.
  const auto tangent = [](const Tensor& x) { return planted(x * x, 2 * x.detach() * x); };
  for (const Ints& shape : {Ints{3}, Ints{500}}) {
    const Tensor x = Random().distinct(shape);
    CHECK_THAT(gradcheck(tangent, x), Passes());
    check_fails(gradcheck(tangent, x, {.order = 2}), "order 2*of the gradient of input 0*is 0 on the tape");
  }
}

TEST_CASE("gradcheck never passes a NaN or an infinity", "[check]") {
  // The branch not taken has an infinite slope, and zero times that is NaN.
  const auto masked = [](const Tensor& x) { return where(x > 5, sqrt(x - x.detach()), x); };
  for (const Ints& shape : {Ints{3}, Ints{500}}) {
    check_fails(gradcheck(masked, Random().distinct(shape)), "nan on the tape");
  }
  check_fails(gradcheck([](const Tensor& x) { return log(x); }, doubles({1, -1})), "element [1] of the output*nan");
  check_fails(gradcheck([](const Tensor& x) { return x * 2; }, doubles({kNaN})), "nan");
  check_fails(gradcheck([](const Tensor& x) { return x * kInf; }, doubles({1})), "inf");
  check_fails(gradcheck(masked, doubles({1}), {.relative = kInf, .absolute = kInf}), "nan on the tape and 1 by");
}

TEST_CASE("gradcheck holds complex gradients to PyTorch's convention", "[check]") {
  const Tensor z = Random().distinct({3}, complex128);
  CHECK_THAT(gradcheck([](const Tensor& v) { return v * conj(v) * exp(v); }, z, {.order = 2}), Passes());
  CHECK_THAT(gradcheck([](const Tensor& v) { return abs(v); }, z.to(complex64), {.order = 2}), Passes());
  CHECK_THAT(gradcheck([&](const Tensor& x) { return x * z; }, doubles({1, 2, 3})), Passes());
  check_fails(gradcheck([](const Tensor& v) { return planted(v, conj(v)); }, z),
              "imaginary part of element [0] of the output*imaginary part of element [0] of input 0*is -1 on the tape");
}

TEST_CASE("gradcheck checks narrow dtypes against float64", "[check]") {
  for (const DType dtype : {float16, bfloat16, float32}) {
    CAPTURE(dtype);
    const Tensor x = Random().distinct({2, 4}, dtype);
    CHECK_THAT(gradcheck([](const Tensor& v) { return softmax(v, 1); }, x, {.order = 2}), Passes());
    check_fails(gradcheck([](const Tensor& v) { return planted(v, v * 1.001); }, x), "1.001 on the tape");
    const auto wrong_when_narrow = [](const Tensor& v) { return planted(v, v * (v.dtype() == float64 ? 1 : 1.25)); };
    check_fails(gradcheck(wrong_when_narrow, x), std::string("[0, 0]*1.25 in ") + name_of(dtype) + " and 1 in float64");
  }
}

TEST_CASE("gradcheck takes functions that capture float32 tensors", "[check]") {
  const Tensor x = Random(1).distinct({6, 5}, float32);
  const Tensor weight = Random(2).distinct({5, 20}, float32);
  CHECK_THAT(gradcheck([&](const Tensor& v) { return v.unsqueeze(2) * weight; }, x), Passes());
  CHECK_THAT(gradcheck([&](const Tensor& v) { return relu(matmul(v, weight)); }, x), Passes());
  CHECK_THAT(gradcheck([&](const Tensor& v) { return tanh(matmul(v, weight)); }, x, {.order = 2}), Passes());
  CHECK_THAT(gradcheck([&](const Tensor& v) { return sin(v * weight); }, tensor(0.5F, test_device())), Passes());
  check_fails(gradcheck([&](const Tensor& v) { return matmul(planted(v, v * 1.1), weight); }, x), "on the tape");

  const Tensor narrow = weight.to(bfloat16);
  check_fails(gradcheck([&](const Tensor& v) { return matmul(v, narrow); }, x.to(bfloat16)), "16 bits*as inputs");
}

TEST_CASE("gradcheck disturbs no input, gradient or random stream", "[check]") {
  const Tensor x = Random().distinct({300}).requires_grad_();
  const Tensor captured = leaf({2});
  const Tensor untracked = doubles({3});
  sum(x * 4).backward();
  manual_seed(5);
  const Tensor expected = randn({4}, test_device());

  manual_seed(5);
  const auto function = [&](const Tensor& a, const Tensor& b) { return sin(a) * b * captured; };
  CHECK_THAT(gradcheck(function, {x, untracked}, {.order = 2}), Passes());
  CHECK_THAT(randn({4}, test_device()), IsEqual(expected));
  CHECK_THAT(x, IsEqual(Random().distinct({300})));
  CHECK_THAT(x.grad(), IsEqual(full_like(x, 4)));
  CHECK_FALSE(captured.has_grad());
  CHECK_FALSE(untracked.requires_grad());
}

TEST_CASE("gradcheck refuses what it cannot check", "[check]") {
  const auto same = [](const Tensor& x) { return x; };
  check_fails(gradcheck(same, longs({1, 2})), "nothing to check");
  check_fails(gradcheck([](const Tensor&) { return Tensor(); }, doubles({1})), "empty handle");
  check_fails(gradcheck([](const Tensor& x) { return nonzero(x); }, doubles({0, 1})), "shape changes");
  check_fails(gradcheck([](const Tensor& x) { return x * rand_like(x); }, doubles({1, 2})), "two runs*manual_seed");
  CHECK_ERROR(ValueError, "gradcheck*order 0", gradcheck(same, doubles({1}), {.order = 0}));
  CHECK_ERROR(ValueError, "gradcheck*step", gradcheck(same, doubles({1}), {.step = 0}));
  CHECK_ERROR(ValueError, "gradcheck*directions", gradcheck(same, doubles({1}), {.directions = 0}));
}

TEST_CASE("IsClose compares shapes, dtypes and every element", "[check]") {
  const Tensor x = doubles({1, 2, 3, 4}, {2, 2});
  CHECK_THAT(x + 1e-9, IsClose(x));
  CHECK_THAT(arranged(x, Arrangement::transposed), IsClose(x.to(Device::cpu())));
  CHECK_THAT(x * 1.01, IsClose(x, {.relative = 0.02}));
  CHECK_THAT(x + 0.01, IsClose(x, {.absolute = 0.02}));
  check_fails(check_close(doubles({1, 2.25, 3.5, 4}, {2, 2}), x), "2 of 4*at [1, 0], is 3.5 where 3 was expected");
  check_fails(check_close(x.reshape({4}), x), "shape is [4] where [2, 2]");
  check_fails(check_close(x.to(float32), x), "dtype is float32 where float64");
  check_fails(check_close({}, x), "empty handle");
  check_fails(check_close(longs({INT64_MAX}), longs({INT64_MAX - 1})), "9223372036854775807");
  check_fails(check_close(tensor(std::complex(1.0, 2.0)), tensor(std::complex(1.0, -2.0))), "1+2j where 1-2j");
}

TEST_CASE("IsClose lets a NaN pass only when asked, and an infinity only beside itself", "[check]") {
  CHECK_THAT(doubles({kNaN}), !IsClose(doubles({kNaN})));
  CHECK_THAT(doubles({kNaN}), !IsClose(doubles({1}), {.absolute = kInf, .equal_nan = true}));
  CHECK_THAT(doubles({1}), !IsClose(doubles({kNaN}), {.equal_nan = true}));
  CHECK_THAT(doubles({kNaN, kInf}), IsClose(doubles({kNaN, kInf}), {.equal_nan = true}));
  CHECK_THAT(doubles({1e308}), !IsClose(doubles({kInf})));
  CHECK_THAT(doubles({-kInf}), !IsClose(doubles({kInf})));
}

TEST_CASE("Catch2 prints tensors, and what a matcher found", "[check]") {
  CHECK(Catch::Detail::stringify(tensor({1, 2})) == "tensor([1, 2], dtype=int32)");
  CHECK(Catch::Detail::stringify(Shape{2, 3}) == "[2, 3]");
  CHECK(Catch::Detail::stringify(CheckResult{"the reason"}) == "the reason");
  const IsClose matcher(tensor({1, 2}));
  CHECK_FALSE(matcher.match(tensor({1, 5})));
  CHECK(matcher.describe().find("at [1], is 5 where 2 was expected") != std::string::npos);
}

}  // namespace reel::test
