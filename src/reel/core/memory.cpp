#include <reel/core/backends.h>
#include <reel/core/fail.h>
#include <reel/core/memory.h>
#include <reel/core/pool.h>

namespace reel {

MemoryStats memory_stats(Device device) {
  const MemoryStats large = backend_of(device).allocator().stats();
  const MemoryStats small = device.is_cpu() ? pool::stats() : MemoryStats{};
  return {large.live_bytes + small.live_bytes, large.peak_bytes + small.peak_bytes,
          large.cached_bytes + small.cached_bytes, large.system_allocations + small.system_allocations};
}

void reset_peak_memory(Device device) {
  backend_of(device).allocator().reset_peak();
  if (device.is_cpu()) pool::reset_peak();
}

void trim_memory(Device device) {
  backend_of(device).allocator().trim();
  if (device.is_cpu()) pool::trim();
}

void set_cache_limit(int64_t bytes, Device device) {
  if (bytes < 0) fail<ValueError>("set_cache_limit", "the limit {} is negative", bytes);
  const int64_t for_pool = device.is_cpu() ? pool::set_cache_limit(bytes / 8) : 0;
  backend_of(device).allocator().set_cache_limit(bytes - for_pool);
}

}  // namespace reel
