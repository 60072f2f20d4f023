#include <reel/ops/images.h>
#include <reel/ops/transfer.h>

#include <numeric>

namespace reel {

void check_images(const Op& op, const Tensor& x, int axes) {
  op.refuse_dtype_unless(is_floating(x.dtype()), x.dtype());
  if (x.dim() != axes + 1 && x.dim() != axes + 2) {
    op.fail<ValueError>("an input of shape {0} is neither [batch, channels, {1}] nor [channels, {1}]",
                        to_string(x.shape()), axes == 1 ? "length" : "height, width");
  }
}

int32_t checked_size(const Op& op, const char* name, int64_t value, int64_t least) {
  if (op.known(value, "the windows") < least || value > Window::kLimit) {
    op.fail<ValueError>("the {} is {}, not between {} and {}", name, value, least, Window::kLimit);
  }
  return static_cast<int32_t>(value);
}

int32_t checked_length(const Op& op, const char* name, int64_t length, int64_t least) {
  return checked_size(op, name, holds_symbol(length) ? least : length, least);
}

int32_t setting_for(const Op& op, const char* name, const PerAxis& setting, int axis, int axes, int64_t least) {
  if (setting.count() > axes) {
    op.fail<ValueError>("the {} is {{{}, {}}}, but there is one spatial axis; give one number", name, setting[0],
                        setting[1]);
  }
  return checked_size(op, name, setting.count() == 0 ? least : setting[axis], least);
}

Slide slide(const Op& op, Window window, int64_t length, int64_t padding_after, bool ceil_mode) {
  const char* const name = op.name();
  const int64_t reach = checked_size(op, "dilated kernel size", int64_t{window.size - 1} * window.dilation + 1, 1);
  const int64_t end = sizes::add(name, length, window.padding);
  const int64_t padded = sizes::add(name, end, padding_after);
  checked_length(op, "padded input size", padded, 0);
  const int64_t room = sizes::add(name, padded, (ceil_mode ? window.stride - 1 : 0) - reach);
  if (!sizes::at_most(0, room)) {
    op.fail<ValueError>("a window that spans {} does not fit an axis of size {}, which is {} with its padding", reach,
                        sizes::text(length), sizes::text(padded));
  }
  int64_t places = sizes::add(name, sizes::floor_divide(room, window.stride), 1);
  // The last window must start before the input ends.
  if (ceil_mode) places = sizes::min(places, sizes::steps(name, end, window.stride));
  window.input = checked_length(op, "input size", length, 0);
  window.output = checked_length(op, "output size", places, 0);
  window.common = std::gcd(window.stride, window.dilation);
  return {window, places};
}

Shape pooled_shape(Shape shape, int axes, const Slide& rows, const Slide& columns) {
  if (axes == 2) shape[-2] = rows.places;
  shape[-1] = columns.places;
  return shape;
}

bool lies_in(Order order, const Tensor& x) {
  if (order == Order::row_major || in_shape_pass()) return x.is_contiguous();
  return x.impl().layout.permuted(channels_to_end(x.dim())).is_contiguous();
}

Tensor output_in(Order order, const Op& op, const Shape& shape, DType dtype) {
  if (order == Order::row_major || in_shape_pass()) return op.output(shape, dtype);
  Tensor out = op.output(shape.without(1).with_new(shape.rank() - 1, shape[1]), dtype);
  TensorImpl& impl = out.impl();
  impl.layout = impl.layout.permuted(channels_from_end(shape.rank()));
  impl.is_contiguous = impl.layout.is_contiguous();
  return out;
}

Tensor put_in(Order order, const char* name, const Tensor& x) {
  if (lies_in(order, x)) return x;
  Op op(name, x);
  op.record(pass_through);
  Tensor out = output_in(order, op, x.shape(), x.dtype());
  copy_elements(out, x);
  return op.finish(std::move(out));
}

}  // namespace reel
