// What sort and top-k share.
#pragma once
#include <reel/core/sort_key.h>
#include <reel/cuda/launch.h>

namespace reel::cuda {

template <class T>
REEL_DEVICE SortKey<T> directed_key(T value, bool descending) {
  return descending ? static_cast<SortKey<T>>(~sort_key(value)) : sort_key(value);
}

/// A key above a position, in one integer if one is wide enough.
template <class Key>
struct Entry {
  std::conditional_t<sizeof(Key) == 4, uint64_t, uint32_t> bits;

  static REEL_DEVICE Entry of(Key key, uint16_t position) {
    return {static_cast<decltype(bits)>(key) << (4 * sizeof(bits)) | position};
  }
  REEL_DEVICE uint16_t position() const { return static_cast<uint16_t>(bits); }
  REEL_DEVICE bool operator<(Entry other) const { return bits < other.bits; }
};

template <>
struct Entry<uint64_t> {
  uint32_t low, middle, high;

  static REEL_DEVICE Entry of(uint64_t key, uint16_t position) {
    return {position, static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
  }
  REEL_DEVICE uint16_t position() const { return static_cast<uint16_t>(low); }
  REEL_DEVICE bool operator<(Entry other) const { return bits() < other.bits(); }

 private:
  REEL_DEVICE __uint128_t bits() const { return __uint128_t{high} << 64 | (uint64_t{middle} << 32 | low); }
};

/// Whether one launch of a sorting network is the fastest way to sort these lanes.
bool suits_network(const Lanes& lanes);

/// That launch. It writes the first `keep` places of each lane, as [outer, keep, inner].
void sort_in_network(Context& context, const SortCall& call, int64_t keep);

}  // namespace reel::cuda
