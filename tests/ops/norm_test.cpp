// Normalization: every route through the kernels, accuracy, running statistics, the order in memory, and errors.
#include <support/array.h>
#include <support/test.h>

#include <cmath>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor channels_last(const Tensor& x) {
  return x.flatten(2).transpose(1, 2).contiguous().transpose(1, 2).reshape(x.shape()).detach();
}

// A layer on [batch, channels, length], and the same from plain ops. `groups` is 0 for batch and -1 for layer
// normalization, which has no length.
struct Layer {
  Shape shape;
  int64_t groups;
  bool is_channels_last = false;

  Tensor fused(const Tensors& x) const {
    if (groups < 0) return layer_norm(x[0], x[1], x[2]);
    if (groups > 0) return group_norm(x[0], groups, {x[1], x[2]});
    return batch_norm(x[0], {}, {}, {.weight = x[1], .bias = x[2], .training = true});
  }

  Tensor composed(const Tensors& x) const {
    const Tensor sets = groups == 0 ? x[0] : x[0].reshape({shape[0], std::abs(groups), -1});
    const Axes axes = groups == 0 ? Axes{0, 2} : Axes{2};
    const Tensor y = (sets - mean(sets, axes, true)) / sqrt(var(sets, axes, {0, true}) + 1e-5);
    const Shape column = groups < 0 ? Shape{-1} : Shape{-1, 1};
    return y.reshape(shape) * x[1].reshape(column) + x[2].reshape(column);
  }

  // The input, float32 parameters and a seed.
  Tensors draw(DType dtype, double centre) const {
    manual_seed(3);
    const auto arrange = [&](const Tensor& x) { return is_channels_last ? channels_last(x) : x; };
    return {arrange(on_device(randn(shape) + centre, dtype)), on_device(randn({shape[1]})),
            on_device(randn({shape[1]})), arrange(on_device(randn(shape), dtype))};
  }

  // The result and the three gradients.
  Tensors run(Tensors x, Tensor (Layer::*form)(const Tensors&) const) const {
    const Tensor seed = x.back();
    x.pop_back();
    for (Tensor& each : x) each = each.detach().requires_grad_();
    const Tensor y = (this->*form)(x);
    Tensors results = grad(y, x, {.seed = seed});
    results.insert(results.begin(), y);
    return results;
  }
};

// Many short rows and few long ones; runs and columns, narrow and wide, with ragged ends.
const std::vector<Layer>& layers() {
  static const std::vector<Layer> all{
      {{700, 37}, -1},         {{3, 9001}, -1},    {{150, 3, 70}, 0}, {{1, 2, 20001}, 0},
      {{301, 3, 23}, 0, true}, {{130, 530, 1}, 0}, {{140, 5, 7}, 0},  {{5, 12, 301}, 3},
      {{5, 12, 301}, 3, true}, {{40, 6, 1}, 2},    {{70, 15, 21}, 5},
  };
  return all;
}

}  // namespace

TEST_CASE("Norms keep their digits when the mean is large beside the spread", "[ops]") {
  for (const Layer& layer : layers()) {
    for (const auto& [dtype, centre] : {std::pair{float32, 0.5}, {float32, 1e5}, {bfloat16, 10.0}}) {
      CAPTURE(layer.shape, layer.groups, layer.is_channels_last, dtype, centre);
      Tensors x = layer.draw(dtype, centre);
      const Tensors actual = layer.run(x, &Layer::fused);
      for (Tensor& each : x) each = each.to(Device::cpu(), float64);
      const Tensors expected = layer.run(x, &Layer::composed);
      for (size_t i = 0; i < actual.size(); ++i) {
        CAPTURE(i);
        CHECK(actual[i].dtype() == (i < 2 ? dtype : float32));
        const Tolerance bounds{actual[i].dtype() == bfloat16 ? 0x1p-8 : 0, 2e-6 * max(abs(expected[i])).item<double>()};
        CHECK_THAT(actual[i].to(float64), IsClose(expected[i], bounds));
      }
    }
  }
}

TEST_CASE("Norms give the same bits on any number of threads", "[cpu]") {
  for (const Layer& layer : layers()) {
    CAPTURE(layer.shape, layer.groups, layer.is_channels_last);
    const Tensors x = layer.draw(float32, 3);
    const auto run = [&](int threads) {
      const ThreadCount count(threads);
      return layer.run(x, &Layer::fused);
    };
    const Tensors alone = run(1);
    const Tensors shared = run(3);
    for (size_t i = 0; i < alone.size(); ++i) CHECK(bytes_of(alone[i]) == bytes_of(shared[i]));
  }
}

TEST_CASE("A batch beyond the cache has the same norm and gradient in either order of memory", "[cpu]") {
  const Tensor x = randn({3, 37, 9501}, float64), seed = randn_like(x);
  const auto run = [](const Tensor& values, const Tensor& incoming) {
    const Tensor input = values.detach().requires_grad_();
    const Tensor y = batch_norm(input, {}, {}, {.training = true});
    return stack({y.detach(), grad(y, {input}, {.seed = incoming})[0]});
  };
  CHECK(max(abs(run(channels_last(x), channels_last(seed)) - run(x, seed))).item<double>() < 1e-12);
}

TEST_CASE("Channels that are innermost stay so, and are never copied", "[ops]") {
  const auto layer = [](const Tensor& x) { return batch_norm(x, {}, {}, {.training = true}); };
  for (const Shape& shape : {Shape{2, 4, 3}, Shape{2, 4, 3, 2}, Shape{1, 4, 2, 3, 2}}) {
    const Tensor x = channels_last(Random().distinct(shape));
    CHECK(layer(x).strides() == x.strides());
    CHECK(group_norm(x, 2).strides() == x.strides());
  }
  const auto transposed = [&](const Tensor& x) { return layer(x.transpose(1, 2)); };
  CHECK_THAT(gradcheck(transposed, Random().distinct({2, 3, 2}), {.order = 2}), Passes());

  const Tensor x = counting({8, 512, 4}).requires_grad_();
  const Tensor seed = ones_like(x).transpose(1, 2);
  const int64_t bytes = x.numel() * size_of(float64);
  Tensor y;
  CHECK(peak_of([&] { y = transposed(x); }) < bytes * 3 / 2);
  CHECK(peak_of([&] { y.backward(seed); }) < bytes * 3 / 2);
}

TEST_CASE("A set that is constant, huge or not finite leaves the others alone", "[ops]") {
  const Tensor x = doubles({7, 7, 7, 1e20, 1e20, 1e20, kInf, 0, 0, -1, 0, 1}, {4, 3}).to(float32);
  const double unit = 1 / std::sqrt(2.0 / 3 + 1e-5);
  const IsClose is_right(doubles({0, 0, 0, 0, 0, 0, kNaN, kNaN, kNaN, -unit, 0, unit}, {4, 3}).to(float32),
                         {.equal_nan = true});
  CHECK_THAT(layer_norm(x), is_right);
  CHECK_THAT(batch_norm(x.transpose(0, 1), {}, {}, {.training = true}).transpose(0, 1), is_right);
}

TEST_CASE("rms_norm has the right gradient in any layout, and PyTorch's default eps", "[ops]") {
  for (const Arrangement arrangement : kArrangements) {
    const Tensor x = arranged(doubles({3, 4}), arrangement).requires_grad_();
    CHECK_THAT(grad(rms_norm(x, {}, 0)[0], {x})[0], IsClose(doubles({0.181019, -0.135765}), {.absolute = 1e-6}));
  }
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    const double expected = dtype == float64 ? 1 : 1 / std::sqrt(1.125);
    CHECK_THAT(rms_norm(full({2}, 0x1p-10, dtype, test_device())), IsClose(full({2}, expected, dtype)));
  }
}

TEST_CASE("Training moves the running statistics, by a write in place", "[ops]") {
  const Tensor x = doubles({1, 10, 3, 10, 8, 16}, {3, 2}).to(float32);
  for (const DType dtype : {bfloat16, float32, float64}) {
    for (const Arrangement arrangement : {Arrangement::contiguous, Arrangement::stepped}) {
      const Tensor mean = arranged(doubles({0, 4}).to(dtype), arrangement);
      const Tensor variance = arranged(doubles({1, 4}).to(dtype), arrangement);
      const Tensor weight = ones({2}, test_device()).requires_grad_();
      const Tensor saves_mean = sum(weight * mean);
      const Tensor evaluated = sum(batch_norm(x, mean, variance, {.weight = weight, .eps = 0}));
      batch_norm(x, mean, variance, {.training = true, .momentum = 0.25});
      CHECK_THAT(mean.to(float32), IsClose(tensor({1.F, 6.F})));
      CHECK_THAT(variance.to(float32), IsClose(tensor({4.F, 6.F})));
      CHECK_ERROR(Error, "modified in place", saves_mean.backward());
      CHECK_THAT(grad(evaluated, {weight})[0], IsClose(tensor({12.F, 12.F})));
    }
  }
}

TEST_CASE("Running statistics stand still while a bad index is pending", "[cuda]") {
  const nn::BatchNorm1d layer(2);
  layer.to(test_device());
  const Tensor x = counting({3, 2}, float32);
  static_cast<void>(index_select(x, longs({3})));
  layer(x);
  CHECK_THROWS_AS(synchronize(), IndexError);
  CHECK_THAT(layer.running_mean, IsEqual(zeros({2})));
  CHECK_THAT(layer.running_var, IsEqual(ones({2})));
  CHECK(layer.num_batches_tracked.item<int>() == 0);
}

TEST_CASE("A vector of zeros has direction zero, and a finite gradient", "[ops]") {
  const Tensor x = zeros({1, 3}, test_device()).requires_grad_();
  for (const double p : {0.5, 1.0, 2.0, 4.0, kInf}) {
    const Tensor y = normalize(x, {.p = p, .eps = 0.5});
    CHECK_THAT(y, IsEqual(zeros_like(x)));
    CHECK_THAT(grad(sum(y), {x})[0], IsClose(full_like(x, 2)));
  }
  const Tensor cosine = cosine_similarity(x, ones_like(x));
  CHECK(cosine.item<double>() == 0);
  CHECK(all(isfinite(grad(sum(cosine), {x})[0])).item<bool>());
}

TEST_CASE("Norms refuse what does not fit", "[ops]") {
  const Tensor x = counting({2, 3});
  const Tensor two = counting({2});
  const Tensor three = counting({3});
  CHECK_ERROR(ValueError, "layer_norm*[2]*trailing*[2, 3]", layer_norm(x, two));
  CHECK_ERROR(ValueError, "layer_norm*bias*[2]*needs [3]", layer_norm(x, three, two));
  CHECK_ERROR(ValueError, "layer_norm*weight*[3]*needs [2, 3]", layer_norm(x, {2, 3}, three));
  CHECK_ERROR(ValueError, "layer_norm*trailing", layer_norm(x[0][0]));
  CHECK_ERROR(TypeError, "rms_norm*weight*int64", rms_norm(x, longs({1, 2, 3})));
  CHECK_ERROR(ValueError, "rms_norm*eps is -1", rms_norm(x, three, -1));
  CHECK_ERROR(ValueError, "group_norm*3 channels*2 groups", group_norm(x, 2));
  CHECK_ERROR(ValueError, "batch_norm*[3]*[batch, channels", batch_norm(three, three, three));
  CHECK_ERROR(ValueError, "batch_norm*running statistics", batch_norm(x, {}, {}));
  CHECK_ERROR(ValueError, "batch_norm*both", batch_norm(x, three, {}));
  CHECK_ERROR(ValueError, "batch_norm*tracked", batch_norm(x, leaf({1, 2, 3}), three));
  CHECK_ERROR(ValueError, "batch_norm*one value per channel", batch_norm(counting({1, 3}), {}, {}, {.training = true}));
  CHECK_ERROR(ValueError, "batch_norm*share memory", batch_norm(x, three, three, {.training = true}));
  CHECK_ERROR(ValueError, "batch_norm*expanded", batch_norm(x, three, two[0].expand({3}), {.training = true}));
  CHECK_ERROR(ValueError, "batch_norm*num_batches_tracked",
              batch_norm(x, three, three.clone(), {.training = true, .momentum = None}));
  CHECK_ERROR(ValueError, "normalize*p is 0", normalize(x, {.p = 0}));
  CHECK_ERROR(ValueError, "cosine_similarity*[2, 3]*[2]", cosine_similarity(x, two));
  CHECK_THAT(three, IsEqual(counting({3})));
}

}  // namespace reel::test
