// Shuffles of any trivially copyable type. Every thread of the warp must call them.
#pragma once
#include <reel/cuda/launch.h>

#include <array>
#include <bit>

namespace reel::cuda {

template <class T, class Move>
REEL_DEVICE T move_words(T value, Move move) {
  if constexpr (sizeof(T) < sizeof(unsigned)) {
    return static_cast<T>(move(value));
  } else {
    auto words = std::bit_cast<std::array<unsigned, sizeof(T) / sizeof(unsigned)>>(value);
#pragma unroll
    for (unsigned& word : words) word = move(word);
    return std::bit_cast<T>(words);
  }
}

/// The `value` of thread `source` of the warp.
template <class T>
REEL_DEVICE T shuffle(T value, int source) {
  return move_words(value, [&](unsigned word) { return __shfl_sync(kAllLanes, word, source); });
}

/// The `value` of the thread whose number in the warp differs from this one's in the bits of `mask`.
template <class T>
REEL_DEVICE T shuffle_xor(T value, int mask) {
  return move_words(value, [&](unsigned word) { return __shfl_xor_sync(kAllLanes, word, mask); });
}

}  // namespace reel::cuda
