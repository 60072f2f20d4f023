// The order of sort and argsort, as a map from values to unsigned integers.
#pragma once
#include <reel/core/element.h>

#include <bit>

namespace reel {

/// The unsigned integer as wide as `T`.
template <class T>
using SortKey = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

/// Keys ascend as values do. All NaNs share the largest key, and -0.0 has the key of 0.0. Invert the bits to descend.
template <class T>
REEL_PORTABLE SortKey<T> sort_key(T value) {
  using Key = SortKey<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(value);
  if constexpr (std::is_integral_v<T>) {
    return std::is_signed_v<T> ? static_cast<Key>(bits ^ kSign) : bits;
  } else {
    constexpr int kFraction = std::is_same_v<T, Float16>    ? 10
                              : std::is_same_v<T, BFloat16> ? 7
                                                            : std::numeric_limits<T>::digits - 1;
    constexpr Key kInfinity = static_cast<Key>((kSign - 1) >> kFraction << kFraction);
    const auto magnitude = static_cast<Key>(bits & (kSign - 1));
    const auto key = static_cast<Key>(bits >= kSign ? kSign - magnitude : kSign + magnitude);
    return magnitude > kInfinity ? std::numeric_limits<Key>::max() : key;
  }
}

}  // namespace reel
