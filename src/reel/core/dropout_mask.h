// Which elements dropout keeps, on every device: element i takes 16 of the bits of Philox block i / 8, the lowest
// first, and is kept if they are not below the call's threshold.
#pragma once
#include <reel/core/norm_calls.h>
#include <reel/core/philox.h>

namespace reel::dropout_mask {

inline constexpr int kPerBlock = 8;

/// The bits of element `i` of a block.
REEL_PORTABLE int32_t lot(const philox::Words& words, int i) {
  return static_cast<uint16_t>(words[i / 2] >> (i % 2 * 16));
}

/// From 0 to 2^16. It is rounded at random, by a block that no element uses, so that the chance of a drop is the
/// call's probability to 48 bits and not just to 16.
REEL_PORTABLE int32_t threshold(const DropoutCall& call) {
  const auto fixed_point = static_cast<uint64_t>(call.probability * 0x1p48);
  return static_cast<int32_t>((fixed_point + philox::bits(call.draw, ~uint64_t{0})[0]) >> 32);
}

}  // namespace reel::dropout_mask
