// The handle, devices, and the spellings that C++ must not get silently wrong.
#include <support/test.h>

// A requirement that fails is only false, and not an error, inside a template.
#define COMPILES(...) ([]<class T = Tensor>() { return requires(T x) { __VA_ARGS__; }; }())

namespace beside_std {

using namespace reel;
using namespace std;

TEST_CASE("empty makes a tensor beside the names of std", "[core]") {
  const int64_t rows = 2;
  CHECK(empty({2, 3}).shape() == Shape{2, 3});
  CHECK(empty({rows, rows}).shape() == Shape{2, 2});
  CHECK(empty({rows, 3}).shape() == Shape{2, 3});
  CHECK(empty({}).shape() == Shape{});
}

}  // namespace beside_std

namespace reel::test {

TEST_CASE("Spellings that would mislead do not compile", "[core]") {
  STATIC_REQUIRE(COMPILES(argsort(x, 1, true)));
  STATIC_REQUIRE(COMPILES(sum(x, {0, 1})));
  STATIC_REQUIRE(COMPILES(x[size_t{1}]));
  STATIC_REQUIRE(COMPILES(x[true]));
  STATIC_REQUIRE(!COMPILES(argsort(x, true)));
  STATIC_REQUIRE(!COMPILES(sort(x, false)));
  STATIC_REQUIRE(!COMPILES(argsort(x, {})));
  STATIC_REQUIRE(!COMPILES(sum(x, {})));
  STATIC_REQUIRE(!COMPILES(sum(x, true)));
  STATIC_REQUIRE(!COMPILES(sum(x, {true})));
  STATIC_REQUIRE(!COMPILES(x.max({})));
  STATIC_REQUIRE(!COMPILES(softmax(x, 1.5)));
  STATIC_REQUIRE(!COMPILES(x[1.5]));
  STATIC_REQUIRE(!COMPILES(x.index({{0, 2}})));
  STATIC_REQUIRE(!COMPILES(x[{0, 2}]));
  STATIC_REQUIRE(!COMPILES(x[x].add_(1).mul_(2)));
  STATIC_REQUIRE(!COMPILES(static_cast<bool>(x == x)));
  STATIC_REQUIRE(!COMPILES(x = 1.0));
}

TEST_CASE("Assigning to a temporary writes through a view, and refuses a copy", "[core]") {
  const Tensor x = counting({3, 2});
  x[0] = doubles({7, 8});
  x[1] = x[0];
  x[2][1] = -1.0;
  x[1] += 1.0;
  CHECK_THAT(x, IsEqual(doubles({7, 8, 8, 9, 4, -1}, {3, 2})));
  CHECK_ERROR(Error, "temporary", index_select(x, longs({0})) = 0.0);
  CHECK_ERROR(Error, "temporary", x.transpose(0, 1).reshape({6}) = doubles({0}));

  Tensor named = x[0];
  named = x[2];
  CHECK_THAT(x[0], IsEqual(doubles({7, 8})));
}

TEST_CASE("Copying a handle shares the tensor, and clone does not", "[core]") {
  const Tensor x = counting({2, 3});
  const std::vector<Tensor> handles{x, x.clone()};
  x.fill_(1);
  CHECK_THAT(handles[0], IsEqual(ones({2, 3}, float64)));
  CHECK_THAT(handles[1], IsEqual(counting({2, 3})));
  CHECK(x.contiguous().is_same(x));
  CHECK(x.to(test_device()).is_same(x));
  CHECK(x.transpose(0, 1).contiguous().strides() == Strides{2, 1});
  CHECK(x.size(-1) == 3);
  CHECK_ERROR(IndexError, "size*axis 2*[2, 3]", x.size(2));
}

TEST_CASE("A shape counts axes from the end, and outlives a temporary tensor", "[core]") {
  const Tensor x = counting({4, 3, 5});
  CHECK(x.shape()[-1] == 5);
  CHECK(x.strides()[-3] == 15);
  Shape changed = x.shape();
  changed[-1] = 7;
  CHECK(changed == Shape{4, 3, 7});

  std::vector<int64_t> seen;
  for (const int64_t size : x[0].shape()) seen.push_back(zeros({size, 9}).size(0));
  for (const int64_t stride : x[0].strides()) seen.push_back(zeros({stride, 9, 9}).size(0));
  CHECK(seen == std::vector<int64_t>{3, 5, 5, 1});
}

TEST_CASE("An empty handle throws when it is used", "[core]") {
  const Tensor none;
  CHECK_FALSE(none.defined());
  const std::vector<std::function<void()>> uses{[&] { none.shape(); },
                                                [&] { none.item<float>(); },
                                                [&] { none[0]; },
                                                [&] { none.to(float32); },
                                                [&] { none.to(Device()); },
                                                [&] { none.detach(); },
                                                [&] { none.fill_(0); },
                                                [&] { none.copy_(tensor(1)); },
                                                [&] { tensor(1).copy_(none); },
                                                [&] { none += 1; },
                                                [&] { none.backward(); },
                                                [&] { none.grad(); },
                                                [&] { none.has_grad(); },
                                                [&] { none.requires_grad_(); },
                                                [&] { none.retain_grad(); },
                                                [&] { to_vector<int>(none); },
                                                [&] { zeros_like(none); },
                                                [&] { zero_grad({none}); },
                                                [&] { grad(leaf({1}), {none}); },
                                                [&] { optim::SGD({none}); },
                                                [&] { equal(none, none); }};
  for (size_t i = 0; i < uses.size(); ++i) {
    CAPTURE(i);
    CHECK_ERROR(ValueError, "empty handle", uses[i]());
  }
}

TEST_CASE("Values go to and from the host", "[core]") {
  CHECK(tensor({{1.F, 2.F}, {3.F, 4.F}}).dtype() == float32);
  CHECK(tensor({{{1.0}, {2.0}}}).shape() == Shape{1, 2, 1});
  CHECK(tensor(true).shape() == Shape{});
  CHECK(tensor({5}).shape() == Shape{1});
  CHECK(tensor({int64_t{1}}).dtype() == int64);
  CHECK_ERROR(ValueError, "tensor", tensor({{1, 2}, {3}}));

  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const Tensor x = from_vector(values, std::vector<int64_t>{2, -1}, test_device());
  values[0] = 0;
  CHECK(to_vector<int>(x.transpose(0, 1)) == std::vector{1, 4, 2, 5, 3, 6});
  CHECK(to_vector<bool>(on_device(from_vector(std::vector{true, false}))) == std::vector{true, false});
  CHECK(x[1].narrow(0, 2, 1).item<double>() == 6);
  CHECK_ERROR(ValueError, "[4]", from_vector(values, {4}, test_device()));
  CHECK_ERROR(ValueError, "item*[2, 3]", x.item<float>());
  CHECK_ERROR(ValueError, "item*[0]", doubles({}).item<float>());
}

TEST_CASE("item refuses a value that its type cannot hold", "[core]") {
  CHECK(longs({-128}).item<int8_t>() == -128);
  CHECK(doubles({-2.75}).item<int>() == -2);
  CHECK(doubles({0.5}).item<bool>());
  CHECK(doubles({3}).to(complex64).item<float>() == 3);
  CHECK_ERROR(ValueError, "item*4294967296*int32", longs({int64_t{1} << 32}).item<int>());
  CHECK_ERROR(ValueError, "item*nan*int64", doubles({kNaN}).item<int64_t>());
  CHECK_ERROR(TypeError, "item*complex*float32", on_device(tensor(std::complex<float>(1, 2))).item<float>());
}

TEST_CASE("Devices are named by text", "[core]") {
  CHECK(Device::parse("cpu") == Device::cpu());
  CHECK(Device::parse("cuda") == Device::cuda(0));
  CHECK(to_string(Device::parse("cuda:3")) == "cuda:3");
  CHECK(Device::parse("auto").is_cuda() == cuda_available());
  for (const char* text : {"", "gpu", "cuda:", "cuda:1x", "cuda:-1", "cuda:99999999999"}) {
    CHECK_ERROR(ValueError, "Device", Device::parse(text));
  }
  CHECK_ERROR(ValueError, "set_num_threads*0", set_num_threads(0));
}

TEST_CASE("Asking for a GPU that is not there gives a clear error", "[core]") {
  const Device missing = Device::cuda(cuda_device_count());
  const char* const pattern = cuda_available() ? "there is no GPU" : "CUDA is not available*Device::cpu()";
  CHECK_ERROR(Error, pattern, zeros({1}, missing));
  CHECK_ERROR(Error, pattern, zeros({0}, missing));
  CHECK_ERROR(Error, pattern, tensor(1).to(missing));
}

TEST_CASE("Errors are runtime errors, of their own kinds", "[core]") {
  STATIC_REQUIRE(std::derived_from<Error, std::runtime_error>);
  STATIC_REQUIRE(std::derived_from<TypeError, Error>);
  CHECK_ERROR(IndexError, "too many indices", counting({})[0]);
  CHECK_ERROR(ValueError, "too many indices", counting({})[0]);
}

}  // namespace reel::test
