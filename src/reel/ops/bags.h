// Sums over runs of rows, and the grouping that turns a scatter-add into one.
#pragma once
#include <reel/core/tensor.h>

namespace reel {

/// A list of ids, grouped by value. There are `min(entries, bound)` groups, so that no size depends on the values and
/// a GPU is never waited for. The spare groups come first, are empty, and repeat the id of a real one.
struct Groups {
  Tensor ids;      ///< int64 [groups], ascending.
  Tensor order;    ///< int64 [entries]: the positions in the list, group by group, ascending within each.
  Tensor offsets;  ///< int64 [groups + 1]: where each group starts in `order`.
};

/// Groups the int32 or int64 `ids` [entries], which are in [0, bound) and not none.
Groups group_ids(const Tensor& ids, int64_t bound);

/// out[b] = the sum of weights[k] * table[ids[k]], for k from offsets[b] to offsets[b + 1] - 1, leaving out the id
/// `skipped`. The floating `table` is [rows, width]; `offsets` is int64; `weights` may be an empty handle.
/// For the gradient, the offsets must run from 0 to the number of ids.
Tensor sum_bags(const char* name, const Tensor& table, const Tensor& ids, const Tensor& offsets,
                const Tensor& weights = {}, int64_t skipped = -1);

/// For the same bags, int64 [bags, width]: the id of the row that is largest in each column, or 0 in an empty bag.
Tensor bag_winners(const char* name, const Tensor& table, const Tensor& ids, const Tensor& offsets, int64_t skipped);

/// Whether each element of the `sorted` list, which is not empty, differs from the one before. NaNs do not differ.
Tensor starts_run(const Tensor& sorted);

/// The run that each of `count` entries is in, as int64, if the runs end at the ascending `ends`.
Tensor run_of_each(const char* name, const Tensor& ends, int64_t count);

}  // namespace reel
