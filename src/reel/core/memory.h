// The counters and controls of each device's caching allocator.
#pragma once
#include <reel/core/device.h>

#include <cstdint>

namespace REEL_PUBLIC reel {

/// Bytes are counted as blocks are rounded. The CPU's figures include tensor handles and tape nodes.
struct MemoryStats {
  int64_t live_bytes = 0;          ///< In use now.
  int64_t peak_bytes = 0;          ///< The most in use since the start, or since `reset_peak_memory`.
  int64_t cached_bytes = 0;        ///< Free, and kept for reuse.
  int64_t system_allocations = 0;  ///< How often the cache had to ask the system for a block.
};

MemoryStats memory_stats(Device device = Device::cpu());
void reset_peak_memory(Device device = Device::cpu());

/// Returns the cached blocks to the system.
void trim_memory(Device device = Device::cpu());

/// Caps the cached bytes. Whatever the cap, the allocator never grows past twice its peak of live bytes plus 64 MiB.
void set_cache_limit(int64_t bytes, Device device = Device::cpu());

}  // namespace reel
