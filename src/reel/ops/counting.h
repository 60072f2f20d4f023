// Counting values, and spreading counts out again.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

struct UniqueOptions {
  bool return_inverse = false;
  bool return_counts = false;
};

/// A part that was not asked for is an empty handle.
struct Unique {
  Tensor values;   ///< 1-D and ascending. The gradient of each goes to its first occurrence.
  Tensor inverse;  ///< int64, shaped as the input: the place of each element in `values`.
  Tensor counts;   ///< int64, shaped as `values`.
};

/// The distinct elements. As in `sort`, all NaNs are one value, and so are both zeros. Waits for the GPU.
Unique unique(const Tensor& x, UniqueOptions options = {});

/// How often each integer from 0 up occurs in the 1-D `ids`, as int64, or the sum of its `weights`. The result has
/// max(ids) + 1 elements, or `minlength` if that is more. Waits for the GPU.
Tensor bincount(const Tensor& ids, const Tensor& weights = {}, int64_t minlength = 0);

/// int64 [ids..., num_classes], with a 1 at each id. With -1 there are max(ids) + 1 classes, which waits for the GPU.
Tensor one_hot(const Tensor& ids, int64_t num_classes = -1);

/// Repeats each position along `axis`, or without an axis each element in row-major order.
Tensor repeat_interleave(const Tensor& x, int64_t repeats, std::optional<Axis> axis = {});
/// The same, with a count for each position, or one for all. Waits for the GPU unless `output_size` gives their total;
/// bad counts are then an `IndexError` from this thread's next synchronizing call, in place of a `ValueError`.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<Axis> axis = {},
                         std::optional<int64_t> output_size = {});

}  // namespace reel
