// The counter-based generator: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the values made from its bits.
//
// Only integer operations, +, *, / and sqrt appear, and all are correctly rounded on every device. Compiled without
// contraction into fma, this file therefore gives the same bits everywhere, which the devices' own log and sin do not.
#pragma once
#include <reel/core/calls.h>
#include <reel/core/element.h>

#include <array>
#include <bit>
#include <cmath>

namespace reel::philox {

using Words = std::array<uint32_t, 4>;

inline constexpr uint32_t kRounds = 10;
inline constexpr uint32_t kFirstMultiplier = 0xD2511F53;
inline constexpr uint32_t kSecondMultiplier = 0xCD9E8D57;

REEL_PORTABLE std::array<uint32_t, 2> round_key(Draw draw, uint32_t round) {
  return {static_cast<uint32_t>(draw.seed) + round * 0x9E3779B9U,
          static_cast<uint32_t>(draw.seed >> 32) + round * 0xBB67AE85U};
}

/// The 128 bits of block `block` of a draw.
REEL_PORTABLE Words bits(Draw draw, uint64_t block) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  Words words{low(block), high(block), low(draw.number), high(draw.number)};
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint64_t first = uint64_t{kFirstMultiplier} * words[0];
    const uint64_t second = uint64_t{kSecondMultiplier} * words[2];
    const std::array<uint32_t, 2> key = round_key(draw, round);
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1], low(first)};
  }
  return words;
}

/// A block yields two elements of 8 bytes, or four of any narrower type.
template <class T>
inline constexpr int kPerBlock = sizeof(T) == 8 ? 2 : 4;

/// A multiple of 2^-digits in [0, 1), from the words of element `lane`.
template <class T>
REEL_PORTABLE T unit(const Words& words, int lane, int digits = std::numeric_limits<T>::digits) {
  if constexpr (sizeof(T) == 8) {
    const uint64_t wide = uint64_t{words[2 * lane]} << 32 | words[2 * lane + 1];
    return static_cast<T>(static_cast<int64_t>(wide >> (64 - digits))) / static_cast<T>(int64_t{1} << digits);
  } else {
    return static_cast<T>(static_cast<int32_t>(words[lane] >> (32 - digits))) / static_cast<T>(1 << digits);
  }
}

/// ln(x) for a normal number in (0, 1], by the series of atanh around the nearest power of two.
template <class T>
REEL_PORTABLE T logarithm(T x) {
  using Bits = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  constexpr int kShift = std::numeric_limits<T>::digits - 1;
  const Bits exponent = (std::bit_cast<Bits>(x) - std::bit_cast<Bits>(T(0.7071067811865476))) >> kShift;
  const T near_one = std::bit_cast<T>(std::bit_cast<Bits>(x) - exponent * (Bits{1} << kShift));
  const T ratio = (near_one - 1) / (near_one + 1);
  T series = 0;
  for (int odd = sizeof(T) == 8 ? 21 : 9; odd > 0; odd -= 2) series = series * (ratio * ratio) + T(2) / T(odd);
  return series * ratio + static_cast<T>(exponent) * T(0.6931471805599453);
}

/// The cosine and sine of `turns` of a circle, for `turns` in [0, 1), by their series around the nearest quarter.
template <class T>
REEL_PORTABLE std::array<T, 2> direction(T turns) {
  const auto quarter = static_cast<int32_t>(turns * 4 + T(0.5));  // NOLINT(bugprone-incorrect-roundings): positive.
  const T angle = (turns * 4 - static_cast<T>(quarter)) * T(1.5707963267948966);
  T cosine = 1;
  T sine = 1;
  for (int even = sizeof(T) == 8 ? 16 : 8; even > 0; even -= 2) {
    cosine = 1 - cosine * (angle * angle) * (T(1) / T(even * (even - 1)));
    sine = 1 - sine * (angle * angle) * (T(1) / T(even * (even + 1)));
  }
  sine *= angle;
  const T flip = (quarter & 2) != 0 ? T(-1) : T(1);
  return {flip * ((quarter & 1) != 0 ? -sine : cosine), flip * ((quarter & 1) != 0 ? cosine : sine)};
}

/// Two normal values from two uniform ones, by Box and Muller's transform.
template <class T>
REEL_PORTABLE std::array<T, 2> normal_pair(T first, T second) {
  const T radius = std::sqrt(-2 * logarithm(1 - first));
  const std::array<T, 2> point = direction(second);
  return {radius * point[0], radius * point[1]};
}

/// The upper half of a 128-bit product.
REEL_PORTABLE uint64_t multiply_high(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
}

/// Elements `block * kPerBlock<T>` and following of the call's output.
template <class T, Distribution kDistribution>
REEL_PORTABLE std::array<T, kPerBlock<T>> values(const RandomCall& call, uint64_t block) {
  using Wide = Accumulation<T>;
  const Words words = bits(call.draw, block);
  std::array<T, kPerBlock<T>> result{};
  for (int lane = 0; lane < kPerBlock<T>; ++lane) {
    if constexpr (kDistribution == Distribution::integer) {
      const uint64_t wide = uint64_t{words[2 * lane]} << 32 | words[2 * lane + 1];
      result[lane] = static_cast<T>(static_cast<uint64_t>(call.low) + multiply_high(wide, call.range));
    } else if constexpr (kDistribution == Distribution::uniform) {
      // No more digits than the type holds, so that rounding cannot reach 1.
      constexpr int kDigits = std::is_same_v<T, Float16>    ? 11
                              : std::is_same_v<T, BFloat16> ? 8
                                                            : std::numeric_limits<Wide>::digits;
      result[lane] = convert<T>(unit<Wide>(words, lane, kDigits));
    } else if (lane % 2 == 0) {
      const std::array<Wide, 2> pair = normal_pair(unit<Wide>(words, lane), unit<Wide>(words, lane + 1));
      result[lane] = convert<T>(pair[0]);
      result[lane + 1] = convert<T>(pair[1]);
    }
  }
  return result;
}

}  // namespace reel::philox
