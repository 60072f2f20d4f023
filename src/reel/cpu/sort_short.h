// The stable sort of lanes that fit L1.
#pragma once
#include <reel/cpu/sort_keys.h>

namespace reel::cpu {

/// The longest lane. Each doubling costs the network another stage and the keys another bit.
inline constexpr int64_t kShortLength = 2048;

/// How many lanes of `length` keys one call can take.
constexpr int64_t short_lanes_per_call(int64_t length) {
  return kShortLength / static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
}

/// Writes to `order`, lane after lane, the positions within the lane that sort its keys, which lie in `range`.
void sort_short(const uint64_t* keys, const KeyRange& range, int64_t lanes, int64_t length, int64_t* order);

}  // namespace reel::cpu
