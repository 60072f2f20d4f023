// How a tensor's elements lie in its storage.
#pragma once
#include <reel/core/shape.h>

#include <optional>

namespace REEL_PUBLIC reel {

/// Element [i, j, ...] is at `offset + i * strides[0] + j * strides[1] + ...`. Members take axes and positions that
/// are already checked and not negative.
struct Layout {
  Shape shape;
  Strides strides;
  int64_t offset = 0;

  static Layout row_major(const Shape& shape);

  int rank() const { return shape.rank(); }
  int64_t numel() const;

  /// Row-major with no gaps. Axes of size 1 do not count, and an empty layout is contiguous.
  bool is_contiguous() const;
  /// Contiguous in some order of its axes.
  bool is_dense() const;
  /// Several positions share an element, as after `expanded`.
  bool repeats() const;

  /// The offsets of the first and the last element in memory.
  struct Extent {
    int64_t first, last;
  };
  Extent extent() const;

  /// Whether two layouts of one storage may share an element. It errs only towards true.
  bool may_overlap(const Layout& other) const;
  /// Whether each position is the same element in both.
  bool same_elements(const Layout& other) const;

  /// The step along `axis` of a tensor of rank `wider` that this one is broadcast to.
  int64_t broadcast_stride(int axis, int wider) const {
    const int own = axis - (wider - rank());
    return own < 0 || shape[own] == 1 ? 0 : strides[own];
  }

  /// The axes, from the one with the smallest step to the one with the largest.
  Shape axes_inside_out() const;

  Layout selected(int axis, int64_t position) const {
    return {shape.without(axis), strides.without(axis), offset + position * strides[axis]};
  }
  Layout sliced(int axis, int64_t start, int64_t length, int64_t step = 1) const;
  Layout permuted(const Shape& axes) const;
  Layout expanded(const Shape& wider) const;
  /// The same elements in the same row-major order, if strides can express that.
  std::optional<Layout> reshaped(const Shape& other) const;
};

inline int64_t Layout::numel() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

inline bool Layout::is_contiguous() const {
  int64_t expected = 1;
  bool in_order = true;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    in_order = in_order && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return in_order || expected == 0;
}

}  // namespace reel
