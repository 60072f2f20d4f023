// The gather and the scatter that all indexing ops share. Each is the other's gradient.
#pragma once
#include <reel/ops/transfer.h>

namespace reel {

/// How an index pairs the elements of a table with those of a dense tensor of values.
enum class Pairing : uint8_t {
  rows,      ///< One list of positions, of any shape, serves every lane.
  elements,  ///< The index has the shape of the values, which is the table's except along the axis.
  distinct,  ///< Likewise, and no lane of it names a position twice.
};

struct Picking {
  const char* op;  ///< The name in errors.
  int axis;
  Pairing pairing = Pairing::rows;
  bool wraps = true;      ///< Positions count from the end when negative. Ids do not.
  int span = 1;           ///< For `rows`: the index counts, row-major, through this many axes from `axis` on.
  int named_axis = axis;  ///< The axis in errors.
};

/// Throws a `TypeError` unless `index` is int32 or int64.
void check_index_dtype(const Op& op, const Tensor& index);

/// Has every entry of `index` checked, as a gather would, without waiting for a GPU.
void check_indices(const Op& op, const Tensor& index, IndexBounds bounds);

/// The int64 row-major position of [outer, index], where `index` is a valid position on an axis of `size`.
Tensor append_index(const Operand& outer, const Operand& index, int64_t size);

/// The shape of the values that `index` pairs with a table of shape `table`.
Shape picked_shape(const Shape& table, const Tensor& index, Picking picking);

/// The picked elements of `table`, as `shape`, which has as many elements as `picked_shape`. Finishes `op`, whose first
/// input is the table.
Tensor gather(Op& op, const Tensor& table, const Tensor& index, Picking picking, const Shape& shape);
/// The same as an op of its own, in `picked_shape`.
Tensor gather(const Tensor& table, const Tensor& index, Picking picking);

/// The same as `gather(view, ...)` for a view into `whole`. A few picks from a contiguous `whole` pass their gradient
/// straight to it, at a cost that does not depend on the size of the view.
Tensor gather_through(const Tensor& whole, const Tensor& view, const Tensor& index, Picking picking);

/// `table` with `values` added or assigned at the picks; `combine` is one of those two. The values are broadcast to
/// `picked_shape` and cast. Of repeated targets the last assigned wins, and only it gets a gradient.
/// `Target::existing` is for a table from a user, who finds it unchanged after a bad index even if it was moved in.
Tensor scatter(const Input& table, const Tensor& index, const Operand& values, Picking picking, Combine combine,
               Target target = Target::fresh);
/// The same in place, at a cost that does not depend on the size of the table, backward included.
void scatter_in_place(const Tensor& table, const Tensor& index, const Operand& values, Picking picking,
                      Combine combine);

/// The bare kernel, with any rule. It records nothing, and `values` has the elements of `picked_shape` and overlaps
/// nothing. `Target::fresh` is for a table that the op owns. `scale` is that of `ScatterCall`.
void scatter_elements(const Op& op, const Tensor& table, const Tensor& index, const Tensor& values, Picking picking,
                      Combine combine, Target target, double scale = 1);

/// Adds `values` in place to the picked elements of the gradient of input 0. A large leaf keeps them as rows.
void pass_into_picks(Backward& pass, Tensor values, const Tensor& index, Picking picking);

/// The rule of a gather.
inline constexpr auto scatter_gradient = [](Backward& pass, const Tensor& index, Picking picking) {
  pass_into_picks(pass, pass.last_grad(), index, picking);
};

}  // namespace reel
