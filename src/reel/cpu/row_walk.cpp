#include <reel/core/backend.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/picked_table.h>
#include <reel/cpu/row_walk.h>

#ifndef REEL_CPU_ROW_WALK_ONCE
#define REEL_CPU_ROW_WALK_ONCE
namespace reel::cpu {
namespace {

// Offsets that grow by `step` after every `length` rows, of which `phase` have gone by. Without a step they are 0.
struct Stairs {
  int64_t length = 1, phase = 0, step = 0;
};

}  // namespace
}  // namespace reel::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/row_walk.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <bool kClimbs, class Index>
bool resolve_as(const Index* HWY_RESTRICT indices, int64_t count, const IndexBounds& bounds, int64_t stride,
                const Stairs& stairs, int64_t* HWY_RESTRICT offsets) {
  // Unsigned, so that the arithmetic on an invalid index wraps.
  const uint64_t last = bounds.size - 1;
  const uint64_t wrap = bounds.wraps ? bounds.size : 0;
  // A reciprocal in fixed point divides exactly while the dividend times the divisor is below its one.
  constexpr int kPoint = 21;
  static_assert(2 * kBatchRows * kBatchRows <= int64_t{1} << kPoint);
  const uint64_t reciprocal = kClimbs ? ((uint32_t{1} << kPoint) - 1) / static_cast<uint32_t>(stairs.length) + 1 : 0;
  const uint64_t step = stairs.step;
  uint64_t lane = stairs.phase * reciprocal;
  uint64_t signs = 0;
  for (int64_t k = 0; k < count; ++k, lane += reciprocal) {
    const int64_t index = indices[k];
    const uint64_t position = index + (index < 0 ? wrap : 0);
    signs |= position | (last - position);
    offsets[k] = static_cast<int64_t>(position * stride + (lane >> kPoint) * step);
  }
  return static_cast<int64_t>(signs) >= 0;
}

bool resolve(const Indices& indices, int64_t first, int64_t count, int64_t stride, const Stairs& stairs,
             int64_t* offsets) {
  const auto from = [&](const auto* data) {
    return stairs.step == 0 ? resolve_as<false>(data + first, count, indices.bounds, stride, stairs, offsets)
                            : resolve_as<true>(data + first, count, indices.bounds, stride, stairs, offsets);
  };
  return indices.dtype == int64 ? from(static_cast<const int64_t*>(indices.data))
                                : from(static_cast<const int32_t*>(indices.data));
}

// offsets[j] += start + j * step.
void add_ramp(int64_t* offsets, int64_t count, int64_t start, int64_t step) {
  for (int64_t j = 0; j < count; ++j, start += step) offsets[j] += start;
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(resolve);
HWY_EXPORT(add_ramp);

// Indices that are worth a thread's while to check.
constexpr int64_t kCheckGrain = int64_t{1} << 15;
// Shorter ramps cost less in line than through a call to vector code.
constexpr int64_t kShortRamp = 8;
// Out-of-order execution hides the latency of L3 from short rows. Only a larger table needs them prefetched.
constexpr int64_t kDistantTableBytes = 16 << 20;
// How far a sweep runs ahead, on top of a lane, to cover the latency of memory.
constexpr int64_t kSweepLead = 4096;

// Sweeping fetches lines that no row needs, but at twice the rate of scattered fetches. A lane too long for L1 is
// fetched twice, from memory and from L2, so it takes denser picks.
bool worth_sweeping(int64_t lane_bytes, int64_t rows) {
  constexpr int64_t kLaneInL1 = 32 << 10;
  const int64_t most_per_row = lane_bytes <= kLaneInL1 ? 2 * kLineBytes : kLineBytes / 4;
  return lane_bytes <= std::min(kCachedTableBytes / 2, rows * most_per_row);
}

// Searching from the start makes the report the same whichever thread met whichever index. There must be one.
[[noreturn, gnu::cold, gnu::noinline]] void throw_first_bad_index(const Indices& indices) {
  const IndexBounds& bounds = indices.bounds;
  for (int64_t k = 0;; ++k) {
    const int64_t index = indices.dtype == int64 ? static_cast<const int64_t*>(indices.data)[k]
                                                 : static_cast<const int32_t*>(indices.data)[k];
    if (index >= bounds.size || index < (bounds.wraps ? -bounds.size : 0)) throw_bad_index(bounds, index, k);
  }
}

void ramp(int64_t* offsets, int64_t count, int64_t start, int64_t step) {
  if (count >= kShortRamp) return HWY_DYNAMIC_DISPATCH(add_ramp)(offsets, count, start, step);
  for (int64_t j = 0; j < count; ++j) offsets[j] += start + j * step;
}

// Writes, for `count` indices from `first` on, `stride` times the position that each stands for, plus the stairs.
void resolve_indices(const Indices& indices, int64_t first, int64_t count, int64_t stride, int64_t* offsets,
                     const Stairs& stairs = {}) {
  if (!HWY_DYNAMIC_DISPATCH(resolve)(indices, first, count, stride, stairs, offsets)) throw_first_bad_index(indices);
}

}  // namespace

void check_indices(const CheckIndicesCall& call) {
  parallel_for(call.count, kCheckGrain, [&](int64_t begin, int64_t end) {
    alignas(64) std::array<int64_t, kBatchRows> unused;
    for (; begin < end; begin += kBatchRows) {
      resolve_indices(call.indices, begin, std::min(kBatchRows, end - begin), 0, unused.data());
    }
  });
}

Positions::Positions(const Indices& indices, int64_t count)
    : copy_(allocator(), indices.dtype == int64 && !indices.bounds.wraps ? 0 : count),
      data_(copy_.data() == nullptr ? static_cast<const int64_t*>(indices.data) : copy_.data()) {
  if (copy_.data() == nullptr) {
    check_indices({indices, count});
    return;
  }
  parallel_for(count, kCheckGrain, [&](int64_t begin, int64_t end) {
    resolve_indices(indices, begin, end - begin, 1, copy_.data() + begin);
  });
}

RowBatch RowWalk::next(int64_t begin, int64_t end) {
  const int64_t stride = picks_.stride * element_;
  int64_t count = std::min(kBatchRows, end - begin);
  int64_t* const offsets = offsets_.data();
  if (picks_.per_element && shape_.per_pick > 1) {
    resolve_indices(picks_.indices, begin, count, stride, offsets);
    add_inner_offsets(begin, count);
    return {begin, count, 0, offsets, count, {}};
  }
  if (shape_.per_lane <= kBatchRows && picks_.outer.count > 1) {
    return picks_.per_element ? next_of_short_lanes(begin, end) : next_of_pattern(begin, end);
  }

  const int64_t lane = begin < shape_.per_lane ? 0 : begin / shape_.per_lane;
  const int64_t row = begin - lane * shape_.per_lane;
  count = std::min(count, shape_.per_lane - row);
  picks_.per_element ? resolve_indices(picks_.indices, begin, count, stride, offsets) : list_shared(row, count);
  return {begin, count, picks_.outer.offsets(lane)[0] * element_, offsets, count, {}};
}

// The row at which the innermost axis of the lanes next starts over.
int64_t RowWalk::evenly_spaced_end(int64_t lane) const {
  const int64_t size = picks_.outer.sizes[0];
  return (lane / size + 1) * size * shape_.per_lane;
}

// For short lanes that have indices of their own.
RowBatch RowWalk::next_of_short_lanes(int64_t begin, int64_t end) {
  const int64_t lane = begin / shape_.per_lane;
  const int64_t count = std::min(kBatchRows, std::min(evenly_spaced_end(lane), end) - begin);
  const Stairs stairs{shape_.per_lane, begin - lane * shape_.per_lane, picks_.outer.strides[0][0] * element_};
  resolve_indices(picks_.indices, begin, count, picks_.stride * element_, offsets_.data(), stairs);
  return {begin, count, picks_.outer.offsets(lane)[0] * element_, offsets_.data(), count, {}};
}

// Short lanes that share their indices differ only in their base: the offsets of several are listed once.
RowBatch RowWalk::next_of_pattern(int64_t begin, int64_t end) {
  const Loop<1>& outer = picks_.outer;
  const int64_t per_lane = shape_.per_lane;
  if (pattern_rows_ == 0) {
    pattern_rows_ = std::min(kBatchRows / per_lane, outer.sizes[0]) * per_lane;
    list_shared(0, per_lane);
    const int64_t step = outer.strides[0][0] * element_;
    for (int64_t j = per_lane; j < pattern_rows_; ++j) offsets_[j] = offsets_[j - per_lane] + step;
    pattern_step_ = pattern_rows_ / per_lane * step;
    // Packing the pattern takes about as long as using it once.
    constexpr int64_t kUsesWorthPacking = 16;
    has_pairs_ = end - begin >= kUsesWorthPacking * pattern_rows_;
    for (int64_t j = 0; has_pairs_ && j + 1 < pattern_rows_; j += 2) {
      has_pairs_ = static_cast<uint64_t>(offsets_[j] | offsets_[j + 1]) <= UINT32_MAX;
      pairs_[j / 2] = static_cast<uint64_t>(offsets_[j]) | static_cast<uint64_t>(offsets_[j + 1]) << 32;
    }
  }
  const int64_t lane = begin / per_lane;
  const int64_t row = begin - lane * per_lane;
  pattern_end_ = std::min(evenly_spaced_end(lane), end);
  const int64_t count = std::min(pattern_rows_ - row, pattern_end_ - begin);
  return {begin,
          count,
          outer.offsets(lane)[0] * element_,
          offsets_.data() + row,
          count,
          {},
          has_pairs_ && row == 0 ? pairs_.data() : nullptr};
}

void RowWalk::plan_lookahead(RowBatch& batch) const {
  const int64_t row_bytes = shape_.width * element_;
  // Broadcast axes take no memory.
  int64_t table_bytes = element_;
  for_each_table_axis(picks_, [&](int64_t size, int64_t stride) { table_bytes *= stride == 0 ? 1 : size; });
  const int64_t step = picks_.outer.strides[0][0] * element_;
  const bool lanes_in_order = picks_.outer.rank == 1 && step > 0 && step * picks_.outer.count >= table_bytes &&
                              std::abs(picks_.stride) * element_ <= step;
  Lookahead& lookahead = batch.lookahead;
  if (table_bytes > kCachedTableBytes && row_bytes < kLineBytes && lanes_in_order &&
      worth_sweeping(step, shape_.per_lane)) {
    const int64_t reached = batch.first * step / shape_.per_lane;
    lookahead = {Lookahead::sweep, reached + step + kSweepLead - batch.base, step * kGroupRows / shape_.per_lane};
  } else if (table_bytes > (row_bytes < kLineBytes ? kDistantTableBytes : kCachedTableBytes)) {
    lookahead.kind = Lookahead::rows;
    // The last rows of a full batch are left to the next, so that prefetching does not pause between the two.
    if (batch.count == kBatchRows && pattern_rows_ == 0) batch.count -= kMostRowsAhead;
  }
  if (picks_.per_element || (picks_.outer.count == 1 && shape_.per_pick == 1)) {
    const int64_t next = batch.first + batch.listed;
    lookahead.indices = static_cast<const uint8_t*>(picks_.indices.data) + next * size_of(picks_.indices.dtype);
  }
}

// Lists rows of lane 0, for indices that all lanes share.
void RowWalk::list_shared(int64_t begin, int64_t count) {
  const int64_t stride = picks_.stride * element_;
  const int64_t per_pick = shape_.per_pick;
  if (per_pick == 1) return resolve_indices(picks_.indices, begin, count, stride, offsets_.data());

  // Each pick's offset is spread over its rows, from the back, which overwrites none that is still needed.
  const int64_t first = begin / per_pick;
  const int64_t last = (begin + count - 1) / per_pick;
  resolve_indices(picks_.indices, first, last - first + 1, stride, offsets_.data());
  for (int64_t k = last, end = count; k >= first; --k) {
    const int64_t start = std::max<int64_t>(k * per_pick - begin, 0);
    std::fill_n(offsets_.data() + start, end - start, int64_t{offsets_[k - first]});
    end = start;
  }
  add_inner_offsets(begin, count);
}

// For picks of several rows: adds the offsets of both the lane and the place within the pick.
void RowWalk::add_inner_offsets(int64_t begin, int64_t count) {
  const Loop<1>& inner = picks_.inner;
  const int axis = shape_.first_axis;
  const int64_t step = inner.strides[axis][0] * element_;
  int64_t lane = begin / shape_.per_lane;
  int64_t in_lane = begin - lane * shape_.per_lane;
  int64_t in_pick = in_lane % shape_.per_pick;
  int64_t left = inner.sizes[axis] - in_pick % inner.sizes[axis];
  for (int64_t done = 0; done < count; done += left, left = inner.sizes[axis]) {
    const int64_t start = picks_.outer.offsets(lane)[0] + inner.offsets(in_pick, axis)[0];
    ramp(offsets_.data() + done, std::min(left, count - done), start * element_, step);
    in_pick += left;
    in_lane += left;
    if (in_pick == shape_.per_pick) in_pick = 0;
    if (in_lane == shape_.per_lane) {
      in_lane = 0;
      ++lane;
    }
  }
}

}  // namespace reel::cpu
#endif
