// Turns indices into offsets, so that gathers and scatters of every layout and index type share their inner loops.
#pragma once
#include <reel/core/calls.h>

#include <array>
#include <cstdint>

namespace reel::cpu {

/// Rows per batch: enough to hide the cost of a call, few enough to leave most of L1 to the data.
inline constexpr int64_t kBatchRows = 1024;

inline constexpr int kLineBytes = 64;

/// How many rows ahead to prefetch: enough bytes in flight to cover the latency of memory, and no more than L1 tracks.
constexpr int64_t rows_ahead(int64_t row_bytes) { return 4096 / (row_bytes + kLineBytes) + 1; }

/// How many rows are worth waking a thread for. A short row costs about as much as a quarter of a cache line.
constexpr int64_t rows_per_thread(int64_t row_bytes) { return (int64_t{1} << 18) / (row_bytes + kLineBytes / 4) + 1; }

/// Writes `stride` times the position that each of `count` indices stands for, from index `first` on.
/// If one is invalid, throws for the first invalid index of the whole array.
void resolve_indices(const Indices& indices, int64_t first, int64_t count, int64_t stride, int64_t* offsets);

/// Row `first + j` of the values pairs with the row at `base + offsets[j]` in the table, for j below `count`.
struct RowBatch {
  int64_t first, count, base;
  const int64_t* offsets;
};

/// How picks divide into rows: runs of elements that are adjacent both in the values and in the table.
struct RowShape {
  explicit RowShape(const Picks& picks)
      : first_axis(!picks.per_element && picks.inner.strides[0][0] == 1 ? 1 : 0),
        width(first_axis == 1 ? picks.inner.sizes[0] : 1),
        per_pick(first_axis == picks.inner.rank ? 1 : picks.inner.count / width),
        per_lane(picks.count * per_pick),
        total(picks.outer.count * per_lane) {}

  int first_axis;    ///< The first axis of `inner` that is not inside a row.
  int64_t width;     ///< Elements in a row.
  int64_t per_pick;  ///< Rows in values[o, k].
  int64_t per_lane;  ///< Rows in values[o].
  int64_t total;
};

/// Lists the rows of some picks in the order of the values, checking the indices on the way. One per thread.
class RowWalk {
 public:
  /// Offsets count `unit` for each element.
  RowWalk(const Picks& picks, const RowShape& shape, int64_t unit) : picks_(picks), shape_(shape), unit_(unit) {}

  /// Calls `visit(batch)` for batches that cover the rows [begin, end). A batch lasts until the next one.
  template <class Visit>
  void for_each_batch(int64_t begin, int64_t end, const Visit& visit) {
    while (begin < end) {
      const RowBatch batch = next(begin, end);
      visit(batch);
      begin += batch.count;
    }
  }

 private:
  RowBatch next(int64_t begin, int64_t end);
  RowBatch next_of_pattern(int64_t begin, int64_t end);
  void list_shared(int64_t begin, int64_t count);
  void add_lane_offsets(int64_t begin, int64_t count);
  void add_inner_offsets(int64_t begin, int64_t count);

  const Picks& picks_;
  const RowShape& shape_;
  int64_t unit_;
  int64_t pattern_rows_ = 0;  // How many of `offsets_` hold the pattern that all lanes share.
  alignas(64) std::array<int64_t, kBatchRows> offsets_;
};

}  // namespace reel::cpu
