// Threads own disjoint parts of the table, and each combines its rows in the order of the values. Where the values far
// outnumber the table, they are first cut into shares that the shapes alone decide, each with a table of its own. So
// there are no atomics, and every sum is formed in the same order for any thread count.
#include <reel/core/element.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/picked_table.h>
#include <reel/cpu/row_walk.h>
#include <reel/cpu/scatter_rows.h>

#include <bit>
#include <cstring>

namespace reel::cpu {
namespace {

// A fresh table is zeroed this much at a time, which lets memset reach full speed and leaves the zeros in L2.
constexpr int64_t kZeroBytes = 128 << 10;
// Zeroing this many bytes costs about as much as adding one short row.
constexpr int64_t kZeroBytesPerRow = 64;
// Threads that share a lane must each read all of its indices. That pays for rows this long, and where zeroing is most
// of the work.
constexpr int64_t kSharedLaneRowBytes = 128;
// A 16-bit table is widened whole if it has at most this many elements per value; else only the rows that are hit.
constexpr int64_t kWidenWholeRatio = 4;
// Shares let each thread read only its own values, but cost even a lone thread two passes over each extra table. Two
// take this many values per element of the table, and more take this many each.
constexpr int64_t kTwoSharesRatio = 6;
constexpr int64_t kShareRatio = 32;
constexpr int64_t kMostShares = 16;
// Rows this long are worth skipping: the processor does not prefetch its way through those of other threads.
constexpr int64_t kSkippedRowBytes = 1024;

class Scatter {
 public:
  // The table holds `table_dtype`: the values' own, or float32 for 16-bit floats. With `zero` it is contiguous, and is
  // zeroed first.
  Scatter(const Picks& picks, DType table_dtype, Combine combine, bool zero, double scale = 1)
      : picks_(picks),
        shape_(picks),
        dtype_(table_dtype),
        element_(size_of(table_dtype)),
        combine_(combine),
        kernel_(scale != 1                   ? scaling_kernel(table_dtype)
                : table_dtype == picks.dtype ? row_kernel(combine, table_dtype)
                                             : widening_kernel(combine, picks.dtype)),
        zero_(zero),
        scale_(scale) {}

  void run() const {
    const int64_t row_bytes = shape_.width * element_;
    const int64_t table_bytes = table_elements(picks_) * element_;
    if (const int64_t shares = count_shares(); shares > 1) return run_shares(static_cast<int>(shares), table_bytes);
    const int64_t zeroing = zero_ ? table_bytes / (row_bytes + kZeroBytesPerRow) : 0;
    const int parts = parts_for(shape_.total + zeroing, rows_per_thread(row_bytes));
    const int64_t lanes = picks_.outer.count;
    const bool lanes_share_evenly = lanes % parts == 0 || lanes >= 4 * parts;
    const bool regions_pay = row_bytes >= kSharedLaneRowBytes || zeroing > shape_.total;
    if (!lanes_share_evenly && regions_pay) {
      return for_each_part(parts, [&](int part) { run_region(parts, part); });
    }
    const auto used = static_cast<int>(std::min<int64_t>(parts, lanes));
    for_each_part(used, [&](int part) { run_lanes(part_start(lanes, used, part), part_start(lanes, used, part + 1)); });
  }

  // For picks that hit no element twice, of a table that needs no zeros: threads may then take any rows.
  void run_distinct() const {
    parallel_for(shape_.total, rows_per_thread(shape_.width * element_), [&](int64_t begin, int64_t end) {
      RowWalk(picks_, shape_, element_).for_each_batch(begin, end, [&](const RowBatch& batch) {
        apply(table(), batch, kAllRows.data());
      });
    });
  }

 private:
  uint8_t* table() const { return static_cast<uint8_t*>(picks_.table); }

  void apply(uint8_t* table, const RowBatch& batch, const uint16_t* sources) const {
    const int64_t bytes = shape_.width * size_of(picks_.dtype);
    kernel_({batch, table + batch.base, static_cast<const uint8_t*>(picks_.values) + batch.first * bytes, sources,
             bytes, scale_});
  }

  int64_t count_shares() const {
    const int64_t row_bytes = shape_.width * element_;
    const int64_t worthwhile = shape_.total / rows_per_thread(row_bytes);
    if (worthwhile < 2) return 1;
    const bool contiguous = picks_.inner.rank == 1 && picks_.stride == picks_.inner.count &&
                            (picks_.inner.count == 1 || picks_.inner.strides[0][0] == 1);
    if (picks_.outer.count > 1 || !contiguous || row_bytes >= kSkippedRowBytes) return 1;
    if (combine_ == Combine::assign || combine_ == Combine::product) return 1;
    const int64_t ratio = picks_.count / picks_.indices.bounds.size;
    const int64_t affordable = ratio < kTwoSharesRatio ? 1 : std::clamp<int64_t>(ratio / kShareRatio, 2, kMostShares);
    const auto shares = static_cast<uint64_t>(std::min(affordable, worthwhile));
    return static_cast<int64_t>(std::bit_floor(shares));
  }

  // Sets a share's table to what changes nothing when it is combined with the true one.
  void start_share(uint8_t* share, int64_t bytes) const {
    if (combine_ != Combine::add) {
      std::memcpy(share, table(), bytes);
    } else if (real_dtype(dtype_) == float32) {
      std::fill_n(reinterpret_cast<float*>(share), bytes / sizeof(float), -0.0F);
    } else if (real_dtype(dtype_) == float64) {
      std::fill_n(reinterpret_cast<double*>(share), bytes / sizeof(double), -0.0);
    } else {
      std::memset(share, 0, bytes);
    }
  }

  // The first share goes straight to the table.
  void run_shares(int shares, int64_t bytes) const {
    // Tables lie a line apart, so that threads never write to the same one.
    const int64_t step = (bytes / kLineBytes + 2) * kLineBytes;
    const Scratch<uint8_t> extra(allocator(), (shares - 1) * step);
    const auto table_of = [&](int64_t share) { return share == 0 ? table() : extra.data() + (share - 1) * step; };
    const bool starts_from_table = combine_ != Combine::add;
    for (int share = 1; starts_from_table && share < shares; ++share) start_share(table_of(share), bytes);
    parallel_for(shares, 1, [&](int64_t begin, int64_t end) {
      RowWalk walk(picks_, shape_, element_);
      for (auto share = static_cast<int>(begin); share < end; ++share) {
        uint8_t* const to = table_of(share);
        if (share == 0 && zero_) std::memset(to, 0, bytes);
        if (share > 0 && !starts_from_table) start_share(to, bytes);
        walk.for_each_batch(part_start(shape_.total, shares, share), part_start(shape_.total, shares, share + 1),
                            [&](const RowBatch& batch) { apply(to, batch, kAllRows.data()); });
      }
    });
    const RowKernel merge = row_kernel(combine_, dtype_);
    parallel_for(bytes / element_, kZeroBytes / element_, [&](int64_t begin, int64_t end) {
      const int64_t start = begin * element_;
      const RowBatch one_row{0, 1, 0, &start, 1, {}};
      for (int share = 1; share < shares; ++share) {
        merge({one_row, table(), table_of(share) + start, kAllRows.data(), (end - begin) * element_});
      }
    });
  }

  void run_lanes(int64_t begin, int64_t end) const {
    const int64_t lane_bytes = picks_.indices.bounds.size * picks_.inner.count * element_;
    const int64_t step = zero_ ? kZeroBytes / (lane_bytes + 1) + 1 : end - begin;
    RowWalk walk(picks_, shape_, element_);
    for (int64_t lane = begin; lane < end; lane += step) {
      const int64_t lanes = std::min(step, end - lane);
      if (zero_) std::memset(table() + lane * lane_bytes, 0, lanes * lane_bytes);
      walk.for_each_batch(lane * shape_.per_lane, (lane + lanes) * shape_.per_lane, [&](RowBatch batch) {
        if (zero_ && lane_bytes <= kCachedTableBytes) batch.lookahead = {.indices = batch.lookahead.indices};
        apply(table(), batch, kAllRows.data());
      });
    }
  }

  // Takes, of all the rows, those that start in one part of the table's memory.
  void run_region(int parts, int part) const {
    int64_t lowest = 0;
    int64_t span = 1;
    for_each_table_axis(picks_, [&](int64_t size, int64_t stride) {
      lowest += std::min<int64_t>((size - 1) * stride, 0);
      span += (size - 1) * std::abs(stride);
    });
    const int64_t rows = (span + shape_.width - 1) / shape_.width;
    const auto cut = [&](int at) { return (lowest + part_start(rows, parts, at) * shape_.width) * element_; };
    const int64_t start = cut(part);
    const uint64_t bytes = cut(part + 1) - start;
    if (zero_) std::memset(table() + start, 0, bytes);

    std::array<int64_t, kBatchRows> offsets;
    std::array<uint16_t, kBatchRows> sources;
    RowWalk(picks_, shape_, element_).for_each_batch(0, shape_.total, [&](const RowBatch& batch) {
      const auto keep = [&, from = batch.offsets, shift = batch.base - start](int64_t j, int64_t end, int64_t kept) {
        for (; j < end; ++j) {
          batch.lookahead.prefetch_index(j);
          const int64_t offset = from[j];
          offsets[kept] = offset;
          sources[kept] = static_cast<uint16_t>(j);
          kept += static_cast<uint64_t>(offset + shift) < bytes ? 1 : 0;
        }
        return kept;
      };
      const int64_t count = keep(0, batch.count, 0);
      const int64_t listed = keep(batch.count, batch.listed, count);
      apply(table(), {batch.first, count, batch.base, offsets.data(), listed, {}}, sources.data());
    });
  }

  const Picks& picks_;
  RowShape shape_;
  DType dtype_;
  int64_t element_;
  Combine combine_;
  RowKernel kernel_;
  bool zero_;
  double scale_;
};

// Combines 16-bit values in a float32 copy of the whole table.
void combine_in_wide_table(const Picks& picks, Combine combine, bool fresh) {
  const Scratch<float> sums(allocator(), table_elements(picks));
  const Buffer wide{sums.data(), float32};
  if (!fresh) copy_from_table(wide, picks);
  Scatter(on_contiguous_table(picks, sums.data()), float32, combine, fresh).run();
  copy_to_table(picks, wide);
}

// Combines 16-bit values in a float32 copy of the rows that they hit, at a cost that the table's size does not change.
// With `zeros` the table is known to hold nothing else.
void combine_in_wide_rows(const Picks& picks, Combine combine, bool zeros) {
  const RowShape shape(picks);
  const Scratch<int64_t> slot_of_row(allocator(), shape.total);
  const Scratch<int64_t> offset_of_slot(allocator(), shape.total);
  int64_t slots = 0;
  {
    // Open addressing, at most half full.
    const int bits = std::bit_width(static_cast<uint64_t>(shape.total)) + 1;
    const int64_t capacity = int64_t{1} << bits;
    const Scratch<int64_t> map(allocator(), capacity);
    std::fill_n(map.data(), capacity, -1);
    RowWalk(picks, shape, size_of(picks.dtype)).for_each_batch(0, shape.total, [&](const RowBatch& batch) {
      for (int64_t j = 0; j < batch.count; ++j) {
        const int64_t offset = batch.base + batch.offsets[j];
        uint64_t at = static_cast<uint64_t>(offset) * 0x9E3779B97F4A7C15U >> (64 - bits);
        while (map.data()[at] >= 0 && offset_of_slot.data()[map.data()[at]] != offset) at = (at + 1) & (capacity - 1);
        if (map.data()[at] < 0) {
          offset_of_slot.data()[slots] = offset;
          map.data()[at] = slots++;
        }
        slot_of_row.data()[batch.first + j] = map.data()[at];
      }
    });
  }

  const Scratch<float> sums(allocator(), slots * shape.width);
  Picks compact{};
  compact.table = sums.data();
  compact.values = picks.values;
  compact.dtype = picks.dtype;
  compact.indices = {slot_of_row.data(), int64, {picks.indices.bounds.op, slots, 0, false}};
  compact.count = shape.total;
  compact.stride = shape.width;
  compact.inner.add_outer(shape.width, {1});
  const auto convert_all = [&](bool widen) {
    parallel_for(slots, rows_per_thread(shape.width * size_of(float32)), [&](int64_t begin, int64_t end) {
      convert_rows({picks.table, picks.dtype}, offset_of_slot.data() + begin, end - begin, shape.width,
                   sums.data() + begin * shape.width, widen);
    });
  };
  if (!zeros) convert_all(true);
  Scatter(compact, float32, combine, zeros).run();
  convert_all(false);
}

}  // namespace

void scatter(const ScatterCall& call) {
  const Picks& picks = call.picks;
  const int64_t values = value_elements(picks);
  if (call.in_place || picks.indices.bounds.size == 0) {
    check_indices({picks.indices, picks.per_element ? values : picks.count});
  }
  const Combine combine = call.fresh && call.distinct ? Combine::assign : call.combine;
  const bool rounds_often = combine == Combine::product || (combine == Combine::add && !call.distinct);
  if (!rounds_often || (picks.dtype != float16 && picks.dtype != bfloat16)) {
    const Scatter scatter(picks, picks.dtype, combine, call.fresh, call.scale);
    return call.distinct ? scatter.run_distinct() : scatter.run();
  }
  const int64_t elements = table_elements(picks);
  if (elements <= kWidenWholeRatio * values) return combine_in_wide_table(picks, combine, call.fresh);
  if (call.fresh) {
    parallel_for(elements * size_of(picks.dtype), 2 * kZeroBytes, [&](int64_t begin, int64_t end) {
      std::memset(static_cast<std::byte*>(picks.table) + begin, 0, end - begin);
    });
  }
  combine_in_wide_rows(picks, combine, call.fresh);
}

}  // namespace reel::cpu
