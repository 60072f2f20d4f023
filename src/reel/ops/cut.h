// Views made of integers and slices, which view.cpp and the index planner share.
#pragma once
#include <reel/core/index.h>
#include <reel/ops/region.h>

#include <algorithm>

namespace reel {

/// Checks a position on an axis of `size`, and counts it from the front.
inline int64_t resolve_position(const Op& op, int64_t position, int axis, int64_t size) {
  if (position < -size || position >= size) {
    op.fail<IndexError>("index {} is out of range for axis {} of size {}", position, axis, size);
  }
  return position < 0 ? position + size : position;
}

/// The positions that a slice takes.
struct Run {
  int64_t first, length, step;
};

inline Run resolve_slice(const Op& op, const Slice& slice, int64_t size) {
  const int64_t step = slice.step;
  if (step == 0) op.fail<ValueError>("the step cannot be zero");
  // Going backwards, the range is shifted down by one, so that -1 means "before the first".
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto clip = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + size : bound, lowest, size + lowest); };
  const int64_t first = slice.start ? clip(*slice.start) : step > 0 ? 0 : size - 1;
  const int64_t end = slice.stop ? clip(*slice.stop) : step > 0 ? size : -1;
  const bool is_empty = step > 0 ? end <= first : end >= first;
  return {first, is_empty ? 0 : (end - first + (step > 0 ? -1 : 1)) / step + 1, step};
}

template <class MakeLayout>
Tensor finish_view(Op& op, const Tensor& x, const MakeLayout& make_layout) {
  Tensor view = make_view(x, make_layout);
  freeze_if_unrecorded(view, x);
  return op.finish(std::move(view));
}

/// A view of some of the elements of `x`, whose gradient is added in place to that part of the gradient of `x`.
template <class Cut>
Tensor partial_view(Op& op, const Tensor& x, const Cut& cut) {
  const Layout& layout = x.impl().layout;
  if (op.is_tracked()) {
    // A write through a view lays the gradient out as the base is. Agreeing with it spares a copy per step.
    const Layout frame = x.is_contiguous() || layout.is_dense() ? layout : Layout::row_major(layout.shape);
    op.record(pass_into_region, Ref<const Region>(make_ref<Region>(frame, cut(frame))));
  }
  return finish_view(op, x, [&] { return cut(layout); });
}

}  // namespace reel
