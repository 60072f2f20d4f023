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

/// The first `k` places of the sort, which is descending if `largest`.
Sorted topk(const Tensor& x, int64_t k, Axis axis = -1, bool largest = true);

/// The int64 place at which each value would go into the ascending last axis of `sorted`: before its equals, or with
/// `right` after them. `sorted` is 1-D, or has the leading axes of `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

}  // namespace reel
