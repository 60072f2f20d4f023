// Turns indices into offsets, so that gathers and scatters of every layout and index type share their inner loops.
#pragma once
#include <reel/core/allocator.h>
#include <reel/core/calls.h>
#include <reel/cpu/prefetch.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace reel::cpu {

/// Rows per batch: enough to hide the cost of a call, few enough to leave most of L1 to the data.
inline constexpr int64_t kBatchRows = 1024;

/// A table no larger than this is taken to be in L2, where prefetching costs more than it saves.
inline constexpr int64_t kCachedTableBytes = 512 << 10;

/// The furthest that a loop looks ahead, in rows.
inline constexpr int64_t kMostRowsAhead = 96;

/// How many rows ahead to prefetch: enough bytes in flight to cover the latency of memory, and no more than L1 keeps.
constexpr int64_t rows_ahead(int64_t row_bytes) { return std::min(12288 / row_bytes + 1, kMostRowsAhead); }

/// How many rows are worth waking a thread for. A short row costs about as much as a quarter of a cache line.
constexpr int64_t rows_per_thread(int64_t row_bytes) { return (int64_t{1} << 18) / (row_bytes + kLineBytes / 4) + 1; }

/// Some indices, checked, as int64 positions that are not negative.
class Positions {
 public:
  Positions(const Indices& indices, int64_t count);

  const int64_t* data() const { return data_; }

 private:
  Scratch<int64_t> copy_;  // Empty if the indices serve as they are.
  const int64_t* data_;
};

/// What to prefetch during a batch. Loops over long rows always prefetch the rows, whatever the kind.
struct Lookahead {
  enum Kind : uint8_t {
    none,   ///< The table is small, or was just written.
    rows,   ///< Each row, a little before its turn.
    sweep,  ///< Lanes are short and most of their lines are picked: all lines in order, a lane or more early.
  };
  Kind kind = none;
  int64_t start = 0;      ///< Where the sweep stands at the batch's first row, from its base.
  int64_t per_group = 0;  ///< How far it moves in `kGroupRows` rows.
  /// The indices of the next batch, or null. They are read in one burst, too short for the hardware to see it coming.
  const void* indices = nullptr;

  void prefetch_index(int64_t row) const {
    if (indices != nullptr) prefetch(indices, row * int64_t{sizeof(int64_t)});
  }
};

/// Short rows are handled this many at a time, between prefetches.
inline constexpr int64_t kGroupRows = 16;

/// Row `first + j` of the values pairs with the row at `base + offsets[j]` in the table, for j below `count`.
struct RowBatch {
  int64_t first, count, base;
  const int64_t* offsets;
  int64_t listed;  ///< How many offsets there are. Those past `count` are for prefetching.
  Lookahead lookahead;
  /// The offsets again, two to a word with the first in the low half, or null. Short rows are bound by their loads.
  const uint64_t* pairs = nullptr;
};

/// Calls `visit.template operator()<n>(j)` for the rows [j, j + n) of a batch of rows shorter than a cache line, with n
/// either `kTogether` or 1. `base` is where the batch's offsets start from.
template <int kTogether = 1, class Visit>
[[gnu::always_inline]] inline void for_each_short_row(const RowBatch& batch, const void* base, const Visit& visit) {
  const int64_t count = batch.count;
  const int64_t listed = batch.listed;
  const int64_t* const offsets = batch.offsets;
  const Lookahead lookahead = batch.lookahead;
  int64_t swept = lookahead.start;
  int64_t j = 0;
  for (; j + kGroupRows <= count; j += kGroupRows, swept += lookahead.per_group) {
    for (int64_t at = 0; at < lookahead.per_group; at += kLineBytes) prefetch(base, swept + at);
    lookahead.prefetch_index(j);
    lookahead.prefetch_index(j + kGroupRows / 2);
    if (lookahead.kind == Lookahead::rows && j + kMostRowsAhead + kGroupRows <= listed) {
#pragma GCC unroll 4
      for (int64_t k = 0; k < kGroupRows; ++k) prefetch(base, offsets[j + kMostRowsAhead + k]);
    }
#pragma GCC unroll 16
    for (int64_t k = 0; k < kGroupRows; k += kTogether) visit.template operator()<kTogether>(j + k);
  }
#pragma GCC unroll 1
  for (; j < count; ++j) visit.template operator()<1>(j);
}

/// How picks divide into rows: runs of elements that are adjacent in the values, and evenly spaced in the table.
struct RowShape {
  /// Rows that are adjacent in the table too.
  explicit RowShape(const Picks& picks) : RowShape(picks, !picks.per_element && picks.inner.strides[0][0] == 1) {}

  /// Rows are either the innermost axis or single elements.
  RowShape(const Picks& picks, bool whole_axis)
      : first_axis(whole_axis ? 1 : 0),
        width(whole_axis ? picks.inner.sizes[0] : 1),
        per_pick(!whole_axis             ? picks.inner.count
                 : picks.inner.rank == 1 ? 1
                                         : picks.inner.count / width),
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
  /// Offsets count bytes, of which the table has `element` in each element.
  RowWalk(const Picks& picks, const RowShape& shape, int64_t element)
      : picks_(picks), shape_(shape), element_(element) {}

  /// Calls `visit(batch)` for batches that cover the rows [begin, end). A batch lasts until the next one.
  template <class Visit>
  void for_each_batch(int64_t begin, int64_t end, const Visit& visit) {
    while (begin < end) {
      RowBatch batch = next(begin, end);
      if (batch.count >= kGroupRows) plan_lookahead(batch);
      // A whole pattern serves again for as long as the lanes are evenly spaced.
      const int64_t stop = batch.count == pattern_rows_ ? pattern_end_ : 0;
      do {
        visit(batch);
        batch.first += batch.count;
        batch.base += pattern_step_;
      } while (batch.first + batch.count <= stop);
      begin = batch.first;
    }
  }

 private:
  RowBatch next(int64_t begin, int64_t end);
  RowBatch next_of_short_lanes(int64_t begin, int64_t end);
  RowBatch next_of_pattern(int64_t begin, int64_t end);
  void plan_lookahead(RowBatch& batch) const;
  void list_shared(int64_t begin, int64_t count);
  int64_t evenly_spaced_end(int64_t lane) const;
  void add_inner_offsets(int64_t begin, int64_t count);

  const Picks& picks_;
  const RowShape& shape_;
  int64_t element_;
  int64_t pattern_rows_ = 0;  // How many of `offsets_` hold the pattern that all lanes share.
  int64_t pattern_step_ = 0;  // From the base of one pattern to that of the next.
  int64_t pattern_end_ = 0;   // The row at which that spacing, or the walk, ends.
  bool has_pairs_ = false;
  alignas(64) std::array<int64_t, kBatchRows> offsets_;
  std::array<uint64_t, kBatchRows / 2> pairs_;
};

}  // namespace reel::cpu
