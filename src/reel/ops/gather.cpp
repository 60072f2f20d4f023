#include <reel/ops/gather.h>
#include <reel/ops/picks.h>
#include <reel/ops/view.h>

namespace reel {

Tensor index_select(const Tensor& x, const Tensor& index, Axis axis) {
  Op op("index_select", x, index);
  check_index_dtype(op, index);
  const int along = op.lane_axis(axis, x);
  if (index.dim() > 2 || (index.dim() == 2 && !sizes::match(index.shape()[1], 1))) {
    op.fail<ValueError>("the index has shape {}, not [n] or [n, 1]", to_string(index.shape()));
  }
  const int64_t count = index.dim() == 0 ? 1 : index.shape()[0];
  if (x.dim() == 0) {
    if (!sizes::match(count, 1)) op.fail<ValueError>("a 0-D tensor takes one index, not {}", count);
    return squeeze(index_select(unsqueeze(x, 0), index));
  }
  return gather(op, x, index, {op.name(), along, Pairing::rows}, x.shape().with(along, count));
}

Tensor index_sample(const Tensor& x, const Tensor& index) {
  Op op("index_sample", x, index);
  check_index_dtype(op, index);
  if (x.dim() != 2 || index.dim() != 2 || !sizes::match(x.shape()[0], index.shape()[0])) {
    op.fail<ValueError>("the input {} and the index {} must both have two axes, and the same first size",
                        to_string(x.shape()), to_string(index.shape()));
  }
  return gather(op, x, index, {op.name(), 1, Pairing::elements}, index.shape());
}

}  // namespace reel
