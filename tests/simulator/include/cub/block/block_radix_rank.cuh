// The part of CUB's ranking that Reel uses. Like the real one, it reads its storage after its last barrier.
#pragma once
#include <device_functions.h>

namespace cub {

template <int Threads, int DigitBits, bool Descending>
class BlockRadixRankMatchEarlyCounts {
  static_assert(!Descending);
  static constexpr int kDigits = 1 << DigitBits;
  static constexpr int kMostSlots = 32;

 public:
  struct TempStorage {
    int entries[Threads * kMostSlots];  // Digits, then ranks.
    int starts[kDigits + 1];
  };

  explicit BlockRadixRankMatchEarlyCounts(TempStorage& storage) : storage_(storage) {}

  template <class Key, int Slots, class Extractor, class Callback>
  void RankKeys(Key (&keys)[Slots], int (&ranks)[Slots], Extractor extractor, int (&start)[1], Callback callback) {
    static_assert(Slots <= kMostSlots);
    const int thread = static_cast<int>(threadIdx.x);
    int* const own = storage_.entries + thread / 32 * 32 * Slots + thread % 32;
    for (int slot = 0; slot < Slots; ++slot) own[slot * 32] = static_cast<int>(extractor.Digit(keys[slot]));
    __syncthreads();
    if (thread == 0) rank_all(Threads * Slots);
    __syncthreads();
    start[0] = storage_.starts[std::min(thread, kDigits)];
    int count[1] = {storage_.starts[std::min(thread + 1, kDigits)] - start[0]};
    callback(count);
    for (int slot = 0; slot < Slots; ++slot) ranks[slot] = own[slot * 32];
  }

 private:
  void rank_all(int count) {
    std::array<int, kDigits + 1> next{};
    for (int n = 0; n < count; ++n) ++next[storage_.entries[n] + 1];
    for (int digit = 0; digit < kDigits; ++digit) next[digit + 1] += next[digit];
    std::ranges::copy(next, storage_.starts);
    for (int n = 0; n < count; ++n) storage_.entries[n] = next[storage_.entries[n]]++;
  }

  TempStorage& storage_;
};

}  // namespace cub
