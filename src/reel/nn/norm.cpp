#include <reel/core/fail.h>
#include <reel/core/size.h>
#include <reel/nn/norm.h>
#include <reel/ops/creation.h>

#include <algorithm>

namespace reel::nn {
namespace {

constexpr std::array kBatchNormNames{"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"};

// Checks the shape of a layer's parameters, and returns what the layer prints as.
std::string describe(const char* layer, const Shape& shape) {
  if (shape.empty() || std::ranges::min(shape) < 0) {
    fail<ValueError>(layer, "the shape {} must have one or more sizes, none negative", to_string(shape));
  }
  return fmt::format("{}({})", layer, shape.rank() == 1 ? std::to_string(shape[0]) : to_string(shape));
}

std::string describe_groups(int64_t groups, int64_t channels) {
  if (groups < 1 || channels < 0 || channels % groups != 0) {
    fail<ValueError>("GroupNorm", "{} channels do not divide into {} groups", channels, groups);
  }
  return fmt::format("GroupNorm({}, {})", groups, channels);
}

Tensor filled_if(bool is_wanted, const Shape& shape, double value) { return is_wanted ? full(shape, value) : Tensor{}; }

}  // namespace

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : Module(describe("LayerNorm", normalized_shape)),
      weight(register_parameter("weight", filled_if(options.elementwise_affine, normalized_shape, 1))),
      bias(register_parameter("bias", filled_if(options.elementwise_affine && options.bias, normalized_shape, 0))),
      shape_(normalized_shape),
      eps_(options.eps) {}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : Module(describe("RMSNorm", normalized_shape)),
      weight(register_parameter("weight", filled_if(options.elementwise_affine, normalized_shape, 1))),
      shape_(normalized_shape),
      eps_(options.eps) {}

BatchNorm::BatchNorm(int spatial_axes, int64_t num_features, const BatchNormLayerOptions& options)
    : Module(describe(kBatchNormNames.at(spatial_axes - 1), {num_features})),
      weight(register_parameter("weight", filled_if(options.affine, {num_features}, 1))),
      bias(register_parameter("bias", filled_if(options.affine, {num_features}, 0))),
      running_mean(register_buffer("running_mean", filled_if(options.track_running_stats, {num_features}, 0))),
      running_var(register_buffer("running_var", filled_if(options.track_running_stats, {num_features}, 1))),
      num_batches_tracked(
          register_buffer("num_batches_tracked", options.track_running_stats ? zeros({}, int64) : Tensor{})),
      spatial_axes_(spatial_axes),
      features_(num_features),
      options_(options) {}

Tensor BatchNorm::forward(const Tensor& x) const {
  const char* const layer = kBatchNormNames.at(spatial_axes_ - 1);
  if (!x.defined()) Tensor::throw_empty(layer);
  const bool has_rank = x.dim() == spatial_axes_ + 2 || (spatial_axes_ == 1 && x.dim() == 2);
  if (!has_rank || !sizes::match(x.shape()[1], features_)) {
    fail<ValueError>(layer, "the input has shape {}, not {} axes with {} channels on axis 1", to_string(x.shape()),
                     spatial_axes_ == 1 ? "2 or 3" : std::to_string(spatial_axes_ + 2), features_);
  }
  return batch_norm(x, running_mean, running_var,
                    {weight, bias, is_training() || !options_.track_running_stats, options_.momentum, options_.eps,
                     num_batches_tracked});
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormLayerOptions& options)
    : Module(describe_groups(num_groups, num_channels)),
      weight(register_parameter("weight", filled_if(options.affine, {num_channels}, 1))),
      bias(register_parameter("bias", filled_if(options.affine, {num_channels}, 0))),
      groups_(num_groups),
      eps_(options.eps) {}

Dropout::Dropout(double p) : Module(fmt::format("Dropout({})", p)), p_(p) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("Dropout", "p is {}, not between 0 and 1", p);
}

}  // namespace reel::nn
