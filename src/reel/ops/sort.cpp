#include <reel/ops/picks.h>
#include <reel/ops/sort.h>
#include <reel/ops/transfer.h>

namespace reel {
namespace {

// Returns the indices, and fills `values` unless that is null.
Tensor run_sort(const Op& op, const Tensor& x, int axis, bool descending, void* values) {
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  Tensor indices = op.output(x.shape(), int64);
  if (x.numel() > 0) {
    op.launch(SortCall{Packed(op, x).buffer(), values, static_cast<int64_t*>(indices.data_ptr()),
                       lanes_of(op, x.shape(), axis), descending});
  }
  return indices;
}

}  // namespace

Sorted sort(const Tensor& x, Axis axis, bool descending) {
  Op op("sort", x);
  const int along = op.lane_axis(axis, x);
  Tensor values = op.output(x.shape(), x.dtype());
  Tensor indices = op.finish(run_sort(op, x, along, descending, values.data_ptr()));
  if (x.dim() == 0) {
    op.record(pass_through);
  } else {
    op.record(scatter_gradient, indices, Picking{op.name(), along, Pairing::distinct});
  }
  return {op.finish(std::move(values)), std::move(indices)};
}

Tensor argsort(const Tensor& x, Axis axis, bool descending) {
  Op op("argsort", x);
  return op.finish(run_sort(op, x, op.lane_axis(axis, x), descending, nullptr));
}

}  // namespace reel
