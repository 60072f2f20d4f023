// Views made of integers and slices, which view.cpp and the index planner share.
#pragma once
#include <reel/core/index.h>
#include <reel/ops/region.h>

#include <algorithm>

namespace reel {

/// Checks a position on an axis of `size`, and counts it from the front.
inline int64_t resolve_position(const Op& op, int64_t position, int axis, int64_t size) {
  const int64_t place = sizes::from_front(op.name(), position, size);
  if (!sizes::at_most(0, place) || !sizes::below(place, size)) {
    op.fail<IndexError>("index {} is out of range for axis {} of size {}", sizes::text(position), axis,
                        sizes::text(size));
  }
  return place;
}

/// The positions that a slice takes. If there are none, `first` may be anything.
struct Run {
  int64_t first, length, step;
};

inline Run resolve_slice(const Op& op, const Slice& slice, int64_t size) {
  const char* const name = op.name();
  const int64_t step = op.known(slice.step, "the direction of the slice");
  if (step == 0) op.fail<ValueError>("the step cannot be zero");
  // Going backwards, the range is shifted down by one, so that -1 means "before the first".
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = sizes::add(name, size, lowest);
  const auto& [lower, upper] = step > 0 ? std::tie(slice.start, slice.stop) : std::tie(slice.stop, slice.start);
  const int64_t low = lower ? sizes::max(sizes::from_front(name, *lower, size), lowest) : lowest;
  const int64_t high = upper ? sizes::min(sizes::from_front(name, *upper, size), highest) : highest;
  const int64_t length = sizes::steps(name, sizes::subtract(name, high, low), std::abs(std::max(step, -INT64_MAX)));
  return {step > 0 ? low : high, length, step};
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
