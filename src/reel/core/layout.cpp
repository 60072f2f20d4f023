#include <reel/core/layout.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace reel {

Layout Layout::row_major(const Shape& shape) {
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Shape Layout::axes_inside_out() const {
  Shape axes;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    int at = axes.rank();
    axes.push_back(axis);
    for (; at > 0 && std::abs(strides[axes[at - 1]]) > std::abs(strides[axis]); --at) std::swap(axes[at], axes[at - 1]);
  }
  return axes;
}

bool Layout::is_dense() const {
  int64_t expected = 1;
  for (const int64_t axis : axes_inside_out()) {
    if (shape[axis] != 1 && strides[axis] != expected) return numel() == 0;
    expected *= shape[axis];
  }
  return true;
}

bool Layout::repeats() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) return numel() != 0;
  }
  return false;
}

Layout::Extent Layout::extent() const {
  Extent result{offset, offset};
  for (int axis = 0; axis < rank(); ++axis) {
    (strides[axis] < 0 ? result.first : result.last) += strides[axis] * (shape[axis] - 1);
  }
  return result;
}

bool Layout::may_overlap(const Layout& other) const {
  if (numel() == 0 || other.numel() == 0) return false;
  const Extent ours = extent();
  const Extent theirs = other.extent();
  if (ours.last < theirs.first || theirs.last < ours.first) return false;
  // Interleaved layouts, such as two columns, miss each other if every step is a multiple of some number and the
  // distance between their starts is not.
  int64_t common = 0;
  for (const Layout* layout : {this, &other}) {
    for (int axis = 0; axis < layout->rank(); ++axis) {
      if (layout->shape[axis] > 1) common = std::gcd(common, layout->strides[axis]);
    }
  }
  return common == 0 || (offset - other.offset) % common == 0;
}

bool Layout::same_elements(const Layout& other) const {
  if (offset != other.offset || shape != other.shape) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Layout Layout::sliced(int axis, int64_t start, int64_t length, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = length;
  // A step or a start that no element uses may be large enough to overflow.
  if (length > 1) result.strides[axis] *= step;
  if (length > 0) result.offset += start * strides[axis];
  return result;
}

Layout Layout::permuted(const Shape& axes) const {
  Layout result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

Layout Layout::expanded(const Shape& wider) const {
  Layout result{wider, wider, offset};
  for (int axis = 0; axis < wider.rank(); ++axis) result.strides[axis] = broadcast_stride(axis, wider.rank());
  return result;
}

std::optional<Layout> Layout::reshaped(const Shape& other) const {
  Layout result = row_major(other);
  result.offset = offset;
  if (is_contiguous()) return result;

  // From the inside out, each new axis takes its elements from a run of old axes that step evenly.
  int next = rank() - 1;
  int64_t run_left = 1;
  int64_t stride = 1;
  for (int axis = other.rank() - 1; axis >= 0; --axis) {
    for (; run_left % other[axis] != 0; --next) {
      if (shape[next] == 1) continue;
      if (run_left == 1) stride = strides[next];
      if (strides[next] != stride * run_left) return std::nullopt;
      run_left *= shape[next];
    }
    result.strides[axis] = stride;
    stride *= other[axis];
    run_left /= other[axis];
  }
  return result;
}

}  // namespace reel
