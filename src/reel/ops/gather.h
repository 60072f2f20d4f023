// Picking elements by index.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

// Indices are int32 or int64, on the device of `x`, and count from the end when negative. One out of range is an
// `IndexError`, which a GPU throws from this thread's next synchronizing call. The gradient is a scatter-add that
// gives the same bits on every run.

/// Picks positions along `axis`. The index is [n] or [n, 1]; a 0-D one counts as [1].
Tensor index_select(const Tensor& x, const Tensor& index, Axis axis = 0);

/// out[b, k] = x[b, index[b, k]], for `x` [batch, size] and `index` [batch, picks].
Tensor index_sample(const Tensor& x, const Tensor& index);

/// The last axis of `index` holds coordinates on the first axes of `x`: out[k] = x[index[k, 0], index[k, 1], ...].
Tensor gather_nd(const Tensor& x, const Tensor& index);

/// The elements where the bool `mask` holds, in row-major order. The two broadcast. Waits for the GPU.
Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace reel
