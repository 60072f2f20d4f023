// The expected layouts are NumPy's.
#include <reel/fmt.h>
#include <support/test.h>

#include <sstream>

namespace reel::test {
namespace {

// The text of `x`, printed from the test device, up to its dtype.
std::string body(const Tensor& x) {
  const std::string text = to_string(on_device(x));
  return text.substr(0, text.find(", dtype="));
}

}  // namespace

TEST_CASE("Floats print with the digits that they need, aligned at the point", "[core][print]") {
  CHECK(body(tensor({{1.F, 2.5F}, {-3.F, 40.F}})) == "tensor([[ 1. ,  2.5],\n        [-3. , 40. ]]");
  CHECK(body(tensor({0.1F, 1 / 3.F})) == "tensor([0.1       , 0.33333334]");
  CHECK(body(tensor({0.1, 1 / 3.0})) == "tensor([0.1       , 0.33333333]");
  CHECK(body(tensor({0.1}).to(float16)) == "tensor([0.1]");
  CHECK(body(tensor({0.0, -0.0})) == "tensor([ 0., -0.]");
  CHECK(body(tensor({1.5, kNaN, kInf})) == "tensor([1.5, nan, inf]");
  CHECK(body(tensor({1e-5, 1.0, kNaN, -kInf})) == "tensor([1.e-05, 1.e+00,    nan,   -inf]");
  CHECK(body(tensor({1e8F, 2e8F})) == "tensor([1.e+08, 2.e+08]");
  CHECK(body(tensor({std::complex(1.F, 2.F), std::complex(-0.5F, -1.F)})) == "tensor([ 1. +2.j, -0.5-1.j]");
}

TEST_CASE("Tensors of any rank and layout print in row-major order", "[core][print]") {
  CHECK(body(tensor(7)) == "tensor(7");
  CHECK(body(tensor({true, false})) == "tensor([ true, false]");
  CHECK(body(tensor({INT64_MIN})) == "tensor([-9223372036854775808]");
  CHECK(body(counting({3}, int8).slice(0, None, None, -1)) == "tensor([2, 1, 0]");
  CHECK(body(counting({2, 2}, uint8).transpose(0, 1)) == "tensor([[0, 2],\n        [1, 3]]");
  CHECK(body(counting({2, 2, 2}, int32)) ==
        "tensor([[[0, 1],\n"
        "         [2, 3]],\n"
        "\n"
        "        [[4, 5],\n"
        "         [6, 7]]]");
  CHECK(body(zeros({2, 0})) == "tensor([], shape=[2, 0]");
}

TEST_CASE("Long lines wrap, and large tensors show their edges", "[core][print]") {
  CHECK(body(counting({30}, int64)) ==
        "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15,\n"
        "        16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]");
  CHECK(body(counting({2000}, int64)) == "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000]");
  CHECK(body(counting({100, 11}, int64)) ==
        "tensor([[   0,    1,    2, ...,    8,    9,   10],\n"
        "        [  11,   12,   13, ...,   19,   20,   21],\n"
        "        [  22,   23,   24, ...,   30,   31,   32],\n"
        "        ...,\n"
        "        [1067, 1068, 1069, ..., 1075, 1076, 1077],\n"
        "        [1078, 1079, 1080, ..., 1086, 1087, 1088],\n"
        "        [1089, 1090, 1091, ..., 1097, 1098, 1099]], shape=[100, 11]");
}

TEST_CASE("Streams and fmt show the dtype, the device and tracking", "[core][print]") {
  const std::string device = test_device().is_cpu() ? "" : ", device=" + to_string(test_device());
  std::ostringstream stream;
  stream << leaf({1, 2});
  CHECK(stream.str() == "tensor([1., 2.], dtype=float64" + device + ", requires_grad=true)");
  const Tensor x = tensor({1, 2});
  CHECK(fmt::format("{} {} {} {}", x, x.shape(), x.dtype(), x.device()) == "tensor([1, 2], dtype=int32) [2] int32 cpu");
  CHECK(to_string(Tensor()) == "tensor(empty handle)");
}

}  // namespace reel::test
