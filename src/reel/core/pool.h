// Per-thread free lists for small host blocks: tensor handles, tape nodes and the data of tiny tensors.
// A block may be freed on any thread, and joins that thread's lists.
#pragma once
#include <reel/core/memory.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <utility>
#include <vector>

namespace reel::pool {

/// Blocks are aligned to this, and are a multiple of it.
inline constexpr size_t kGranule = 64;
/// Larger blocks are not kept. Past this size a kernel takes longer than the caching allocator's lock.
inline constexpr size_t kMaxBytes = 33 * kGranule;

struct FreeBlock {
  FreeBlock* next;
};

struct ThreadCache {
  std::array<FreeBlock*, kMaxBytes / kGranule + 1> lists{};
  std::atomic<int64_t> bytes{0};  ///< Written by its own thread alone.
  int64_t limit = 0;              ///< Zero before the thread first frees a block, and once it has ended.
};
extern REEL_THREAD_LOCAL ThreadCache cache;

void* allocate_new(size_t granules);
void free_slowly(void* data, size_t granules) noexcept;

constexpr size_t granules_for(size_t bytes) { return (bytes + kGranule - 1) / kGranule; }

inline void* allocate(size_t bytes) {
  const size_t granules = granules_for(bytes);
  if (bytes > kMaxBytes || cache.lists[granules] == nullptr) return allocate_new(granules);
  const auto size = static_cast<int64_t>(granules * kGranule);
  cache.bytes.store(cache.bytes.load(std::memory_order_relaxed) - size, std::memory_order_relaxed);
  return std::exchange(cache.lists[granules], cache.lists[granules]->next);
}

inline void free(void* data, size_t bytes) noexcept {
  const size_t granules = granules_for(bytes);
  const int64_t total = cache.bytes.load(std::memory_order_relaxed) + static_cast<int64_t>(granules * kGranule);
  if (bytes > kMaxBytes || total > cache.limit) return free_slowly(data, granules);
  cache.bytes.store(total, std::memory_order_relaxed);
  cache.lists[granules] = new (data) FreeBlock{cache.lists[granules]};
}

/// Puts a standard container in the pool.
template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class U>
  Allocator(const Allocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(pool::allocate(count * sizeof(T))); }
  void deallocate(T* data, size_t count) noexcept { pool::free(data, count * sizeof(T)); }
  friend bool operator==(Allocator, Allocator) { return true; }
};

template <class T>
using Vector = std::vector<T, Allocator<T>>;

/// Over all threads. The peak counts cached blocks too.
MemoryStats stats();
void reset_peak();
/// Empties the calling thread's lists.
void trim() noexcept;
/// Caps the calling thread's lists at `bytes` or less, and returns the cap.
int64_t set_cache_limit(int64_t bytes);

}  // namespace reel::pool
