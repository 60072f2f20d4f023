// Convolution and pooling as layers. They start as PyTorch's do, in float32 on the CPU.
#pragma once
#include <reel/nn/module.h>
#include <reel/ops/convolution.h>
#include <reel/ops/pooling.h>

namespace REEL_PUBLIC reel {
namespace nn {

/// `ConvOptions`, and whether the layer has a bias.
struct ConvLayerOptions {
  NameEachOption name_each_option{};
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

template <int kAxes>
class Conv : public Module {
 public:
  Conv(int64_t in_channels, int64_t out_channels, PerAxis kernel_size, const ConvLayerOptions& options = {});

  Tensor forward(const Tensor& x) const { return (kAxes == 1 ? conv1d : conv2d)(x, weight, bias, options_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;  ///< [out_channels, in_channels / groups, kernel_size...].
  const Tensor bias;    ///< [out_channels], or an empty handle.

 private:
  ConvOptions options_;
};

template <int kAxes>
class MaxPool : public Module {
 public:
  explicit MaxPool(PerAxis kernel_size, const MaxPoolOptions& options = {});

  Tensor forward(const Tensor& x) const { return (kAxes == 1 ? max_pool1d : max_pool2d)(x, kernel_size_, options_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

 private:
  PerAxis kernel_size_;
  MaxPoolOptions options_;
};

template <int kAxes>
class AvgPool : public Module {
 public:
  explicit AvgPool(PerAxis kernel_size, const AvgPoolOptions& options = {});

  Tensor forward(const Tensor& x) const { return (kAxes == 1 ? avg_pool1d : avg_pool2d)(x, kernel_size_, options_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

 private:
  PerAxis kernel_size_;
  AvgPoolOptions options_;
};

template <int kAxes>
class AdaptiveAvgPool : public Module {
 public:
  explicit AdaptiveAvgPool(PerAxis output_size);

  Tensor forward(const Tensor& x) const {
    return (kAxes == 1 ? adaptive_avg_pool1d : adaptive_avg_pool2d)(x, output_size_);
  }
  Tensor operator()(const Tensor& x) const { return forward(x); }

 private:
  PerAxis output_size_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;

}  // namespace nn
}  // namespace reel
