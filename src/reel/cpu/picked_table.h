// The table of some picks, taken as a whole.
#pragma once
#include <reel/cpu/kernels.h>

namespace reel::cpu {

inline int64_t table_elements(const Picks& picks) {
  return picks.outer.count * picks.indices.bounds.size * picks.inner.count;
}

inline int64_t value_elements(const Picks& picks) { return picks.outer.count * picks.count * picks.inner.count; }

/// Calls `visit(size, stride)` for the axes of the table, innermost first.
template <class Visit>
void for_each_table_axis(const Picks& picks, const Visit& visit) {
  for (int axis = 0; axis < picks.inner.rank; ++axis) visit(picks.inner.sizes[axis], picks.inner.strides[axis][0]);
  visit(picks.indices.bounds.size, picks.stride);
  for (int axis = 0; axis < picks.outer.rank; ++axis) visit(picks.outer.sizes[axis], picks.outer.strides[axis][0]);
}

/// The same picks, on a contiguous table at `data`.
inline Picks on_contiguous_table(const Picks& picks, void* data) {
  Picks result = picks;
  result.table = data;
  result.stride = picks.inner.count;
  result.inner = result.outer = {};
  result.inner.add_outer(picks.inner.count, {1});
  result.outer.add_outer(picks.outer.count, {picks.indices.bounds.size * picks.inner.count});
  return result;
}

/// Copies the table, which is not empty, to a contiguous array of any dtype.
inline void copy_from_table(Buffer contiguous, const Picks& picks) {
  Loop<2> loop;
  for_each_table_axis(picks, [&](int64_t size, int64_t stride) { loop.add_outer(size, {loop.count, stride}); });
  copy({contiguous, {picks.table, picks.dtype}, loop, false});
}

inline void copy_to_table(const Picks& picks, Buffer contiguous) {
  Loop<2> loop;
  for_each_table_axis(picks, [&](int64_t size, int64_t stride) { loop.add_outer(size, {stride, loop.count}); });
  copy({{picks.table, picks.dtype}, contiguous, loop, false});
}

}  // namespace reel::cpu
