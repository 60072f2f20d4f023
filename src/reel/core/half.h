// The two 16-bit floating-point types. They only store: arithmetic happens in float.
#pragma once
#include <reel/core/macros.h>

#include <bit>
#include <cstdint>

namespace REEL_PUBLIC reel {

/// IEEE binary16. Conversion from float rounds to nearest, ties to even.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  REEL_PORTABLE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = all & 0x7FFFFFFFU;
    // Adding 0.5 leaves a subnormal's digits, rounded, at the bottom of the sum.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    const uint32_t normal = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    const uint32_t too_large = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    const uint32_t result = magnitude >= 0x47800000U ? too_large : magnitude < 0x38800000U ? subnormal : normal;
    bits = static_cast<uint16_t>(result | ((all >> 16) & 0x8000U));
#endif
  }
  REEL_PORTABLE operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t shifted = (bits & 0x7FFFU) << 13;
    const auto subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(shifted + 0x38800000U) - 0x1p-14F);
    const uint32_t rebiased = shifted + (shifted >= 0x0F800000U ? 0x70000000U : 0x38000000U);
    return std::bit_cast<float>((shifted < 0x00800000U ? subnormal : rebiased) | ((bits & 0x8000U) << 16));
#endif
  }
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  REEL_PORTABLE explicit BFloat16(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const bool is_nan = (all & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<uint16_t>((is_nan ? all | 0x00400000U : all + 0x7FFFU + ((all >> 16) & 1U)) >> 16);
  }
  REEL_PORTABLE operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace reel
