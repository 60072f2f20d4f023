// Pooling's rules, and the sizes that the op table does not reach.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

Tensor channels_last(const Tensor& x) { return x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2}); }

}  // namespace

TEST_CASE("In max pooling NaN wins, and the first maximum or the last NaN gets the gradient", "[ops]") {
  const Tensor x = leaf({1, 7, 7, 2, kNaN, kNaN, -kInf, -kInf, -kInf, kNaN, kInf, 3}, {1, 12});
  for (const DType dtype : {float64, float32, bfloat16}) {
    const Tensor y = max_pool1d(x.to(dtype), 3);
    CHECK_THAT(y, IsEqual(doubles({7, kNaN, -kInf, kNaN}, {1, 4}).to(dtype)));
    CHECK_THAT(grad(y, {x}, {.seed = doubles({1, 2, kInf, 4}, {1, 4}).to(dtype)})[0],
               IsEqual(doubles({0, 1, 0, 0, 0, 2, kInf, 0, 0, 4, 0, 0}, {1, 12})));
  }
}

TEST_CASE("A window that meets only padding gives -inf and no gradient", "[ops]") {
  const Tensor x = leaf({5}, {1, 1});
  const Tensor y = max_pool1d(x, 2, {.padding = 1, .dilation = 2});
  CHECK_THAT(y, IsEqual(doubles({-kInf}, {1, 1})));
  CHECK_THAT(grad(y, {x})[0], IsEqual(doubles({0}, {1, 1})));
}

TEST_CASE("Pooling whole tiles is a reduction of a reshaped image", "[ops]") {
  const ThreadCount threads(test_device().is_cpu() ? GENERATE(1, 3) : 1);
  // Winners that fill a byte and that pass it, and rows of several runs.
  const auto [shape, rows, columns] = GENERATE(table<Shape, int64_t, int64_t>(
      {{{2, 24, 32, 32}, 16, 16}, {{3, 11, 34, 32}, 17, 16}, {{2, 37, 4, 600}, 2, 2}, {{1, 1, 8, 1200}, 2, 4}}));
  const Shape tiled{shape[0], shape[1], shape[2] / rows, rows, shape[3] / columns, columns};
  const Tensor values = on_device(randperm(count(shape)).reshape(shape), float32);
  for (const Tensor& laid : {values, channels_last(values)}) {
    const Tensor x = laid.detach().requires_grad_();
    const auto check = [&](const Tensor& actual, const Tensor& expected) {
      const Tensor seed = on_device(randn(expected.shape()));
      CHECK_THAT(actual, IsClose(expected));
      CHECK_THAT(grad(actual, {x}, {.seed = seed})[0],
                 IsClose(grad(expected, {x}, {.seed = seed, .retain_graph = true})[0]));
    };
    const Tensor average = mean(x.reshape(tiled), {3, 5});
    check(max_pool2d(x, {rows, columns}), max(x.reshape(tiled), {3, 5}));
    check(avg_pool2d(x, {rows, columns}), average);
    check(adaptive_avg_pool2d(x, {tiled[2], tiled[4]}), average);
  }
}

TEST_CASE("16-bit pooling sums in float32, forward and backward", "[ops]") {
  CHECK_THAT(avg_pool1d(on_device(ones({1, 600}), bfloat16), 600), IsEqual(ones({1, 1}, bfloat16)));
  const Tensor x = on_device(arange(1199).reshape({1, -1}) == 599, bfloat16).requires_grad_();
  CHECK(grad(sum(max_pool1d(x, 600, {.stride = 1})), {x})[0][0][599].item<float>() == 600);
}

TEST_CASE("Max pooling keeps a byte for each output, and not its input", "[ops]") {
  const Tensor x = on_device(randn({4, 16, 32, 32})).requires_grad_();
  trim_memory(test_device());  // A cached block may be larger than the request that it serves.
  const int64_t before = live_bytes();
  const Tensor y = max_pool2d(x + 1, 2);
  CHECK(live_bytes() - before < y.numel() * 6);
}

TEST_CASE("Pooling says what does not fit", "[ops]") {
  const Tensor x = counting({1, 2, 4, 4});
  CHECK_ERROR(ValueError, "max_pool1d*[1, 2, 4, 4]*[channels, length]", max_pool1d(x, 2));
  CHECK_ERROR(ValueError, "max_pool2d*kernel size is 0", max_pool2d(x, 0));
  CHECK_ERROR(ValueError, "max_pool2d*kernel size is missing", max_pool2d(x, {}));
  CHECK_ERROR(ValueError, "max_pool2d*spans 5*size 4", max_pool2d(x, {2, 5}));
  CHECK_ERROR(ValueError, "max_pool2d*limit", max_pool2d(x, 5000, {.padding = 2500}));
  CHECK_ERROR(ValueError, "avg_pool2d*padding 2*half", avg_pool2d(x, 3, {.padding = 2}));
  CHECK_ERROR(ValueError, "avg_pool2d*divisor_override", avg_pool2d(x, 2, {.divisor_override = 0}));
  CHECK_ERROR(ValueError, "avg_pool1d*one number", avg_pool1d(x[0], {2, 2}));
  CHECK_ERROR(ValueError, "adaptive_avg_pool2d*output size is -1", adaptive_avg_pool2d(x, -1));
  CHECK_ERROR(ValueError, "adaptive_avg_pool2d*input size is 0", adaptive_avg_pool2d(counting({1, 2, 0, 4}), 1));
}

}  // namespace reel::test
