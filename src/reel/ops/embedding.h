// Looking up rows of a table by id.
#pragma once
#include <reel/ops/scatter.h>

namespace REEL_PUBLIC reel {

// The table is [rows, width]. Ids are int32 or int64, and one outside [0, rows) is an `IndexError`. Except under `max`,
// a large leaf's gradient is kept as the rows that were read, so a training step costs no more on a larger table.

/// The row of each id, as [ids..., width]. The row `padding_idx` is read like any other, but gets no gradient.
Tensor embedding(const Tensor& table, const Tensor& ids, std::optional<int64_t> padding_idx = {});

struct EmbeddingBagOptions {
  Reduce mode = Reduce::mean;            ///< `sum`, `mean` or `max`, whose gradient goes to the first of equal rows.
  Tensor per_sample_weights{};           ///< For `sum`: a factor for each id.
  bool include_last_offset = false;      ///< The offsets end with the number of ids, as in CSR.
  std::optional<int64_t> padding_idx{};  ///< This id is left out of every bag.
};

/// Reduces the rows of each bag, as [bags, width], without copying them out. Bag b holds the 1-D `ids` from
/// `offsets[b]` up to the next offset. An empty bag gives zeros. Offsets that do not start at 0, that fall or that pass
/// the end are a `ValueError`; on a GPU, an `IndexError` from this thread's next synchronizing call.
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Tensor& offsets,
                     const EmbeddingBagOptions& options = {});
/// The same, with a bag for each row of the 2-D `ids`.
Tensor embedding_bag(const Tensor& table, const Tensor& ids, const EmbeddingBagOptions& options = {});

}  // namespace reel
