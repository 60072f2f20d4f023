// What the driver of reductions shares with their loops.
#pragma once
#include <reel/cpu/panel.h>

namespace reel::cpu {

/// The loops of one reduction in one type. Each reads contiguous rows that lie `pitch` apart. The `along` loops give
/// a result for each row, and the `across` loops one for each column.
struct ReduceKernels {
  using Combine = void (*)(void* results, const void* in, int64_t pitch, Extent extent);
  /// Finds the first element that is NaN or equals its row's or column's extreme.
  using Locate = void (*)(int64_t* places, const void* extremes, const void* in, int64_t pitch, Extent extent);

  DType input, result;  ///< What the loops read, and what they work in.
  Combine along, across;
  Locate locate_along, locate_across;
};

/// The loops that suit an input of `dtype` best.
const ReduceKernels& reduce_kernels(Reduction reduction, DType dtype);

}  // namespace reel::cpu
