// Two-dimensional windows on strided arrays: how a nest of loops is cut into them, and how they are copied.
#pragma once
#include <reel/core/calls.h>

#include <algorithm>
#include <cstdlib>

namespace reel::cpu {

struct Extent {
  int64_t columns, rows;

  int64_t count() const { return columns * rows; }
};

/// Element (row, column) lies `row * pitch + column * step` elements from `data`.
struct Panel {
  void* data;
  DType dtype;
  int64_t step, pitch;

  Panel at(int64_t offset) const {
    return {static_cast<std::byte*>(data) + offset * size_of(dtype), dtype, step, pitch};
  }
  Panel flipped() const { return {data, dtype, pitch, step}; }
  /// Whether the rows form one contiguous array.
  bool is_flat(Extent extent) const {
    return (step == 1 || extent.columns == 1) && (pitch == extent.columns || extent.rows == 1);
  }
};

/// Room on the stack where a kernel gets an operand in the dtype and order that it wants.
struct alignas(64) Tile {
  /// A few fit in the first-level cache together, and one takes much longer to fill than to set up.
  static constexpr int64_t kBytes = 8192;

  std::array<std::byte, kBytes> bytes;

  Panel panel(DType dtype, int64_t columns) { return {bytes.data(), dtype, 1, columns}; }
};

/// out = in, on the calling thread, through `convert` if the dtypes differ. The two do not overlap.
void transfer(const Panel& out, const Panel& in, Extent extent);

/// The part of `transfer` for equal dtypes.
void move(const Panel& out, const Panel& in, Extent extent);

/// `move` for a panel far larger than the first-level cache, in which the output's rows and the input's columns are
/// contiguous. If `bypass_cache`, the output goes straight to memory, which saves reading it first.
void transpose_large(const Panel& out, const Panel& in, Extent extent, bool bypass_cache);

/// The part of `transfer` for contiguous arrays. Null for a pair that must pass through a third dtype.
using CastKernel = void (*)(void* out, const void* in, int64_t count);
CastKernel cast_kernel(DType to, DType from);

/// Cuts a loop into numbered panels. Columns run along its innermost axis.
template <int N>
class Panels {
 public:
  using Offsets = typename Loop<N>::Offsets;

  explicit Panels(const Loop<N>& loop) : strides_{loop.strides[0], Offsets{}}, whole_{loop.sizes[0], 1} {
    if (loop.rank == 1) return;
    const int row_axis = choose_row_axis(loop);
    strides_[1] = loop.strides[row_axis];
    whole_.rows = loop.sizes[row_axis];
    for (int axis = 1; axis < loop.rank; ++axis) {
      if (axis != row_axis) outer_.add_outer(loop.sizes[axis], loop.strides[axis]);
    }
  }

  /// The extent before it is cut.
  Extent whole() const { return whole_; }
  /// Operand `i`, at its first element.
  Panel panel(int i, void* data, DType dtype) const { return {data, dtype, strides_[0][i], strides_[1][i]}; }

  /// Limits a panel to `capacity` elements, and returns the number of panels. Where an operand is transposed, a panel
  /// is `transposed_columns` wide if the loop has enough rows to fill it. Both numbers are powers of two.
  int64_t cut(int64_t capacity, int64_t transposed_columns = kTransposedColumns) {
    block_ = whole_;
    if (whole_.count() <= capacity) return outer_.count;
    const int64_t widest = transposed_ ? std::max(transposed_columns, capacity / whole_.rows) : capacity;
    block_.columns = std::min(whole_.columns, widest);
    block_.rows = capacity / block_.columns;
    if (block_.rows > kRowMultiple) block_.rows -= block_.rows % kRowMultiple;
    across_ = (whole_.columns - 1) / block_.columns + 1;
    down_ = (whole_.rows - 1) / block_.rows + 1;
    return across_ * down_ * outer_.count;
  }

  /// Calls `body(offsets, extent)` for the panels from `begin` to `end`.
  template <class Body>
  void visit(int64_t begin, int64_t end, const Body& body) const {
    int64_t column = begin == 0 ? 0 : begin % across_ * block_.columns;
    int64_t row = begin == 0 ? 0 : begin / across_ % down_ * block_.rows;
    int64_t sheet = begin == 0 ? 0 : begin / across_ / down_;
    for (int64_t number = begin; number < end; ++number) {
      Offsets offsets = outer_.offsets(sheet);
      for (int i = 0; i < N; ++i) offsets[i] += column * strides_[0][i] + row * strides_[1][i];
      body(offsets,
           Extent{std::min(block_.columns, whole_.columns - column), std::min(block_.rows, whole_.rows - row)});
      column += block_.columns;
      if (column < whole_.columns) continue;
      column = 0;
      row += block_.rows;
      if (row < whole_.rows) continue;
      row = 0;
      ++sheet;
    }
  }

 private:
  /// Enough to use whole cache lines along the rows, and few enough to leave rows for the same along the columns.
  static constexpr int64_t kTransposedColumns = 64;
  /// Keeps a flat panel a whole number of vectors.
  static constexpr int64_t kRowMultiple = 16;
  /// A panel with fewer elements costs more to set up than a walk against the order of memory does.
  static constexpr int64_t kSmallPanel = 32;

  int choose_row_axis(const Loop<N>& loop) {
    for (int i = 0; i < N; ++i) {
      int densest = 0;
      for (int axis = 1; axis < loop.rank; ++axis) {
        const int64_t stride = std::abs(loop.strides[axis][i]);
        if (stride != 0 && stride < std::abs(loop.strides[densest][i])) densest = axis;
      }
      transposed_ = densest != 0;
      if (transposed_ && loop.sizes[0] * loop.sizes[densest] >= kSmallPanel) return densest;
    }
    if (loop.sizes[0] * loop.sizes[1] >= kSmallPanel) return 1;
    return static_cast<int>(std::max_element(&loop.sizes[1], loop.sizes.data() + loop.rank) - loop.sizes.data());
  }

  std::array<Offsets, 2> strides_;
  Extent whole_;
  Extent block_{};
  int64_t across_ = 1;
  int64_t down_ = 1;
  bool transposed_ = false;  // Some operand is denser down its columns than along its rows.
  Loop<N> outer_;
};

}  // namespace reel::cpu
