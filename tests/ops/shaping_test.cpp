// Creating, viewing, joining and multiplying tensors: what they share, and what they refuse.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {

TEST_CASE("Filled tensors, in every dtype", "[ops]") {
  for (const DType dtype : kAllDTypes) {
    for (const Ints& shape : std::vector<Ints>{{}, {0, 2}, {3, 23}}) {
      CAPTURE(dtype, shape);
      const auto is_all = [&](Real value) { return IsEqual(to_tensor({shape, Values(count(shape), value)}, dtype)); };
      const Tensor x = arranged(ones(shape, dtype, test_device()), Arrangement::transposed);
      CHECK_THAT(x, is_all(1));
      CHECK_THAT(zeros(shape, dtype, test_device()), is_all(0));
      CHECK_THAT(full(shape, 7, dtype, test_device()), is_all(7));
      CHECK_THAT(zeros_like(x), is_all(0));
      CHECK_THAT(ones_like(x), is_all(1));
      CHECK_THAT(full_like(x, 7), is_all(7));
      CHECK(empty_like(x).is_contiguous());
      CHECK(empty_like(x).device() == test_device());
    }
    CHECK_THAT(eye(2, dtype, test_device()), IsEqual(tensor({{1, 0}, {0, 1}}).to(dtype)));
  }
  CHECK(zeros({1}).dtype() == float32);
  CHECK(full({1}, true).dtype() == bool_);
  CHECK(full({1}, 1).dtype() == int64);
  CHECK(full({1}, 1.0).dtype() == float32);
  CHECK(full({1}, std::complex(1.0, 1.0)).dtype() == complex64);
  CHECK_FALSE(zeros_like(leaf({1})).requires_grad());
}

TEST_CASE("arange and linspace", "[ops]") {
  const Device device = test_device();
  CHECK_THAT(arange(3, device), IsEqual(longs({0, 1, 2})));
  CHECK_THAT(arange(0, device), IsEqual(longs({})));
  CHECK_THAT(arange(1, 3, device), IsEqual(longs({1, 2})));
  CHECK_THAT(arange(1, 4, 2, device), IsEqual(longs({1, 3})));
  CHECK_THAT(linspace(0, 1, 2, device), IsEqual(tensor({0.F, 1.F})));
  CHECK_THAT(arange(5, -2, -3, {}, device), IsEqual(longs({5, 2, -1})));
  CHECK_THAT(arange(1, 2, 0.25, {}, device), IsEqual(tensor({1.F, 1.25F, 1.5F, 1.75F})));
  CHECK_THAT(arange(INT64_MAX - 2, INT64_MAX, int64, device), IsEqual(longs({INT64_MAX - 2, INT64_MAX - 1})));
  CHECK_THAT(arange(INT64_MIN, INT64_MAX, INT64_MAX, {}, device), IsEqual(longs({INT64_MIN, -1, INT64_MAX - 1})));
  for (const DType dtype : {uint8, int32, bfloat16, float32, float64}) {
    CHECK_THAT(arange(200, dtype, device), IsEqual(counting({200}, dtype)));
  }
  CHECK_ERROR(ValueError, "arange*step", arange(0, 1, 0, {}, device));
  CHECK_ERROR(ValueError, "arange", arange(kInf, device));
  CHECK_ERROR(ValueError, "arange", arange(kNaN, device));
  CHECK_ERROR(ValueError, "arange*uint8", arange(300, uint8, device));

  CHECK_THAT(linspace(1, -1, 5, float64, device), IsEqual(doubles({1, 0.5, 0, -0.5, -1})));
  CHECK_THAT(linspace(3, 4, 1, float64, device), IsEqual(doubles({3})));
  CHECK(linspace(0, 1, 50, float64, device)[-1].item<double>() == 1);
  CHECK_ERROR(ValueError, "linspace*-1", linspace(0, 1, -1, float32, device));
}

TEST_CASE("Views share memory, and reshape copies only when it must", "[ops]") {
  const Tensor x = counting({4, 6});
  for (const Tensor& view : {x.reshape({2, -1, 3}), x.flatten(), x.transpose(0, 1), x.permute({1, 0}), x.unsqueeze(-1),
                             x.squeeze(), x.expand({2, 4, 6}), x.slice(1, None, None, -2), x.narrow(0, 1, 2),
                             split(x, 3)[1], unbind(x, 1)[5], x.slice(1, None, None, 2).reshape({12})}) {
    CHECK(view.shares_memory(x));
  }
  CHECK_FALSE(x.transpose(0, 1).reshape({24}).shares_memory(x));
  CHECK_FALSE(cat({x}).shares_memory(x));
}

TEST_CASE("slice follows Python for every start, stop and step", "[ops][cpu]") {
  constexpr int64_t kSize = 4;
  const Tensor x = counting({kSize}, int64);
  const std::vector<std::optional<int64_t>> bounds{None, INT64_MIN, -5, -4, -1, 0, 1, 3, 4, INT64_MAX};
  for (const int64_t step : {INT64_MIN, -3L, -1L, 1L, 2L, INT64_MAX}) {
    const int64_t first = step > 0 ? 0 : -1;
    const int64_t last = first + kSize;
    const auto clip = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + kSize : bound, first, last); };
    for (const auto& start : bounds) {
      for (const auto& stop : bounds) {
        const int64_t end = stop ? clip(*stop) : step > 0 ? last : first;
        Ints expected;
        for (__int128_t i = start ? clip(*start) : step > 0 ? first : last; step > 0 ? i < end : i > end; i += step) {
          expected.push_back(static_cast<int64_t>(i));
        }
        CAPTURE(start.value_or(99), stop.value_or(99), step);
        CHECK(to_vector<int64_t>(x.slice(0, start, stop, step)) == expected);
      }
    }
  }
}

TEST_CASE("View ops refuse what does not fit", "[ops]") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(ValueError, "reshape*[4]", x.reshape({4}));
  CHECK_ERROR(ValueError, "reshape*[4, -1]", x.reshape({4, -1}));
  CHECK_ERROR(ValueError, "reshape*[-1, -1]", x.reshape({-1, -1}));
  CHECK_ERROR(ValueError, "reshape*[-2, -3]", x.reshape({-2, -3}));
  CHECK_ERROR(ValueError, "reshape*[0, -1]", counting({0}).reshape({0, -1}));
  CHECK_ERROR(ValueError, "flatten", x.flatten(1, 0));
  CHECK_ERROR(ValueError, "expand*[2, 3]*[2, 4]", x.expand({2, 4}));
  CHECK_ERROR(ValueError, "expand*[3]", x.expand({3}));
  CHECK_ERROR(ValueError, "expand*[-1, 2, 3]", x.expand({-1, 2, 3}));
  CHECK_ERROR(ValueError, "permute", x.permute({0, -2}));
  CHECK_ERROR(ValueError, "permute", x.permute({0}));
  CHECK_ERROR(ValueError, "slice*step", x.slice(0, 0, 1, 0));
  CHECK_ERROR(IndexError, "permute*axis 2", x.permute({0, 2}));
  CHECK_ERROR(IndexError, "transpose*axis -3", x.transpose(0, -3));
  CHECK_ERROR(IndexError, "unsqueeze*axis 3", x.unsqueeze(3));
  CHECK_ERROR(IndexError, "squeeze*axis 2", x.squeeze(2));
  CHECK_ERROR(IndexError, "narrow*size 3", x.narrow(1, 2, 2));
  CHECK_ERROR(IndexError, "narrow", x.narrow(1, 1, INT64_MAX));
  CHECK_ERROR(IndexError, "slice", x[0][0].slice(0, 0, 1));
}

TEST_CASE("Joins promote, and give each part its gradient", "[ops]") {
  const Tensor a = leaf({1, 2});
  const Tensor b = on_device(tensor({3.F})).requires_grad_();
  const Tensor joined = cat({a, longs({9}), b, a});
  CHECK_THAT(joined, IsEqual(doubles({1, 2, 9, 3, 1, 2})));
  joined.backward(counting({6}));
  CHECK_THAT(a.grad(), IsEqual(doubles({4, 6})));
  CHECK_THAT(b.grad(), IsEqual(tensor({3.F})));

  const Tensor many = counting({300, 2}).requires_grad_();
  const Tensor again = stack(unbind(many), 1);
  CHECK_THAT(again, IsEqual(many.transpose(0, 1)));
  CHECK_THAT(grad(again, {many}, {.seed = again.detach()})[0], IsEqual(many));
}

TEST_CASE("Joins and splits refuse what does not fit", "[ops]") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(ValueError, "cat", cat({}));
  CHECK_ERROR(ValueError, "stack", stack({}));
  CHECK_ERROR(ValueError, "cat*[2, 2]", cat({x, counting({2, 2})}));
  CHECK_ERROR(ValueError, "cat*[3]", cat({x, counting({3})}));
  CHECK_ERROR(ValueError, "stack*[1, 3]", stack({x, counting({1, 3})}));
  CHECK_ERROR(IndexError, "cat*axis 2", cat({x, x}, 2));
  CHECK_ERROR(IndexError, "stack*axis -4", stack({x, x}, -4));
  CHECK_ERROR(ValueError, "split*0", split(x, 0));
  CHECK_ERROR(ValueError, "split*3", split(x, {1, 1}, 1));
  CHECK_ERROR(ValueError, "split", split(x, {4, -1}, 1));
}

TEST_CASE("Products refuse what does not fit", "[ops]") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(ValueError, "matmul*[2, 3]*[2, 3]", matmul(x, x));
  CHECK_ERROR(ValueError, "matmul*[2, 3]*[1, 2]", matmul(x, counting({1, 2})));
  CHECK_ERROR(ValueError, "matmul*[]", matmul(x, counting({})));
  CHECK_ERROR(ValueError, "matmul*[2, 1, 1]*[3, 1, 1]", matmul(counting({2, 1, 1}), counting({3, 1, 1})));
  CHECK_ERROR(TypeError, "matmul*float64*float32", matmul(x, counting({3}, float32)));
  CHECK_ERROR(ValueError, "linear*[2, 3]*[3, 2]", linear(x, counting({3, 2})));
  CHECK_ERROR(ValueError, "linear*[3]", linear(x, x, counting({3})));
  CHECK_ERROR(TypeError, "linear*float32", linear(x, x, counting({2}, float32)));
}

TEST_CASE("Large products are exact on small integers, in every layout", "[ops]") {
  const int64_t rows = is_simulated() ? 40 : 150;
  const Tensor a = Random(1).integers({rows, 130}, -1, 2, float32);
  const Tensor b = Random(2).integers({130, 70}, -1, 2, float32);
  const Tensor bias = counting({70}, float32);
  const Tensor expected = sum(a.unsqueeze(2) * b, 1);
  for (const DType dtype : {int32, float16, bfloat16, float32, float64, complex64}) {
    for (const Arrangement arrangement : kArrangements) {
      CAPTURE(dtype, arrangement);
      const Tensor right = arranged(b.to(dtype), arrangement);
      CHECK_THAT(matmul(arranged(a.to(dtype), arrangement), right), IsEqual(expected.to(dtype)));
      CHECK_THAT(linear(a.to(dtype), right.transpose(0, 1), bias.to(dtype)), IsEqual((expected + bias).to(dtype)));
    }
  }
}

TEST_CASE("A product does not skip a zero that meets a NaN", "[ops]") {
  for (const DType dtype : {bfloat16, float32, float64}) {
    const Tensor left = doubles({0, 1, 0, 2}, {2, 2}).to(dtype);
    const Tensor right = doubles({kNaN, 5, 1, 1}, {2, 2}).to(dtype);
    CHECK_THAT(matmul(left, right), IsEqual(doubles({kNaN, 1, kNaN, 2}, {2, 2}).to(dtype)));
  }
}

}  // namespace reel::test
