#include <reel/ops/images.h>
#include <reel/ops/pooling.h>
#include <reel/ops/reduction.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// Once the winners are known, pooling is a linear map. The map and its transpose are each other's gradients.
struct Map {
  Pooling pooling;
  Order order;
  bool is_transposed;

  Map transposed() const {
    Map other{pooling, order, !is_transposed};
    if (pooling.kind == Pool::max) other.pooling.kind = Pool::pick;
    return other;
  }
};

Tensor pool(const char* name, const Map& map, const Shape& shape, const Tensor& source, Tensor winners = {}) {
  const Tensor x = put_in(map.order, name, source);
  Op op(name, x);
  if (map.pooling.kind == Pool::max && op.is_tracked()) winners = op.output(shape, map.pooling.winner_dtype());
  op.record(
      [](Backward& pass, const Map& forward, const Tensor& chosen) {
        pass.pass(0, pool(pass.node().name(), forward.transposed(), pass.input(0).shape, pass.grad(), chosen));
      },
      map, winners);
  Tensor out = output_in(map.order, op, shape, x.dtype());
  const PoolCall call{map.pooling, x.dtype(), buffer_of(out).data, buffer_of(x).data,
                      winners.defined() ? winners.address() : nullptr};
  if (!has_data(out) || !has_data(x)) {
    fill_elements(out, 0);
  } else if (map.is_transposed) {
    op.launch(PoolGradientCall{call});
  } else {
    op.launch(call);
  }
  return op.finish(std::move(out));
}

// `pooling` lacks its counts and windows. `window_for(axis, length)` gives the latter.
template <class WindowFor>
Tensor pool_images(const Op& op, const Tensor& x, int axes, Pooling pooling, const WindowFor& window_for) {
  check_images(op, x, axes);
  const auto window = [&](int axis) {
    checked_length(op, "input size", x.shape()[axis - axes], 1);
    return window_for(axis, x.shape()[axis - axes]);
  };
  const Slide rows = axes == 2 ? window(0) : Slide{};
  const Slide columns = window(axes - 1);
  pooling.rows = rows.window;
  pooling.columns = columns.window;
  if (const int64_t taps = int64_t{pooling.rows.size} * pooling.columns.size;
      pooling.kind == Pool::max && taps > Pooling::kMostTaps) {
    op.fail<ValueError>("a window of {} elements is past the limit of {}; use max()", taps, Pooling::kMostTaps);
  }
  if (pooling.columns.size == Window::kAdaptive && pooling.rows.output == 1 && pooling.columns.output == 1) {
    return mean(x, Axes(axes == 2 ? Shape{-2, -1} : Shape{-1}), true);
  }

  const bool is_batched = x.dim() == axes + 2;
  const Tensor images = is_batched ? x : unsqueeze(x, 0);
  const Shape& shape = images.shape();
  const bool has_adjacent_channels = !images.is_contiguous() && shape[1] > 1 && images.strides()[1] == 1;
  pooling.batch = has_adjacent_channels ? shape[0] : sizes::multiply(op.name(), shape[0], shape[1]);
  pooling.channels = has_adjacent_channels ? shape[1] : 1;
  const Map map{pooling, has_adjacent_channels ? Order::channels_last : Order::row_major, false};
  const Tensor out = pool(op.name(), map, pooled_shape(shape, axes, rows, columns), images);
  return is_batched ? out : squeeze(out, 0);
}

Tensor pool_windows(const Op& op, const Tensor& x, int axes, const Pooling& pooling, PerAxis kernel_size,
                    const MaxPoolOptions& options) {
  if (kernel_size.count() == 0) op.fail<ValueError>("the kernel size is missing");
  const PerAxis& stride = options.stride.count() > 0 ? options.stride : kernel_size;
  return pool_images(op, x, axes, pooling, [&](int axis, int64_t length) {
    const Window window{.size = setting_for(op, "kernel size", kernel_size, axis, axes, 1),
                        .stride = setting_for(op, "stride", stride, axis, axes, 1),
                        .padding = setting_for(op, "padding", options.padding, axis, axes, 0),
                        .dilation = setting_for(op, "dilation", options.dilation, axis, axes, 1)};
    const Slide placed = slide(op, window, length, window.padding, options.ceil_mode);
    if (window.padding > window.reach() / 2) {
      op.fail<ValueError>("the padding {} is more than half of a window that spans {}", window.padding, window.reach());
    }
    return placed;
  });
}

Tensor max_pool(const char* name, int axes, const Tensor& x, PerAxis kernel_size, const MaxPoolOptions& options) {
  return pool_windows(Op(name, x), x, axes, {.kind = Pool::max}, kernel_size, options);
}

Tensor avg_pool(const char* name, int axes, const Tensor& x, PerAxis kernel_size, const AvgPoolOptions& options) {
  const Op op(name, x);
  if (options.divisor_override == 0) op.fail<ValueError>("divisor_override is 0");
  const Pooling pooling{.kind = Pool::average,
                        .counts_padding = options.count_include_pad,
                        .divisor = options.divisor_override.value_or(0)};
  return pool_windows(op, x, axes, pooling, kernel_size,
                      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
}

Tensor adaptive_avg_pool(const char* name, int axes, const Tensor& x, PerAxis output_size) {
  const Op op(name, x);
  if (output_size.count() == 0) op.fail<ValueError>("the output size is missing");
  return pool_images(op, x, axes, {.kind = Pool::average}, [&](int axis, int64_t length) {
    const int32_t places = setting_for(op, "output size", output_size, axis, axes, 0);
    return Slide{{checked_length(op, "input size", length, 1), places, Window::kAdaptive}, places};
  });
}

}  // namespace

Tensor max_pool1d(const Tensor& x, PerAxis kernel_size, const MaxPoolOptions& options) {
  REEL_DEFER(max_pool1d, x, kernel_size, options);
  return max_pool("max_pool1d", 1, x, kernel_size, options);
}

Tensor max_pool2d(const Tensor& x, PerAxis kernel_size, const MaxPoolOptions& options) {
  REEL_DEFER(max_pool2d, x, kernel_size, options);
  return max_pool("max_pool2d", 2, x, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& x, PerAxis kernel_size, const AvgPoolOptions& options) {
  REEL_DEFER(avg_pool1d, x, kernel_size, options);
  return avg_pool("avg_pool1d", 1, x, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, PerAxis kernel_size, const AvgPoolOptions& options) {
  REEL_DEFER(avg_pool2d, x, kernel_size, options);
  return avg_pool("avg_pool2d", 2, x, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, PerAxis output_size) {
  REEL_DEFER(adaptive_avg_pool1d, x, output_size);
  return adaptive_avg_pool("adaptive_avg_pool1d", 1, x, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, PerAxis output_size) {
  REEL_DEFER(adaptive_avg_pool2d, x, output_size);
  return adaptive_avg_pool("adaptive_avg_pool2d", 2, x, output_size);
}

}  // namespace reel
