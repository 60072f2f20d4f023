// The passes over keys that the sorts share. A key is a `sort_key` widened to 64 bits, and inverted to descend.
#pragma once
#include <reel/core/dtype.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace reel::cpu {

/// Which bits it takes to tell some keys apart. Sorts look at `(key - low) >> shift`, a key's digit.
struct KeyRange {
  uint64_t low = ~uint64_t{0};
  uint64_t high = 0;
  uint64_t set_in_any = 0;
  uint64_t set_in_all = ~uint64_t{0};

  void include(const KeyRange& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    set_in_any |= other.set_in_any;
    set_in_all &= other.set_in_all;
  }
  /// The range that the same keys have once `ignored` are cleared. These must be their lowest bits.
  KeyRange without(uint64_t ignored) const {
    return {low & ~ignored, high & ~ignored, set_in_any & ~ignored, set_in_all & ~ignored};
  }

  bool all_equal() const { return low == high; }
  /// The largest shift at which different keys still have different digits.
  int exact_shift() const { return all_equal() ? 0 : std::countr_zero(set_in_any ^ set_in_all); }
  /// The shift, no less than the exact one, that fits every digit in `bits` bits.
  int shift_for(int bits) const { return std::max(exact_shift(), static_cast<int>(std::bit_width(high - low)) - bits); }
};

/// Elements to sort, contiguous.
struct SortInput {
  const void* data;
  DType dtype;
  bool descending;
};

/// Writes the keys of the elements [first, first + count).
void load_keys(const SortInput& in, int64_t first, int64_t count, uint64_t* keys);

/// Writes, for the same elements, `(key - low) >> shift << position_bits | position`.
void load_words(const SortInput& in, int64_t first, int64_t count, uint64_t low, int shift, int position_bits,
                uint64_t* words);

/// Copies the elements at `positions` to `out`.
void pick_elements(const SortInput& in, const int64_t* positions, int64_t count, void* out);

KeyRange range_of(const uint64_t* keys, int64_t count);

/// Writes `(key - low) >> shift`, which must fit.
void digits_of(const uint64_t* keys, int64_t count, uint64_t low, int shift, uint32_t* digits);

/// Replaces each count with the sum of those before it.
void counts_to_starts(uint16_t* counts, int64_t size);

}  // namespace reel::cpu
