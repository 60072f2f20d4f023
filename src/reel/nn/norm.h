// Normalization and dropout as layers. Weights start as ones and biases as zeros, in float32 on the CPU. A tensor that
// the options leave out is an empty handle.
#pragma once
#include <reel/nn/module.h>
#include <reel/ops/dropout.h>
#include <reel/ops/norm.h>

namespace REEL_PUBLIC reel {
namespace nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  template <Integer T>
  explicit LayerNorm(T size, const LayerNormOptions& options = {}) : LayerNorm(Shape{to_position(size)}, options) {}
  /// So that `LayerNorm({8})` is not ambiguous.
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape, const LayerNormOptions& options = {})
      : LayerNorm(Shape(normalized_shape), options) {}

  Tensor forward(const Tensor& x) const { return layer_norm(x, shape_, weight, bias, eps_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;
  const Tensor bias;

 private:
  Shape shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

class RMSNorm : public Module {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  template <Integer T>
  explicit RMSNorm(T size, const RMSNormOptions& options = {}) : RMSNorm(Shape{to_position(size)}, options) {}
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape, const RMSNormOptions& options = {})
      : RMSNorm(Shape(normalized_shape), options) {}

  Tensor forward(const Tensor& x) const { return rms_norm(x, shape_, weight, eps_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;

 private:
  Shape shape_;
  std::optional<double> eps_;
};

struct BatchNormLayerOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< With `None` the running statistics are the average of all batches.
  bool affine = true;
  bool track_running_stats = true;  ///< Without them it uses each batch's own statistics, after `eval` too.
};

/// What the three layers below share. They differ in the ranks that they take.
class BatchNorm : public Module {
 public:
  Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;
  const Tensor bias;
  const Tensor running_mean;
  const Tensor running_var;
  const Tensor num_batches_tracked;

 protected:
  BatchNorm(int spatial_axes, int64_t num_features, const BatchNormLayerOptions& options);

 private:
  int spatial_axes_;
  int64_t features_;
  BatchNormLayerOptions options_;
};

/// For [batch, channels] or [batch, channels, length].
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};
/// For [batch, channels, height, width].
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};
/// For [batch, channels, depth, height, width].
struct BatchNorm3d : BatchNorm {
  explicit BatchNorm3d(int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(3, num_features, options) {}
};

struct GroupNormLayerOptions {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public Module {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormLayerOptions& options = {});

  Tensor forward(const Tensor& x) const { return group_norm(x, groups_, {weight, bias, eps_}); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;
  const Tensor bias;

 private:
  int64_t groups_;
  double eps_;
};

/// Does nothing after `eval`.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);

  Tensor forward(const Input& x) const { return dropout(x, p_, is_training()); }
  Tensor operator()(const Input& x) const { return forward(x); }

 private:
  double p_;
};

}  // namespace nn
}  // namespace reel
