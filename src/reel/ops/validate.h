// Checks that several indexing ops share.
#pragma once
#include <reel/ops/picks.h>
#include <reel/ops/reduction.h>

namespace reel {

inline void check_mask_dtype(const Op& op, const Tensor& mask) {
  if (mask.dtype() == bool_) return;
  op.fail<TypeError>("the mask is {}, not bool; compare it with something", name_of(mask.dtype()));
}

/// Throws a `TypeError` if arithmetic with `source` gives what `x` cannot hold, as `+=` does.
inline void check_combinable(const Op& op, const Tensor& x, const Tensor& source) {
  if (category(source.dtype()) <= category(x.dtype())) return;
  op.fail<TypeError>("the {} source does not fit the {} input; cast the input first", name_of(source.dtype()),
                     name_of(x.dtype()));
}

/// Throws a `ValueError` with the literal `message` if any of `is_bad` holds. The host does not read that: a GPU
/// reports the message when it would a bad index.
inline void refuse_any(const Op& op, const Tensor& is_bad, const char* message) {
  if (in_shape_pass()) return;
  check_indices(op, is_bad.to(int32), {message, 1, IndexBounds::kNoAxis, false});
}

}  // namespace reel
