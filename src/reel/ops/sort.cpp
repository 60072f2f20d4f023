#include <reel/ops/picks.h>
#include <reel/ops/sort.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// Returns the indices of as many places as `shape` has, and fills `values` unless that is null.
Tensor run_sort(const Op& op, const Tensor& x, int axis, bool descending, const Shape& shape, void* values) {
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  Tensor indices = op.output(shape, int64);
  if (!has_data(indices)) return indices;
  const Packed input(op, x);
  const SortCall call{input.buffer(), values, static_cast<int64_t*>(indices.address()), lanes_of(op, x.shape(), axis),
                      descending};
  if (indices.numel() == x.numel()) {
    op.launch(call);
  } else {
    op.launch(TopCall{call, shape[axis]});
  }
  return indices;
}

Sorted first_places(Op& op, const Tensor& x, int axis, bool descending, const Shape& shape) {
  Tensor values = op.output(shape, x.dtype());
  Tensor indices = op.finish(run_sort(op, x, axis, descending, shape, buffer_of(values).data));
  if (x.dim() == 0) {
    op.record(pass_through);
  } else {
    op.record(scatter_gradient, indices, Picking{op.name(), axis, Pairing::distinct});
  }
  return {op.finish(std::move(values)), std::move(indices)};
}

}  // namespace

Sorted sort(const Tensor& x, Axis axis, bool descending) {
  REEL_DEFER(sort, x, axis, descending);
  Op op("sort", x);
  return first_places(op, x, op.lane_axis(axis, x), descending, x.shape());
}

Tensor argsort(const Tensor& x, Axis axis, bool descending) {
  REEL_DEFER(argsort, x, axis, descending);
  Op op("argsort", x);
  return op.finish(run_sort(op, x, op.lane_axis(axis, x), descending, x.shape(), nullptr));
}

Sorted topk(const Tensor& x, int64_t k, Axis axis, bool largest) {
  REEL_DEFER(topk, x, k, axis, largest);
  Op op("topk", x);
  const int along = op.lane_axis(axis, x);
  const int64_t length = x.dim() == 0 ? 1 : x.shape()[along];
  if (!sizes::at_most(0, k) || !sizes::at_most(k, length)) {
    op.fail<ValueError>("cannot take {} of the {} positions on axis {}", sizes::text(k), sizes::text(length), along);
  }
  if (x.dim() == 0 && op.known(k, "the rank") == 0) return topk(unsqueeze(x, 0), 0);
  return first_places(op, x, along, largest, x.dim() == 0 ? x.shape() : x.shape().with(along, k));
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  REEL_DEFER(searchsorted, sorted, values, right);
  Op op("searchsorted", sorted, values);
  const int last = sorted.shape().rank() - 1;
  if (last < 0 || (last > 0 && (values.dim() != sorted.dim() ||
                                !sizes::match(values.shape().without(last), sorted.shape().without(last))))) {
    op.fail<ValueError>("the sorted input {} must be 1-D, or match the values {} in all but the last axis",
                        to_string(sorted.shape()), to_string(values.shape()));
  }
  DType dtype = promote(sorted.dtype(), values.dtype());
  op.refuse_dtype_unless(!is_complex(dtype), dtype);
  // A narrow float would merge distinct integers.
  if (is_inexact(sorted.dtype()) != is_inexact(values.dtype())) dtype = float64;

  Tensor out = op.output(values.shape(), int64);
  if (!has_data(sorted)) {
    fill_elements(out, 0);
  } else if (out.numel() > 0) {
    const int64_t lanes = sizes::product(op.name(), sorted.shape(), 0, last);
    op.launch(SearchCall{static_cast<int64_t*>(out.address()), Packed(op, sorted, dtype).data(),
                         Packed(op, values, dtype).data(), dtype, lanes, sorted.shape()[last], out.numel() / lanes,
                         right});
  }
  return op.finish(std::move(out));
}

}  // namespace reel
