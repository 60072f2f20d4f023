// Everything that Reel takes from CUB: collective operations of a block. Every thread of the block must call them.
#pragma once
#include <reel/cuda/launch.h>

#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>

namespace reel::cuda {

/// Declare it `__shared__`, and put a barrier between two uses.
template <class T, int Threads>
class BlockSum {
 public:
  /// The sum of `value` over the threads before this one. Every thread receives the sum over all in `total`.
  REEL_DEVICE T before(T value, T& total) {
    T result{};
    Scan(storage_).ExclusiveSum(value, result, total);
    return result;
  }

 private:
  using Scan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;

  typename Scan::TempStorage storage_;
};

/// One step of a radix sort within a block. Declare it `__shared__`, and put a barrier between two uses.
template <int Threads, int DigitBits>
class BlockRank {
  static_assert(Threads >= 1 << DigitBits);

 public:
  /// Gives each key its place in a stable order by the digit at bit `shift`. The keys stand in the order of their warp,
  /// then their slot, then their thread. Thread `d` speaks for digit `d`: it calls `counted` with the number of keys
  /// that have that digit as soon as this is known, and returns the place of the first.
  template <class Key, int Slots, class Counted>
  REEL_DEVICE int rank(Key (&keys)[Slots], int (&places)[Slots], int shift, Counted counted) {
    int first[1] = {};
    Rank(storage_).RankKeys(keys, places, Extractor<Key>{shift}, first, [&](int (&count)[1]) { counted(count[0]); });
    return first[0];
  }

  template <class Key>
  static REEL_DEVICE unsigned digit(Key key, int shift) {
    return static_cast<unsigned>(key >> shift) & ((1U << DigitBits) - 1);
  }

 private:
  using Rank = cub::BlockRadixRankMatchEarlyCounts<Threads, DigitBits, false>;

  template <class Key>
  struct Extractor {
    int shift;

    REEL_DEVICE unsigned Digit(Key key) const { return digit(key, shift); }  // NOLINT: CUB's name.
  };

  typename Rank::TempStorage storage_;
};

}  // namespace reel::cuda
