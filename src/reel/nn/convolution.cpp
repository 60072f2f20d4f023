#include <reel/nn/convolution.h>
#include <reel/nn/init.h>
#include <reel/ops/creation.h>
#include <reel/ops/images.h>

#include <cmath>

namespace reel::nn {
namespace {

std::string to_text(const PerAxis& setting) {
  return setting.count() == 2 ? fmt::format("{{{}, {}}}", setting[0], setting[1]) : std::to_string(setting[0]);
}

// ", name=value", or nothing for a setting that is left out or has the `usual` value.
std::string unless_usual(const char* name, const PerAxis& setting, int64_t usual) {
  if (setting.count() == 0 || (setting[0] == usual && setting[1] == usual)) return "";
  return fmt::format(", {}={}", name, to_text(setting));
}

// The settings that both kinds of pooling have. A stride is printed whenever it is given.
std::string describe_pool(const char* kind, int axes, PerAxis kernel_size, const auto& options, std::string_view more) {
  return fmt::format("{}{}d({}{}{}{}{})", kind, axes, to_text(kernel_size), unless_usual("stride", options.stride, 0),
                     unless_usual("padding", options.padding, 0), options.ceil_mode ? ", ceil_mode=true" : "", more);
}

Shape weight_shape(int axes, int64_t in_channels, int64_t out_channels, PerAxis kernel_size, int64_t groups) {
  const Op op(axes == 1 ? "Conv1d" : "Conv2d", Device::cpu());
  if (in_channels < 0 || out_channels < 0) {
    op.fail<ValueError>("the number of channels {} is negative", std::min(in_channels, out_channels));
  }
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    op.fail<ValueError>("groups is {}, not a positive divisor of both {} and {} channels", groups, in_channels,
                        out_channels);
  }
  if (kernel_size.count() == 0) op.fail<ValueError>("the kernel size is missing");
  Shape shape{out_channels, in_channels / groups};
  for (int axis = 0; axis < axes; ++axis) shape.push_back(setting_for(op, "kernel size", kernel_size, axis, axes, 1));
  return shape;
}

// Fills `x`, which is `weight` or its bias, within 1 / sqrt(fan_in).
Tensor start(const Tensor& x, const Tensor& weight) {
  const double bound =
      weight.numel() == 0 ? 0 : std::sqrt(static_cast<double>(weight.size(0)) / static_cast<double>(weight.numel()));
  return init::uniform_(x, -bound, bound);
}

Tensor weight_start(const Shape& shape) {
  const Tensor weight = empty(shape);
  return start(weight, weight);
}

}  // namespace

template <int kAxes>
Conv<kAxes>::Conv(int64_t in_channels, int64_t out_channels, PerAxis kernel_size, const ConvLayerOptions& options)
    : Module(fmt::format(
          "Conv{}d({}, {}, {}{}{}{}{}{})", kAxes, in_channels, out_channels, to_text(kernel_size),
          unless_usual("stride", options.stride, 1),
          options.padding.is_same() ? ", padding=same" : unless_usual("padding", options.padding.amounts(), 0),
          unless_usual("dilation", options.dilation, 1), unless_usual("groups", options.groups, 1),
          options.bias ? "" : ", bias=false")),
      weight(register_parameter(
          "weight", weight_start(weight_shape(kAxes, in_channels, out_channels, kernel_size, options.groups)))),
      bias(register_parameter("bias", options.bias ? start(empty({out_channels}), weight) : Tensor())),
      options_{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups} {}

template <int kAxes>
MaxPool<kAxes>::MaxPool(PerAxis kernel_size, const MaxPoolOptions& options)
    : Module(describe_pool("MaxPool", kAxes, kernel_size, options, unless_usual("dilation", options.dilation, 1))),
      kernel_size_(kernel_size),
      options_(options) {}

template <int kAxes>
AvgPool<kAxes>::AvgPool(PerAxis kernel_size, const AvgPoolOptions& options)
    : Module(describe_pool("AvgPool", kAxes, kernel_size, options,
                           (options.count_include_pad ? "" : ", count_include_pad=false") +
                               unless_usual("divisor_override", options.divisor_override.value_or(0), 0))),
      kernel_size_(kernel_size),
      options_(options) {}

template <int kAxes>
AdaptiveAvgPool<kAxes>::AdaptiveAvgPool(PerAxis output_size)
    : Module(fmt::format("AdaptiveAvgPool{}d({})", kAxes, to_text(output_size))), output_size_(output_size) {}

template class Conv<1>;
template class Conv<2>;
template class MaxPool<1>;
template class MaxPool<2>;
template class AvgPool<1>;
template class AvgPool<2>;
template class AdaptiveAvgPool<1>;
template class AdaptiveAvgPool<2>;

}  // namespace reel::nn
