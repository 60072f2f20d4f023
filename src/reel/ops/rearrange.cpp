#include <reel/autograd/grad_mode.h>
#include <reel/core/constant.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/rearrange.h>
#include <reel/ops/reduction.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

Tensor reversed(const Tensor& x, int axis) { return slice(x, axis, None, None, -1); }

// Copies each block that the axes from `axis` on cut `x` into. There is a shift for every axis, less than its size.
void copy_rolled(const Tensor& out, const Tensor& x, const Shape& shifts, int axis) {
  while (axis < shifts.rank() && shifts[axis] == 0) ++axis;
  if (axis == shifts.rank()) return copy_elements(out, x);
  const int64_t shift = shifts[axis];
  copy_rolled(slice(out, axis, 0, shift), slice(x, axis, -shift, None), shifts, axis + 1);
  copy_rolled(slice(out, axis, shift, None), slice(x, axis, 0, -shift), shifts, axis + 1);
}

// One side of one axis of `pad`.
struct Margin {
  int axis;
  int64_t width;
  bool is_before;

  // Side 0 is before the last axis, side 1 after it, and so on towards the first axis.
  Margin(const Tensor& x, const Shape& widths, int side)
      : axis(x.shape().rank() - 1 - side / 2), width(widths[side]), is_before(side % 2 == 0) {}

  Tensor part_of(const Tensor& padded) const { return edge(padded, is_before, 0, width); }
  Tensor cut_from(const Tensor& x, int64_t count) const {
    return narrow(x, axis, is_before ? count : 0, sizes::subtract("pad", x.shape()[axis], count));
  }

  // The elements that the margin copies, in its order or to be broadcast to it.
  Tensor source_in(const Tensor& inside, PadMode mode) const {
    if (mode == PadMode::reflect) return reversed(edge(inside, is_before, 1, width), axis);
    return mode == PadMode::replicate ? edge(inside, is_before, 0, 1) : edge(inside, !is_before, 0, width);
  }

 private:
  Tensor edge(const Tensor& x, bool at_front, int64_t skipped, int64_t count) const {
    const int64_t first = at_front ? skipped : x.size(axis) - skipped - count;
    return slice(x, axis, first, first + count);
  }
};

// `padded` without its margins on the two sides from `side`.
Tensor inside_of(const Tensor& padded, const Shape& widths, int side) {
  const Margin before(padded, widths, side);
  return slice(padded, before.axis, before.width, padded.size(before.axis) - widths[side + 1]);
}

// Fills the margins of the sides before `end`, innermost axis first, so that corners copy what is already there.
void fill_padded(const Tensor& out, const Tensor& x, const Shape& widths, int end, PadMode mode, const Scalar& value) {
  if (end == 0) return copy_elements(out, x);
  const Tensor inside = inside_of(out, widths, end - 2);
  fill_padded(inside, x, widths, end - 2, mode, value);
  for (int side = end - 2; side < end; ++side) {
    const Margin margin(out, widths, side);
    if (margin.width == 0) continue;
    if (mode == PadMode::constant) {
      fill_elements(margin.part_of(out), value);
    } else {
      copy_elements(margin.part_of(out), margin.source_in(inside, mode));
    }
  }
}

// Adds the gradient of each margin to that of its source.
constexpr auto fold_margins = [](Backward& pass, const Shape& widths, PadMode mode) {
  Tensor total = mode == PadMode::constant ? pass.grad() : pass.grad().clone();
  for (int first = widths.rank() - 2; first >= 0; first -= 2) {
    const Tensor inside = inside_of(total, widths, first);
    for (int side = first; mode != PadMode::constant && side < first + 2; ++side) {
      const Margin margin(total, widths, side);
      if (margin.width == 0) continue;
      const Tensor part = margin.part_of(total);
      margin.source_in(inside, mode) += mode == PadMode::replicate ? sum(part, margin.axis, true) : part;
    }
    total = inside;
  }
  pass.pass(0, std::move(total));
};

// `pad`, with no negative width.
Tensor widen(const Tensor& x, const Shape& widths, PadMode mode, const Scalar& value) {
  Op op("pad", x);
  Shape shape = x.shape();
  for (int side = 0; side < widths.rank(); ++side) {
    const Margin margin(x, widths, side);
    const int64_t size = x.shape()[margin.axis];
    const int64_t reach = mode == PadMode::reflect                 ? sizes::add(op.name(), size, -1)
                          : mode == PadMode::circular || size == 0 ? size
                                                                   : INT64_MAX;
    if (mode != PadMode::constant && !sizes::at_most(margin.width, sizes::max(reach, 0))) {
      op.fail<ValueError>("the width {} is too large for this mode on axis {} of size {}", sizes::text(margin.width),
                          margin.axis, sizes::text(size));
    }
    shape[margin.axis] = sizes::add(op.name(), shape[margin.axis], margin.width);
  }
  op.record(fold_margins, widths, mode);
  Tensor out = op.output(shape, x.dtype());
  const NoGrad guard;
  if (has_data(out)) fill_padded(out, x, widths, widths.rank(), mode, value);
  return op.finish(std::move(out));
}

Tensor triangle(const char* name, const Input& x, int64_t diagonal, bool is_lower) {
  const Op op(name, x.tensor());
  const Shape& shape = x.tensor().shape();
  if (shape.rank() < 2) op.fail<ValueError>("the input has shape {}, but needs at least two axes", to_string(shape));
  if (!has_data(x.tensor())) return x.tensor().clone();
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape.back();
  // The mask is constant along diagonals, so each of its rows is a window on one short list.
  const Tensor diagonals = arange(-rows, columns, int64, op.device());
  const Tensor kept = is_lower ? diagonals <= diagonal : diagonals >= diagonal;
  return where(make_view(kept, [&] { return Layout{{rows, columns}, {-1, 1}, rows}; }), x, false);
}

}  // namespace

Tensor flip(const Tensor& x, const Axes& axes) {
  REEL_DEFER(flip, x, axes);
  Op op("flip", x);
  op.record([](Backward& pass, const Axes& flipped) { pass.pass(0, flip(pass.grad(), flipped)); }, axes);
  Tensor view = x.detach();
  unsigned seen = 0;
  for (const int64_t axis : axes.list()) {
    const int along = op.lane_axis(axis, x);
    if ((seen >> along & 1U) != 0) op.fail<ValueError>("axis {} is named twice in {}", axis, to_string(axes.list()));
    seen |= 1U << along;
    if (x.dim() > 0) view = reversed(view, along);
  }
  return op.finish(copy_of(op, view, x.dtype()));
}

Tensor roll(const Tensor& x, int64_t shift, std::optional<Axis> axis) {
  REEL_DEFER(roll, x, shift, axis);
  if (axis) return roll(x, Shape{shift}, Axes(*axis));
  if (!x.defined()) Tensor::throw_empty("roll");
  return reshape(roll(flatten(x), Shape{shift}, Axes(0)), x.shape());
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes) {
  REEL_DEFER(roll, x, shifts, axes);
  Op op("roll", x);
  if (shifts.rank() != axes.list().rank()) {
    op.fail<ValueError>("the shifts {} and the axes {} differ in number", to_string(shifts), to_string(axes.list()));
  }
  Shape by_axis;
  for (int axis = 0; axis < x.dim(); ++axis) by_axis.push_back(0);
  Shape back = shifts;
  for (int i = 0; i < shifts.rank(); ++i) {
    const int along = op.lane_axis(axes.list()[i], x);
    if (!has_data(x) || x.numel() == 1) continue;
    const int64_t size = x.shape()[along];
    back[i] = -(shifts[i] % size);
    by_axis[along] = (by_axis[along] - back[i] + size) % size;
  }
  op.record(
      [](Backward& pass, const Shape& undo, const Axes& rolled) { pass.pass(0, roll(pass.grad(), undo, rolled)); },
      back, axes);
  Tensor out = op.output(x.shape(), x.dtype());
  copy_rolled(out, x.detach(), by_axis, 0);
  return op.finish(std::move(out));
}

Tensor pad(const Tensor& x, const Shape& widths, PadMode mode, const Scalar& value) {
  REEL_DEFER(pad, x, widths, mode, value);
  const Op op("pad", x);
  if (widths.rank() % 2 != 0 || widths.rank() > 2 * x.dim()) {
    op.fail<ValueError>("the widths {} are not pairs for the last axes of {}", to_string(widths), to_string(x.shape()));
  }
  if (mode != PadMode::constant && value.complex() != 0.0) op.fail<ValueError>("only the constant mode takes a value");
  check_fits(op.name(), value, x.dtype());
  Tensor kept = x;
  Shape margins = widths;
  for (int side = 0; side < widths.rank(); ++side) {
    const Margin margin(x, widths, side);
    if (sizes::at_most(0, margin.width)) continue;
    if (!sizes::at_most(0, sizes::add(op.name(), kept.shape()[margin.axis], margin.width))) {
      op.fail<ValueError>("the widths {} cut more than axis {} of size {} has", to_string(widths), margin.axis,
                          sizes::text(x.shape()[margin.axis]));
    }
    kept = margin.cut_from(kept, sizes::subtract(op.name(), 0, margin.width));
    margins[side] = 0;
  }
  return widen(kept, margins, mode, value);
}

Tensor tril(const Input& x, int64_t diagonal) {
  REEL_DEFER(tril, x, diagonal);
  return triangle("tril", x, diagonal, true);
}

Tensor triu(const Input& x, int64_t diagonal) {
  REEL_DEFER(triu, x, diagonal);
  return triangle("triu", x, diagonal, false);
}

}  // namespace reel
