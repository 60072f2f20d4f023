// Norms, dropout, activations and losses, each forward and backward.
#include "harness.h"
using namespace yardstick;

#ifdef TORCH_VERSION
namespace layers {
using at::binary_cross_entropy_with_logits, at::dropout, at::huber_loss, at::mse_loss;

static Tensor first_gradient(const Tensor& y, const std::vector<Tensor>& inputs, const Tensor& seed) {
  return torch::autograd::grad({y}, inputs, {seed}, false, false, /*allow_unused=*/true)[0];
}
static Tensor rms_norm(const Tensor& x, const Tensor& weight) { return at::rms_norm(x, {x.size(-1)}, weight); }
static Tensor gelu_tanh(const Tensor& x) { return at::gelu(x, "tanh"); }
static Tensor training_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                                  const Tensor& variance) {
  return at::batch_norm(x, weight, bias, mean, variance, true, 0.1, 1e-5, true);
}
static Tensor affine_group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias) {
  return at::group_norm(x, groups, weight, bias);
}
static Tensor smoothed_cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weight) {
  return at::cross_entropy_loss(logits, labels, weight, at::Reduction::Mean, -100, 0.1);
}
}  // namespace layers
#else
namespace layers {
using reel::binary_cross_entropy_with_logits, reel::dropout, reel::gelu_tanh, reel::huber_loss, reel::mse_loss;
using reel::rms_norm;

static Tensor first_gradient(const Tensor& y, const std::vector<Tensor>& inputs, const Tensor& seed) {
  return reel::grad(y, inputs, {.seed = seed})[0];
}
static Tensor training_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                                  const Tensor& variance) {
  return reel::batch_norm(x, mean, variance, {.weight = weight, .bias = bias, .training = true});
}
static Tensor affine_group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias) {
  return reel::group_norm(x, groups, {.weight = weight, .bias = bias});
}
static Tensor smoothed_cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weight) {
  return reel::cross_entropy(logits, labels, {.weight = weight, .label_smoothing = 0.1});
}
}  // namespace layers
#endif

namespace layers {

enum class Memory { row_major, channels_last };

// Runs `layer(x, weight, bias)`, with the channels on axis 1, and takes all three gradients.
template <class Layer>
Step normalizing(Inputs& in, const Dims& shape, Layer layer, Memory memory = Memory::row_major) {
  const bool is_last = memory == Memory::channels_last;
  const Dims stored = is_last ? Dims{shape[0], shape[2], shape[3], shape[1]} : shape;
  const auto view = [=](const Tensor& any) { return is_last ? any.permute({0, 3, 1, 2}) : any; };
  Tensor x = in.parameter(stored, 1), seed = view(in.normal(stored));
  Tensor weight = in.parameter({shape[1]}, 1), bias = in.parameter({shape[1]}, 1);
  return [=] {
    const Tensor input = view(x);
    return first_gradient(layer(input, weight, bias), {x, weight, bias}, seed);
  };
}

constexpr auto kLayerNorm = [](auto& x, auto& weight, auto& bias) { return reel::layer_norm(x, weight, bias); };

static Step batch_normalizing(Inputs& in, const Dims& shape, Memory memory = Memory::row_major) {
  Tensor mean = in.normal({shape[1]}), variance = reel::exp(in.normal({shape[1]}));
  return normalizing(
      in, shape,
      [=](auto& x, auto& weight, auto& bias) { return training_batch_norm(x, weight, bias, mean, variance); }, memory);
}

// Runs `loss(x, target)` against targets between 0 and 1.
template <class Loss>
Step comparing(Inputs& in, const Dims& shape, Loss loss) {
  Tensor x = in.parameter(shape, 1), target = reel::sigmoid(in.normal(shape)), seed = in.normal({});
  return [=]() mutable { return gradient(x, loss(x, target), seed); };
}

}  // namespace layers

WORKLOAD(layer_norm_small) { return layers::normalizing(in, {in.about(32), in.about(64)}, layers::kLayerNorm); }
WORKLOAD(layer_norm_wide) { return layers::normalizing(in, {in.large(1024), in.about(768)}, layers::kLayerNorm); }
WORKLOAD(layer_norm_narrow) { return layers::normalizing(in, {in.large(2048), in.about(96)}, layers::kLayerNorm); }

WORKLOAD(rms_norm) {
  return layers::normalizing(in, {in.large(256), in.about(2048)},
                             [](auto& x, auto& weight, auto&) { return layers::rms_norm(x, weight); });
}

WORKLOAD(batch_norm_features) { return layers::batch_normalizing(in, {in.large(256), in.about(256)}); }
WORKLOAD(batch_norm_images) { return layers::batch_normalizing(in, {in.large(64), in.about(32), 28, 28}); }
WORKLOAD(batch_norm_small_maps) { return layers::batch_normalizing(in, {in.large(32), in.about(256), 7, 7}); }

WORKLOAD(batch_norm_channels_last) {
  return layers::batch_normalizing(in, {in.large(64), in.about(32), 28, 28}, layers::Memory::channels_last);
}

WORKLOAD(group_norm) {
  return layers::normalizing(in, {in.large(8), 128, in.about(32), in.about(32)}, [](auto& x, auto& weight, auto& bias) {
    return layers::affine_group_norm(x, 32, weight, bias);
  });
}

// The two libraries drop different elements, so the check is on the largest gradient, which is that of any kept one.
WORKLOAD(dropout) {
  Tensor x = in.parameter({in.large(512), in.about(768)}, 1), seed = reel::zeros_like(x.detach()) + 1;
  return [=]() mutable { return reel::max(gradient(x, layers::dropout(x, 0.1, true), seed)[0], 0); };
}

WORKLOAD(gelu_tanh) {
  const Dims shape{in.large(128), in.about(3072)};
  Tensor x = in.parameter(shape, 1), seed = in.normal(shape);
  return [=]() mutable { return gradient(x, layers::gelu_tanh(x), seed); };
}

WORKLOAD(huber_loss_tiny) {
  return layers::comparing(in, {in.about(64)}, [](auto& x, auto& target) { return layers::huber_loss(x, target); });
}

WORKLOAD(mse_loss_images) {
  return layers::comparing(in, {in.large(512), in.about(784)},
                           [](auto& x, auto& target) { return layers::mse_loss(x, target); });
}

WORKLOAD(binary_cross_entropy) {
  return layers::comparing(in, {in.large(256), in.about(1000)},
                           [](auto& x, auto& target) { return layers::binary_cross_entropy_with_logits(x, target); });
}

WORKLOAD(cross_entropy_weighted) {
  const int64_t rows = in.large(256), classes = in.about(1000);
  Tensor x = in.parameter({rows, classes}, 1), labels = in.uniform_ids({rows}, classes), seed = in.normal({});
  Tensor weight = reel::exp(in.normal({classes}));
  return [=]() mutable { return gradient(x, layers::smoothed_cross_entropy(x, labels, weight), seed); };
}
