#include <reel/ops/cut.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

#include <algorithm>
#include <bit>

namespace reel {
namespace {

Tensor sliced(Op& op, const Tensor& x, int axis, Run run) {
  return partial_view(op, x, [&](const Layout& whole) { return whole.sliced(axis, run.first, run.length, run.step); });
}

Tensor selected(const char* name, const Tensor& x, Axis along, int64_t position) {
  REEL_DEFER(selected, name, x, along, position);
  Op op(name, x);
  if (x.dim() == 0) op.fail<TooManyIndices>("too many indices for a 0-D tensor; read it with item()");
  const int axis = op.axis(along, x.dim());
  position = resolve_position(op, position, axis, x.shape()[axis]);
  return partial_view(op, x, [&](const Layout& whole) { return whole.selected(axis, position); });
}

// `shape` has as many elements as `x`.
Tensor reshaped(Op& op, const Tensor& x, const Shape& shape) {
  if (x.is_placeholder()) return view_of_placeholder(x, shape);
  op.record([](Backward& pass) { pass.pass(0, reshape(pass.grad(), pass.input(0).shape)); });
  if (const std::optional<Layout> layout = x.impl().layout.reshaped(shape)) {
    return finish_view(op, x, [&] { return *layout; });
  }
  Tensor copy = copy_of(op, x, x.dtype());
  copy.impl().layout = Layout::row_major(shape);
  return op.finish(std::move(copy));
}

Tensor permuted(Op& op, const Tensor& x, const Shape& axes) {
  op.record(
      [](Backward& pass, const Shape& order) {
        Shape inverse = order;
        for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
        pass.pass(0, permute(pass.grad(), inverse));
      },
      axes);
  return finish_view(op, x, [&] { return x.impl().layout.permuted(axes); });
}

}  // namespace

Tensor select(const Tensor& x, Axis axis, int64_t position) { return selected("select", x, axis, position); }

Tensor index_select_strided(const Tensor& x, int64_t position, Axis axis) {
  return selected("index_select_strided", x, axis, position);
}

Tensor slice(const Tensor& x, Axis axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
  REEL_DEFER(slice, x, axis, start, stop, step);
  Op op("slice", x);
  if (x.dim() == 0) op.fail<TooManyIndices>("too many indices for a 0-D tensor");
  const int along = op.axis(axis, x.dim());
  return sliced(op, x, along, resolve_slice(op, Slice(start, stop, step), x.shape()[along]));
}

Tensor narrow(const Tensor& x, Axis axis, int64_t start, int64_t length) {
  REEL_DEFER(narrow, x, axis, start, length);
  Op op("narrow", x);
  const int along = op.axis(axis, x.dim());
  const int64_t size = x.shape()[along];
  op.refuse_negative("length", length);
  const int64_t first = sizes::from_front(op.name(), start, size);
  if (!sizes::at_most(0, first) || !sizes::at_most(length, sizes::subtract(op.name(), size, first))) {
    op.fail<IndexError>("{} positions from {} are out of range for axis {} of size {}", sizes::text(length),
                        sizes::text(start), along, sizes::text(size));
  }
  return sliced(op, x, along, {first, length, 1});
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  REEL_DEFER(reshape, x, shape);
  Op op("reshape", x);
  return reshaped(op, x, infer_shape(op.name(), shape, element_count(x)));
}

Tensor flatten(const Tensor& x, Axis first, Axis last) {
  REEL_DEFER(flatten, x, first, last);
  Op op("flatten", x);
  const int begin = op.lane_axis(first, x);
  const int end = std::min(op.lane_axis(last, x) + 1, x.shape().rank());
  if (x.dim() > 0 && begin >= end) op.fail<ValueError>("axis {} comes after axis {}", first.value(), last.value());
  Shape shape;
  for (int axis = 0; axis < begin; ++axis) shape.push_back(x.shape()[axis]);
  shape.push_back(sizes::product(op.name(), x.shape(), begin, end));
  for (int axis = end; axis < x.dim(); ++axis) shape.push_back(x.shape()[axis]);
  return reshaped(op, x, shape);
}

Tensor squeeze(const Tensor& x) {
  REEL_DEFER(squeeze, x);
  Op op("squeeze", x);
  Shape shape;
  for (const int64_t size : x.shape()) {
    if (op.known(size, "whether its axis goes") != 1) shape.push_back(size);
  }
  return reshaped(op, x, shape);
}

Tensor squeeze(const Tensor& x, Axis axis) {
  REEL_DEFER(squeeze, x, axis);
  Op op("squeeze", x);
  const int along = op.lane_axis(axis, x);
  return reshaped(op, x, x.dim() > 0 && sizes::match(x.shape()[along], 1) ? x.shape().without(along) : x.shape());
}

Tensor unsqueeze(const Tensor& x, Axis axis) {
  REEL_DEFER(unsqueeze, x, axis);
  Op op("unsqueeze", x);
  if (x.dim() == kMaxRank) op.fail<ValueError>("a tensor can have at most {} axes", kMaxRank);
  return reshaped(op, x, x.shape().with_new(op.axis(axis, x.dim() + 1), 1));
}

Tensor transpose(const Tensor& x, Axis first, Axis second) {
  REEL_DEFER(transpose, x, first, second);
  Op op("transpose", x);
  const int a = op.lane_axis(first, x);
  const int b = op.lane_axis(second, x);
  Shape axes;
  for (int axis = 0; axis < x.dim(); ++axis) axes.push_back(axis == a ? b : axis == b ? a : axis);
  return permuted(op, x, axes);
}

Tensor permute(const Tensor& x, const Shape& axes) {
  REEL_DEFER(permute, x, axes);
  Op op("permute", x);
  Shape order;
  unsigned seen = 0;
  if (axes.rank() == x.dim()) {
    for (const int64_t axis : axes) {
      order.push_back(op.axis(axis, x.dim()));
      seen |= 1U << order.back();
    }
  }
  if (axes.rank() != x.dim() || std::popcount(seen) != x.dim()) {
    op.fail<ValueError>("{} does not name each axis of shape {} once", to_string(axes), to_string(x.shape()));
  }
  return permuted(op, x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  REEL_DEFER(expand, x, shape);
  Op op("expand", x);
  Shape wider = shape;
  const int added = shape.rank() - x.shape().rank();
  for (int axis = std::max(added, 0); added >= 0 && axis < shape.rank(); ++axis) {
    if (shape[axis] == -1) wider[axis] = x.shape()[axis - added];
  }
  sizes::count(op.name(), wider);
  if (!sizes::fits(x.shape(), wider)) {
    op.fail<ValueError>("the shape {} does not broadcast to {}", to_string(x.shape()), to_string(shape));
  }
  op.record(pass_through);
  return finish_view(op, x, [&] { return x.impl().layout.expanded(wider); });
}

}  // namespace reel
