#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/join.h>
#include <reel/ops/marks.h>
#include <reel/ops/nonzero.h>
#include <reel/ops/reduction.h>
#include <reel/ops/sort.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

namespace reel {
namespace {

Tensor coordinates(Op& op, const Tensor& x, bool by_axis) {
  return op.finish(Marks(op, x).coordinates(x.shape(), by_axis));
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  REEL_DEFER(nonzero, x);
  Op op("nonzero", x);
  return coordinates(op, x, false);
}

Tensor nonzero(const Tensor& x, const Tensor& out) {
  REEL_DEFER(nonzero, x, out);
  Op op("nonzero", x, out);
  if (out.dtype() != int64) op.fail<TypeError>("out must be int64, not {}", name_of(out.dtype()));
  const Tensor result = coordinates(op, x, false);
  if (element_count(out) == 0 && !in_shape_pass()) {
    replace_contents(out, result);
    op.finish_write(out);
  } else if (sizes::match(out.shape(), result.shape())) {
    assign(op.name(), out, result);
  } else {
    op.fail<ValueError>("out has shape {}, but the result has {}; pass an empty tensor to have it resized",
                        to_string(out.shape()), to_string(result.shape()));
  }
  return out;
}

std::vector<Tensor> nonzero_tuple(const Tensor& x) {
  REEL_DEFER(nonzero_tuple, x);
  Op op("nonzero_tuple", x);
  return unbind(coordinates(op, x, true));
}

Tensor nonzero_static(const Tensor& x, int64_t size, int64_t fill_value) {
  REEL_DEFER(nonzero_static, x, size, fill_value);
  Op op("nonzero_static", x);
  op.refuse_negative("size", size);
  Tensor out = full({size, x.dim()}, fill_value, op.device());
  if (!has_data(out) || !has_data(x)) return op.finish(std::move(out));
  if (op.device().is_cpu() && recorder == nullptr) {
    const Tensor found = slice(coordinates(op, x, false), 0, 0, size);
    slice(out, 0, 0, found.size(0)).copy_(found);
    return op.finish(std::move(out));
  }
  // The count stays on the device: nonzero element k is where the running count first passes k.
  Tensor rest = searchsorted(cumsum(flatten(x.to(bool_)), 0), arange(size, op.device()), true);
  const Tensor is_found = rest < x.numel();
  for (int64_t axis = x.dim() - 1; axis >= 0; --axis) {
    select(out, 1, axis).copy_(where(is_found, rest % x.size(axis), fill_value));
    if (axis > 0) rest = floor_divide(std::move(rest), x.size(axis));
  }
  return op.finish(std::move(out));
}

}  // namespace reel
