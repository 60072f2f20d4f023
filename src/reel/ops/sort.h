// Sorting. It is stable, descending too; every NaN is the largest value; -0.0 ties with 0.0.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

struct Sorted {
  Tensor values;   ///< The input's own bits. Their gradient goes back through the permutation.
  Tensor indices;  ///< int64 positions along the axis.
};

Sorted sort(const Tensor& x, Axis axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, Axis axis = -1, bool descending = false);

}  // namespace reel
