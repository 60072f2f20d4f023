#pragma once
#include <reel/core/allocator.h>

namespace reel::cpu {

/// The host's caching allocator. Large blocks lie on huge pages, which spares gathers most of their TLB misses.
CachingAllocator& allocator();

}  // namespace reel::cpu
