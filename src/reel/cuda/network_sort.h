// A bitonic sorting network over the registers of a team of threads. Entries hold a key above a position, so no two
// are equal and the sort is stable.
#pragma once
#include <reel/cuda/shuffle.h>

#include <array>
#include <bit>

namespace reel::cuda {

/// The smallest team that holds `length` entries: a power of two within a warp, or whole warps.
inline int network_team_size(int64_t length, int slots) {
  const auto threads = static_cast<int>(divide_up(length, slots));
  return threads <= kWarpSize ? static_cast<int>(std::bit_ceil<unsigned>(threads))
                              : divide_up(threads, kWarpSize) * kWarpSize;
}

/// Every comparison sends the smaller entry to the lower place, so the threads that a team lacks of a power of two
/// would only ever hold the largest entries, and need not exist.
template <class Entry, int Slots>
class SortingNetwork {
 public:
  using Entries = std::array<Entry, Slots>;

  /// The block's threads form teams of `team_size`, in which this one is number `member`. Teams of several warps
  /// trade entries through `exchange`, which is shared memory for all of the block's.
  REEL_DEVICE SortingNetwork(int member, int team_size, Entry* exchange)
      : member_(member), team_size_(team_size), exchange_(exchange) {}

  /// Leaves the entry of rank `member * Slots + n` in `entries[n]`. Every thread of the block must call it.
  REEL_DEVICE void sort(Entries& entries) const {
    sort_own<Slots>(entries);
    for (int half = 1; half < team_size_; half *= 2) {
      compare_across<true>(entries, 2 * half - 1);
      for (int distance = half / 2; distance > 0; distance /= 2) compare_across<false>(entries, distance);
      merge_own<Slots / 2>(entries);
    }
  }

 private:
  /// Compares each slot with the one whose number differs in the bits of `Mask`.
  template <int Mask>
  static REEL_DEVICE void compare_own(Entries& entries) {
#pragma unroll
    for (int n = 0; n < Slots; ++n) {
      if (n > (n ^ Mask)) continue;
      const Entry low = entries[n];
      const Entry high = entries[n ^ Mask];
      const bool swaps = high < low;
      entries[n] = swaps ? high : low;
      entries[n ^ Mask] = swaps ? low : high;
    }
  }

  template <int Distance>
  static REEL_DEVICE void merge_own(Entries& entries) {
    if constexpr (Distance > 0) {
      compare_own<Distance>(entries);
      merge_own<Distance / 2>(entries);
    }
  }

  template <int Span>
  static REEL_DEVICE void sort_own(Entries& entries) {
    if constexpr (Span > 1) {
      sort_own<Span / 2>(entries);
      compare_own<Span - 1>(entries);
      merge_own<Span / 4>(entries);
    }
  }

  /// Compares with the member whose number differs in the bits of `mask`, whose slots are taken backwards if `Mirror`.
  template <bool Mirror>
  REEL_DEVICE void compare_across(Entries& entries, int mask) const {
    const int partner = member_ ^ mask;
    const bool keeps_smaller = member_ < partner;
    Entries theirs;
    if (mask < kWarpSize) {
#pragma unroll
      for (int n = 0; n < Slots; ++n) theirs[n] = shuffle_xor(entries[Mirror ? Slots - 1 - n : n], mask);
    } else {
      const int threads = static_cast<int>(blockDim.x);
      Entry* const own = exchange_ + thread_in_block();
#pragma unroll
      for (int n = 0; n < Slots; ++n) own[n * threads] = entries[n];
      __syncthreads();
#pragma unroll
      for (int n = 0; n < Slots; ++n) {
        theirs[n] = partner < team_size_ ? own[(Mirror ? Slots - 1 - n : n) * threads + partner - member_] : entries[n];
      }
      __syncthreads();
    }
#pragma unroll
    for (int n = 0; n < Slots; ++n) entries[n] = (theirs[n] < entries[n]) == keeps_smaller ? theirs[n] : entries[n];
  }

  int member_, team_size_;
  Entry* exchange_;
};

}  // namespace reel::cuda
