#pragma once
#include <cstdint>

namespace reel::cpu {

inline constexpr int kLineBytes = 64;

/// Prefetches an address that need not lie in any object.
[[gnu::always_inline]] inline void prefetch(const void* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

}  // namespace reel::cpu
