#include <reel/ops/convolution.h>
#include <reel/ops/images.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

#include <string_view>

namespace reel {
namespace {

Role after(Role role) { return static_cast<Role>((static_cast<int>(role) + 1) % 3); }

Order order_of(Role role) { return role == Role::weight ? Order::row_major : Order::channels_last; }

// Makes the array of role `made` from those of the next two roles, in their cyclic order, so that one rule gives every
// derivative. Each array lies in the order of its role.
Tensor convolve(const char* name, const Convolution& geometry, Role made, const Shape& shape, const Tensor& first,
                const Tensor& second, const Tensor& bias = {}) {
  Op op(name, first, second, bias.defined() ? Operand(bias) : Operand(0));
  op.record(
      [](Backward& pass, const Operand& a, const Operand& b, const Convolution& same, Role role) {
        const char* const op_name = pass.node().name();
        const Tensor gradient = put_in(order_of(role), op_name, pass.grad());
        if (pass.wants(2)) pass.pass(2, sum(gradient, Axes(gradient.dim() == 3 ? Shape{0, 2} : Shape{0, 2, 3})));
        if (pass.wants(1)) {
          pass.pass(1, convolve(op_name, same, after(after(role)), pass.input(1).shape, gradient, a.tensor()));
        }
        if (pass.wants(0))
          pass.pass(0, convolve(op_name, same, after(role), pass.input(0).shape, b.tensor(), gradient));
      },
      op.saved_for(1, first), op.saved_for(0, second), geometry, made);

  Tensor out = output_in(order_of(made), op, shape, first.dtype());
  if (has_data(out) && has_data(first) && has_data(second)) {
    std::array<void*, 3> arrays{out.address(), first.address(), second.address()};
    std::rotate(arrays.rbegin(), arrays.rbegin() + static_cast<int>(made), arrays.rend());
    op.launch(ConvolutionCall{made, out.dtype(), geometry, arrays[0], arrays[1], arrays[2],
                              bias.defined() ? bias.address() : nullptr});
  } else if (bias.defined()) {
    copy_elements(transpose(out, 1, -1), bias);
  } else {
    fill_elements(out, 0);
  }
  return op.finish(std::move(out));
}

void check_parameters(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias, int axes,
                      int64_t groups) {
  for (const Tensor* parameter : {&weight, &bias}) {
    if (parameter->defined() && parameter->dtype() != x.dtype()) {
      op.fail<TypeError>("the input is {} and the {} is {}; cast one with to()", name_of(x.dtype()),
                         parameter == &weight ? "weight" : "bias", name_of(parameter->dtype()));
    }
  }
  if (weight.dim() != axes + 2) {
    op.fail<ValueError>("a weight of shape {} is not [out, in / groups, {}]", to_string(weight.shape()),
                        axes == 1 ? "size" : "rows, columns");
  }
  const int64_t outputs = weight.shape()[0];
  if (op.known(groups, "the filters") < 1 || !sizes::divides(groups, outputs)) {
    op.fail<ValueError>("groups is {}, not a positive divisor of the {} output channels", groups, sizes::text(outputs));
  }
  const int64_t channels = sizes::multiply(op.name(), weight.shape()[1], groups);
  if (!sizes::match(x.shape()[-axes - 1], channels)) {
    op.fail<ValueError>("a weight of shape {} with groups = {} takes {} channels, but axis {} of shape {} differs",
                        to_string(weight.shape()), groups, sizes::text(channels), x.dim() - axes - 1,
                        to_string(x.shape()));
  }
  if (bias.defined() && (bias.dim() != 1 || !sizes::match(bias.shape()[0], weight.shape()[0]))) {
    op.fail<ValueError>("a bias of shape {} does not fit a weight of shape {}, whose axis 0 is the output channels",
                        to_string(bias.shape()), to_string(weight.shape()));
  }
}

Slide window_for(const Op& op, const Tensor& x, const Tensor& weight, const ConvOptions& options, int axis, int axes) {
  Window window{.size = checked_size(op, "kernel size", weight.shape()[axis - axes], 1),
                .stride = setting_for(op, "stride", options.stride, axis, axes, 1),
                .padding = setting_for(op, "padding", options.padding.amounts(), axis, axes, 0),
                .dilation = setting_for(op, "dilation", options.dilation, axis, axes, 1)};
  if (!options.padding.is_same()) return slide(op, window, x.shape()[axis - axes], window.padding);
  if (window.stride != 1) {
    op.fail<ValueError>("\"same\" padding needs a stride of 1, not {}; give the padding as a number", window.stride);
  }
  const int32_t zeros = checked_size(op, "padding", int64_t{window.size - 1} * window.dilation, 0);
  window.padding = zeros / 2;
  return slide(op, window, x.shape()[axis - axes], zeros - window.padding);
}

// Repeats each channel of a batch `times` times in a row. The copy is made channels-last.
Tensor repeat_channels(const Tensor& x, int64_t times) {
  const Tensor pixels = unsqueeze(permute(x, channels_to_end(x.dim())), -1);
  const Tensor repeated = flatten(expand(pixels, pixels.shape().with(-1, times)), -2);
  return permute(repeated, channels_from_end(x.dim()));
}

Tensor convolution(const char* name, int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const ConvOptions& options) {
  if (const autocast::Narrow cast; cast) return convolution(name, axes, cast(x), cast(weight), cast(bias), options);
  const Op op(name, x, weight, bias.defined() ? bias : weight);
  check_images(op, x, axes);
  check_parameters(op, x, weight, bias, axes, options.groups);
  const bool is_batched = x.dim() == axes + 2;
  const Slide rows = axes == 2 ? window_for(op, x, weight, options, 0, axes) : Slide{};
  const Slide columns = window_for(op, x, weight, options, axes - 1, axes);
  Convolution geometry{is_batched ? x.shape()[0] : 1,      options.groups, weight.shape()[1],
                       weight.shape()[0] / options.groups, rows.window,    columns.window};

  Tensor images = is_batched ? x : unsqueeze(x, 0);
  // A few filters for each channel are a depthwise convolution of repeated channels. More than this fill a vector.
  constexpr int64_t kMostRepeats = 8;
  DType dtype = x.dtype();
  if (geometry.groups > 1 && geometry.inputs == 1 && geometry.outputs > 1 && geometry.outputs <= kMostRepeats) {
    dtype = accumulation_dtype(dtype);  // The gradients of the repeats are summed before they are rounded.
    images = repeat_channels(images.to(dtype), geometry.outputs);
    geometry.groups *= std::exchange(geometry.outputs, 1);
  }
  const Shape shape = pooled_shape(images.shape().with(1, weight.shape()[0]), axes, rows, columns);
  const Tensor out = convolve(name, geometry, Role::output, shape, put_in(Order::channels_last, name, images),
                              weight.to(dtype).contiguous(), bias.defined() ? bias.to(dtype).contiguous() : bias)
                         .to(x.dtype());
  return is_batched ? out : squeeze(out, 0);
}

}  // namespace

Padding::Padding(const char* name) {
  const std::string_view text = name != nullptr ? name : "";
  is_same_ = text == "same";
  if (!is_same_ && text != "valid") fail<ValueError>("padding", R"("{}" is neither "same" nor "valid")", text);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  REEL_DEFER(conv1d, x, weight, bias, options);
  return convolution("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  REEL_DEFER(conv2d, x, weight, bias, options);
  return convolution("conv2d", 2, x, weight, bias, options);
}

}  // namespace reel
