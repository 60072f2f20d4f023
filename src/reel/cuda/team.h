// Teams: how the threads of a grid share out lanes, for every kernel that reduces or scans along an axis.
//
// A lane belongs to a team of threads within one block. A long lane among few is cut into parts, with a team for each.
// The plan depends on the sizes alone, and not on the card, so sums are formed in the same order everywhere.
#pragma once
#include <reel/cuda/shuffle.h>

namespace reel::cuda {

inline constexpr int kMostTeamThreads = 1024;
/// The largest value that a team can combine.
inline constexpr int kTeamValueBytes = 16;

/// Members are neighbours if a lane's elements are. Otherwise teams interleave, so that a warp reads adjacent lanes.
/// Every thread of the block must join a collective call, whether or not its team has a lane.
struct Team {
  int size_log2;
  int spacing_log2;  ///< Of the distance between members, in threads.

  REEL_PORTABLE int size() const { return 1 << size_log2; }
  REEL_PORTABLE int spacing() const { return 1 << spacing_log2; }
  REEL_PORTABLE int span() const { return spacing() << size_log2; }
  REEL_PORTABLE bool spans_warps() const { return size_log2 > 0 && span() > kWarpSize; }

  REEL_DEVICE int member() const { return (thread_in_block() >> spacing_log2) & (size() - 1); }
  /// The team's number within its block.
  REEL_DEVICE int number() const {
    return (thread_in_block() & -span()) >> size_log2 | (thread_in_block() & (spacing() - 1));
  }

  /// Gives every member the combination of all members' values. `combine` must commute.
  template <class T, class Combine>
  REEL_DEVICE T reduce(T value, Combine combine) const {
    for (int distance = spacing(); distance < span() && distance < kWarpSize; distance *= 2) {
      value = combine(value, shuffle_xor(value, distance));
    }
    if (!spans_warps()) return value;
    const T* const values = publish(value);
    value = values[0];
    for (int other = warp_distance(); other < span(); other += warp_distance()) value = combine(value, values[other]);
    __syncthreads();
    return value;
  }

  /// Returns the sum of the earlier members' values, and the sum of all in `total`. Nothing is ever subtracted, so an
  /// infinity affects only what follows it.
  template <class T, class Add>
  REEL_DEVICE T sum_before(T value, T& total, Add add) const {
    const int width = span() < kWarpSize ? span() : kWarpSize;
    const int place = thread_in_warp() & (width - 1);
    T before(0);
    if (spacing() < width) {
      for (int distance = spacing(); distance < width; distance *= 2) {
        const T earlier = shuffle(value, (thread_in_warp() - distance) & (kWarpSize - 1));
        if (place >= distance) value = add(earlier, value);
      }
      const T previous = shuffle(value, (thread_in_warp() - spacing()) & (kWarpSize - 1));
      if (place >= spacing()) before = previous;
      value = shuffle(value, thread_in_warp() | (width - spacing()));
    }
    total = value;
    if (!spans_warps()) return before;
    const T* const values = publish(value);
    const int own = thread_in_block() & (span() - warp_distance());
    total = values[0];
    for (int other = warp_distance(); other < span(); other += warp_distance()) {
      if (other == own) before = add(total, before);
      total = add(total, values[other]);
    }
    __syncthreads();
    return before;
  }

 private:
  // The distance between a thread and its counterpart in the team's next warp.
  REEL_DEVICE int warp_distance() const { return spacing() > kWarpSize ? spacing() : kWarpSize; }

  // Returns where this thread's counterpart in the team's first warp put its value.
  template <class T>
  REEL_DEVICE const T* publish(T value) const {
    static_assert(sizeof(T) <= kTeamValueBytes);
    T* const values = dynamic_shared<T>();
    values[thread_in_block()] = value;
    __syncthreads();
    return values + (thread_in_block() & ~(span() - warp_distance()));
  }
};

struct TeamPlan {
  int64_t lanes, length;
  Team team;
  int threads;      ///< Per block.
  int parts;        ///< Per lane.
  unsigned groups;  ///< Blocks per part.

  /// A member takes `batch` elements at a time. `along` says that a lane's elements are closer than the lanes are.
  TeamPlan(int64_t lane_count, int64_t lane_length, bool along, int batch, bool may_split = true);

  Grid grid() const { return {int64_t{groups} * parts, threads, team.spans_warps() ? threads * kTeamValueBytes : 0}; }

  REEL_DEVICE int part() const { return parts == 1 ? 0 : static_cast<int>(blockIdx.x / groups); }
  /// May be `lanes` or more, in the last block of a part.
  REEL_DEVICE int64_t lane() const {
    return int64_t{blockIdx.x - part() * groups} * (threads >> team.size_log2) + team.number();
  }
};

}  // namespace reel::cuda
