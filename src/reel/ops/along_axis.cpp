#include <reel/ops/along_axis.h>
#include <reel/ops/picks.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

struct Lanewise {
  Tensor table, index;
  Picking picking;
};

// Broadcasts the two along the other axes. The table is left empty if `x` serves as it is.
Lanewise pair_lanes(const char* name, const Tensor& x, const Tensor& index, Axis axis, bool may_expand) {
  const Op op(name, x, index);
  check_index_dtype(op, index);
  const int along = op.lane_axis(axis, x);
  if (x.dim() == 0 && index.dim() == 0) return {unsqueeze(x, 0), index, {name, 0}};

  Shape lanes = x.dim() == index.dim() ? x.shape().with(along, 1) : Shape{};
  if (lanes.empty() || !sizes::broadcast(lanes, index.shape()) ||
      (!may_expand && !sizes::match(lanes.with(along, x.shape()[along]), x.shape()))) {
    op.fail<ValueError>("the index {} must have the rank of the input {}, and broadcast to it along all but axis {}",
                        to_string(index.shape()), to_string(x.shape()), along);
  }
  const Shape table = lanes.with(along, x.shape()[along]);
  Lanewise paired{table == x.shape() ? Tensor{} : expand(x, table), index, {name, along, Pairing::elements}};
  if (has_data(index) && index.numel() == lanes[along]) {
    // All lanes share one list, so whole rows can move.
    paired.picking.pairing = Pairing::rows;
    if (index.dim() > 1) paired.index = flatten(index);
  } else if (lanes != index.shape()) {
    paired.index = expand(index, lanes);
    if (!has_data(paired.index)) check_indices(op, index, {name, x.shape()[along], along, true});
  }
  return paired;
}

}  // namespace

Tensor take_along_axis(const Tensor& x, const Tensor& index, Axis axis) {
  REEL_DEFER(take_along_axis, x, index, axis);
  const auto [table, picks, picking] = pair_lanes("take_along_axis", x, index, axis, true);
  return gather(table.defined() ? table : x, picks, picking);
}

Tensor put_along_axis(const Input& x, const Tensor& index, const Operand& values, Axis axis) {
  REEL_DEFER(put_along_axis, x, index, values, axis);
  const auto [table, picks, picking] = pair_lanes("put_along_axis", x.tensor(), index, axis, false);
  if (table.defined()) return squeeze(scatter(table, picks, values, picking, Combine::assign));
  return scatter(x, picks, values, picking, Combine::assign, Target::existing);
}

const Tensor& put_along_axis_(const Tensor& x, const Tensor& index, const Operand& values, Axis axis) {
  REEL_DEFER(put_along_axis_, x, index, values, axis);
  const auto [table, picks, picking] = pair_lanes("put_along_axis_", x, index, axis, false);
  scatter_in_place(table.defined() ? table : x, picks, values, picking, Combine::assign);
  return x;
}

}  // namespace reel
