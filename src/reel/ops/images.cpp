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
  if (value < least || value > Window::kLimit) {
    op.fail<ValueError>("the {} is {}, not between {} and {}", name, value, least, Window::kLimit);
  }
  return static_cast<int32_t>(value);
}

int32_t setting_for(const Op& op, const char* name, const PerAxis& setting, int axis, int axes, int64_t least) {
  if (setting.count() > axes) {
    op.fail<ValueError>("the {} is {{{}, {}}}, but there is one spatial axis; give one number", name, setting[0],
                        setting[1]);
  }
  return checked_size(op, name, setting.count() == 0 ? least : setting[axis], least);
}

Window slide(const Op& op, Window window, int64_t length, int64_t padding_after, bool ceil_mode) {
  const int64_t reach = checked_size(op, "dilated kernel size", int64_t{window.size - 1} * window.dilation + 1, 1);
  const int64_t padded = checked_size(op, "padded input size", window.padding + length + padding_after, 0);
  const int64_t room = padded - reach + (ceil_mode ? window.stride - 1 : 0);
  if (room < 0) {
    op.fail<ValueError>("a window that spans {} does not fit an axis of size {}, which is {} with its padding", reach,
                        length, padded);
  }
  const int64_t steps = room / window.stride;
  const bool last_is_outside = ceil_mode && steps * window.stride >= window.padding + length;
  window.input = static_cast<int32_t>(length);
  window.output = static_cast<int32_t>(last_is_outside ? steps : steps + 1);
  window.common = std::gcd(window.stride, window.dilation);
  return window;
}

Shape pooled_shape(Shape shape, int axes, const Window& rows, const Window& columns) {
  if (axes == 2) shape[-2] = rows.output;
  shape[-1] = columns.output;
  return shape;
}

bool lies_in(Order order, const Tensor& x) {
  if (order == Order::row_major) return x.is_contiguous();
  return x.impl().layout.permuted(channels_to_end(x.dim())).is_contiguous();
}

Tensor output_in(Order order, const Op& op, const Shape& shape, DType dtype) {
  if (order == Order::row_major) return op.output(shape, dtype);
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
