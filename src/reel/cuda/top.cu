// The first places of a sort. Where they are few, a warp reads a part of a lane once and keeps only what comes before
// the last of its best so far. The parts' results, side by side, are the far shorter lanes of a next level.
#include <reel/cuda/kernels.h>
#include <reel/cuda/network_sort.h>
#include <reel/cuda/pack.h>
#include <reel/cuda/picks.h>
#include <reel/cuda/sort.h>

namespace reel::cuda {
namespace {

constexpr int kWarpsPerBlock = kBlockSize / kWarpSize;
/// The elements that a thread has in flight.
constexpr int kReadsAhead = 8;
/// A warp has room for this many candidates in each thread. More are sorted less often, and at a higher price.
constexpr int kFewSlots = 2;
constexpr int kManySlots = 8;
/// The most places for each. Beyond them, a sort frees too little room.
constexpr int64_t kMostForFewSlots = 24;
constexpr int64_t kMostForManySlots = 160;
/// More would spill registers.
template <int Slots>
constexpr int kBlocksPerMultiprocessor = Slots == kFewSlots ? 4 : 2;
/// An entry's position has 16 bits, and the last one marks an empty slot.
constexpr int kLongestPart = 0xFFFF;
/// Shorter parts occupy more of the GPU, and spend more of their time on finding a first threshold.
constexpr int64_t kShortestPart = 1024;
constexpr int64_t kFewestElementsPerPlace = 32;
/// Half as many warps as a large GPU holds at once.
constexpr int64_t kWarpsToFill = 4096;

/// The best `keep` of the entries that a warp has been offered. Every thread of the warp must join each call.
template <class Key, int Slots>
class Candidates {
 public:
  static constexpr int kRoom = Slots * kWarpSize;

  /// `list` is shared memory for `kRoom` entries.
  REEL_DEVICE Candidates(Entry<Key>* list, int keep) : list_(list), keep_(keep) {}

  REEL_DEVICE bool would_take(Entry<Key> entry) const { return entry < threshold_; }

  REEL_DEVICE void offer(Entry<Key> entry) {
    const bool takes = would_take(entry);
    const unsigned takers = __ballot_sync(kAllLanes, takes);
    if (count_ + __popc(takers) > kRoom) prune();
    if (takes) list_[count_ + __popc(takers & ((1U << thread_in_warp()) - 1))] = entry;
    count_ += __popc(takers);
  }

  /// Leaves the best in order at the start of the list. At least `keep` entries have been offered.
  REEL_DEVICE void prune() {
    __syncwarp();
    std::array<Entry<Key>, Slots> entries;
#pragma unroll
    for (int n = 0; n < Slots; ++n) {
      const int slot = n * kWarpSize + thread_in_warp();
      entries[n] = slot < count_ ? list_[slot] : none();
    }
    SortingNetwork<Entry<Key>, Slots>(thread_in_warp(), kWarpSize, nullptr).sort(entries);
    __syncwarp();
#pragma unroll
    for (int n = 0; n < Slots; ++n) {
      if (thread_in_warp() * Slots + n < keep_) list_[thread_in_warp() * Slots + n] = entries[n];
    }
    __syncwarp();
    count_ = keep_;
    threshold_ = list_[keep_ - 1];
  }

  /// Comes after every entry, and so is never taken.
  static REEL_DEVICE Entry<Key> none() { return Entry<Key>::of(std::numeric_limits<Key>::max(), kLongestPart); }

 private:
  Entry<Key>* list_;
  int keep_;
  int count_ = 0;
  Entry<Key> threshold_ = none();
};

/// One launch, whose results are [outer, parts * keep, inner].
struct Level {
  SortCall call;
  const int64_t* origins;  ///< Each input's position in the first level, which has null here.
  int keep;
  int64_t parts;
  int64_t part_length, longer_parts;  ///< The first `longer_parts` have one element more.
  Unflatten<int64_t> unflatten;       ///< A warp's number, into its outer position, its part and its inner position.

  REEL_DEVICE int64_t part_start(int64_t part) const { return part * part_length + std::min(part, longer_parts); }

  /// Replaces the bits of values with their keys.
  template <class Key, size_t N>
  REEL_DEVICE void make_keys(std::array<Key, N>& words) const {
    visit_ordered(call.in.dtype, [&]<class T>() {
      if constexpr (sizeof(T) == sizeof(Key)) {
#pragma unroll
        for (Key& word : words) word = directed_key(std::bit_cast<T>(word), call.descending);
      }
    });
  }
};

/// Compiled per width: a `Key` also holds the bits of a value.
template <class Key, int Slots>
__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor<Slots>)
    select_parts(const __grid_constant__ Level level) {
  using Best = Candidates<Key, Slots>;
  __shared__ Entry<Key> lists[kWarpsPerBlock][Best::kRoom];
  const SortCall& call = level.call;
  const int64_t inner = call.lanes.inner;
  const auto [o, part, i] = level.unflatten(thread_in_grid() / kWarpSize);
  if (o >= call.lanes.outer) return;
  const int64_t start = level.part_start(part);
  const int length = static_cast<int>(level.part_start(part + 1) - start);
  const int64_t from = (o * call.lanes.length + start) * inner + i;
  const Key* const in = static_cast<const Key*>(call.in.data) + from;

  Best best(lists[warp_in_block()], level.keep);
  for (int batch = 0; batch < length; batch += kReadsAhead * kWarpSize) {
    const auto position = [&](int n) { return batch + n * kWarpSize + thread_in_warp(); };
    const auto entry = [&](Key key, int n) { return Entry<Key>::of(key, static_cast<uint16_t>(position(n))); };
    std::array<Key, kReadsAhead> keys;
#pragma unroll
    for (int n = 0; n < kReadsAhead; ++n) keys[n] = in[std::min(position(n), length - 1) * inner];
    level.make_keys(keys);
    unsigned hopeful = 0;
#pragma unroll
    for (int n = 0; n < kReadsAhead; ++n) {
      if (position(n) < length && best.would_take(entry(keys[n], n))) hopeful |= 1U << n;
    }
    for (; __any_sync(kAllLanes, hopeful != 0) != 0; hopeful &= hopeful - 1) {
      const int next = __ffs(static_cast<int>(hopeful)) - 1;
      Key key = keys[0];
#pragma unroll
      for (int n = 1; n < kReadsAhead; ++n) key = n == next ? keys[n] : key;
      best.offer(next >= 0 ? entry(key, next) : Best::none());
    }
  }
  best.prune();

  for (int place = thread_in_warp(); place < level.keep; place += kWarpSize) {
    const int64_t position = lists[warp_in_block()][place].position();
    const int64_t to = ((o * level.parts + part) * level.keep + place) * inner + i;
    static_cast<Key*>(call.values)[to] = in[position * inner];
    call.indices[to] = level.origins != nullptr ? level.origins[from + position * inner] : start + position;
  }
}

/// Working memory for the results of a sort, as [outer, length, inner].
struct Results {
  Results(Context& context, const SortCall& call, int64_t length)
      : lanes{call.lanes.outer, length, call.lanes.inner},
        values(context.scratch<std::byte>(lanes.outer * length * lanes.inner * size_of(call.in.dtype))),
        indices(context.scratch<int64_t>(lanes.outer * length * lanes.inner)) {}

  SortCall in_place_of(SortCall call) const {
    call.values = values.data();
    call.indices = indices.data();
    return call;
  }

  Lanes lanes;
  Scratch<std::byte> values;
  Scratch<int64_t> indices;
};

void launch_level(Context& context, const SortCall& call, const int64_t* origins, int keep, int64_t parts) {
  const auto [outer, length, inner] = call.lanes;
  const Level level{call, origins, keep, parts, length / parts, length % parts, {parts, inner}};
  const Grid grid{divide_up(outer * parts * inner, kWarpsPerBlock)};
  visit_word(size_of(call.in.dtype), [&]<class Key>() {
    if constexpr (std::is_integral_v<Key>) {
      launch(context, keep <= kMostForFewSlots ? select_parts<Key, kFewSlots> : select_parts<Key, kManySlots>, grid,
             level);
    }
  });
}

/// Ties keep their order from level to level, because the parts do and each part's results do.
void select_levels(Context& context, const SortCall& call, const int64_t* origins, int keep) {
  const auto [outer, length, inner] = call.lanes;
  const int64_t most_parts = length / std::max(kShortestPart, kFewestElementsPerPlace * keep);
  const int64_t parts = std::max(std::min(kWarpsToFill / (outer * inner), most_parts), divide_up(length, kLongestPart));
  if (parts == 1) return launch_level(context, call, origins, keep, 1);
  const Results best(context, call, parts * keep);
  launch_level(context, best.in_place_of(call), origins, keep, parts);
  SortCall next = call;
  next.in.data = best.values.data();
  next.lanes = best.lanes;
  select_levels(context, next, best.indices.data(), keep);
}

void sort_and_cut(Context& context, const SortCall& call, int64_t keep) {
  if (suits_network(call.lanes)) return sort_in_network(context, call, keep);
  const auto [outer, length, inner] = call.lanes;
  const Results sorted(context, call, length);
  sort(context, sorted.in_place_of(call));
  Loop<2> loop;
  loop.add_outer(keep * inner, {1, 1});
  loop.add_outer(outer, {keep * inner, length * inner});
  copy(context, {{call.values, call.in.dtype}, {sorted.values.data(), call.in.dtype}, loop, false});
  copy(context, {{call.indices, int64}, {sorted.indices.data(), int64}, loop, false});
}

}  // namespace

void top(Context& context, const TopCall& call) {
  // The sort gives a lane that would leave half of a warp's room empty to fewer threads.
  const int64_t room = (call.keep <= kMostForFewSlots ? kFewSlots : kManySlots) * kWarpSize;
  if (call.keep > kMostForManySlots || 2 * call.sort.lanes.length <= room) {
    return sort_and_cut(context, call.sort, call.keep);
  }
  select_levels(context, call.sort, nullptr, static_cast<int>(call.keep));
}

}  // namespace reel::cuda
