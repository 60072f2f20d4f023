#include <reel/ops/copy.h>
#include <reel/ops/transfer.h>

namespace reel {

Tensor clone(const Tensor& x) {
  REEL_DEFER(clone, x);
  Op op("clone", x);
  op.record(pass_through);
  return op.finish(copy_of(op, x, x.dtype()));
}

Tensor contiguous(const Tensor& x) {
  REEL_DEFER(contiguous, x);
  return x.is_contiguous() ? x : clone(x);
}

Tensor cast(const Tensor& x, DType dtype) {
  REEL_DEFER(cast, x, dtype);
  Op op("to", x);
  if (x.dtype() == dtype) return x;
  if (is_inexact(dtype)) op.record(pass_through);
  const Layout& layout = x.impl().layout;
  Tensor out = x.is_contiguous() || !layout.is_dense() ? op.output(x.shape(), dtype)
                                                       : allocate_strided(layout, dtype, x.device());
  copy_elements(out, x);
  return op.finish(std::move(out));
}

Tensor move_to(const Tensor& x, Device device) {
  REEL_DEFER(move_to, x, device);
  Op op("to", x);
  if (x.device() == device || in_shape_pass()) return x;
  if (!x.device().is_cpu() && !device.is_cpu()) return move_to(move_to(x, Device::cpu()), device);
  op.record(pass_through);
  Tensor out = allocate(op.name(), x.shape(), x.dtype(), device);
  const Packed source(op, x);
  const int64_t bytes = x.numel() * size_of(x.dtype());
  if (device.is_cpu()) {
    download(x.device(), out.address(), source.data(), bytes);
  } else {
    upload(device, out.address(), source.data(), bytes);
  }
  return op.finish(std::move(out));
}

}  // namespace reel
