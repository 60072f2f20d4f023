#include <reel/core/constant.h>
#include <reel/ops/transfer.h>

namespace reel {

void copy_elements(const Tensor& out, const Tensor& source, Target target) {
  if (!has_data(out)) return;
  CopyCall call;
  call.out = buffer_of(out);
  call.in = buffer_of(source);
  call.in_place = target == Target::existing;
  loop_over(call.loop, out.impl(), {&source.impl()});
  launch(out.device(), call);
}

void fill_elements(const Tensor& out, const Scalar& value, Target target) {
  if (!has_data(out)) return;
  FillCall call;
  call.out = buffer_of(out);
  call.value = to_constant(value, out.dtype());
  call.in_place = target == Target::existing;
  loop_over(call.loop, out.impl(), {});
  launch(out.device(), call);
}

Tensor copy_of(const Op& op, const Tensor& x, DType dtype) {
  Tensor out = in_shape_pass() ? op.output(x.shape(), dtype) : allocate(op.name(), x.shape(), dtype, x.device());
  copy_elements(out, x);
  return out;
}

}  // namespace reel
