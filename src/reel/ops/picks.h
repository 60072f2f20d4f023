// The gather and the scatter-add that indexing ops share. Each is the other's gradient.
#pragma once
#include <reel/ops/op.h>

namespace reel {

/// How an index pairs the elements of a table with those of a dense tensor of values.
enum class Pairing : uint8_t {
  rows,         ///< One list of positions serves every lane.
  elements,     ///< The index has the shape of the values.
  permutation,  ///< Likewise, and each lane of it names every position once.
};

struct Picking {
  const char* op;  ///< The name in errors.
  int axis;
  Pairing pairing;
};

/// Throws a `TypeError` unless `index` is int32 or int64.
void check_index_dtype(const Op& op, const Tensor& index);

/// The picked elements of `table`, in `shape`. Finishes `op`, whose first input is the table.
Tensor gather(Op& op, const Tensor& table, const Tensor& index, Picking picking, const Shape& shape);

/// The rule of a gather: the gradient is added in place to the picked elements of the table's.
void pass_into_picks(Backward& pass, const Tensor& index, Picking picking);

inline constexpr auto scatter_gradient = [](Backward& pass, const Tensor& index, Picking picking) {
  pass_into_picks(pass, index, picking);
};

}  // namespace reel
