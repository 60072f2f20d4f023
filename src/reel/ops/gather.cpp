#include <reel/ops/gather.h>
#include <reel/ops/index_plan.h>
#include <reel/ops/join.h>
#include <reel/ops/picks.h>
#include <reel/ops/validate.h>
#include <reel/ops/view.h>

namespace reel {

Tensor index_select(const Tensor& x, const Tensor& index, Axis axis) {
  REEL_DEFER(index_select, x, index, axis);
  Op op("index_select", x, index);
  check_index_dtype(op, index);
  const int along = op.lane_axis(axis, x);
  if (index.dim() > 2 || (index.dim() == 2 && !sizes::match(index.shape()[1], 1))) {
    op.fail<ValueError>("the index has shape {}, not [n] or [n, 1]", to_string(index.shape()));
  }
  const int64_t count = index.dim() == 0 ? 1 : index.shape()[0];
  if (x.dim() == 0) {
    if (!sizes::match(count, 1)) op.fail<ValueError>("a 0-D tensor takes one index, not {}", sizes::text(count));
    return squeeze(index_select(unsqueeze(x, 0), index));
  }
  return gather(op, x, index, {op.name(), along, Pairing::rows}, x.shape().with(along, count));
}

Tensor index_sample(const Tensor& x, const Tensor& index) {
  REEL_DEFER(index_sample, x, index);
  Op op("index_sample", x, index);
  check_index_dtype(op, index);
  if (x.dim() != 2 || index.dim() != 2 || !sizes::match(x.shape()[0], index.shape()[0])) {
    op.fail<ValueError>("the input {} and the index {} must both have two axes, and the same first size",
                        to_string(x.shape()), to_string(index.shape()));
  }
  return gather(op, x, index, {op.name(), 1, Pairing::elements}, index.shape());
}

Tensor gather_nd(const Tensor& x, const Tensor& index) {
  REEL_DEFER(gather_nd, x, index);
  const Op op("gather_nd", x, index);
  check_index_dtype(op, index);
  if (index.dim() == 0 || op.known(index.shape().back(), "the rank") > x.dim()) {
    op.fail<ValueError>("the last axis of the index {} must hold coordinates, no more than the input {} has axes",
                        to_string(index.shape()), to_string(x.shape()));
  }
  if (index.shape().back() == 0) {
    Shape shape = index.shape().without(index.shape().rank() - 1);
    for (const int64_t size : x.shape()) shape.push_back(size);
    return expand(x, shape).clone();
  }
  const std::vector<Tensor> coordinates = unbind(index, -1);
  const IndexPlan plan(op.name(), x, std::vector<Index>(coordinates.begin(), coordinates.end()));
  return gather(plan.view(), plan.positions(), plan.picking());
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  REEL_DEFER(masked_select, x, mask);
  const Op op("masked_select", x, mask);
  check_mask_dtype(op, mask);
  Shape shape = x.shape();
  if (!sizes::broadcast(shape, mask.shape())) {
    op.fail<ValueError>("the input {} and the mask {} do not broadcast", to_string(x.shape()), to_string(mask.shape()));
  }
  return (shape == x.shape() ? x : expand(x, shape))[expand(mask, shape)];
}

}  // namespace reel
