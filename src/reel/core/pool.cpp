#include <reel/core/fail.h>
#include <reel/core/pool.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

namespace reel::pool {

REEL_THREAD_LOCAL ThreadCache cache;

namespace {

// Enough for the tape of a step of several thousand ops. AddressSanitizer must see every block come and go.
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kThreadLimit = 0;
#else
constexpr int64_t kThreadLimit = int64_t{8} << 20;
#endif

constinit std::atomic<int64_t> reserved_bytes{0};
constinit std::atomic<int64_t> peak_bytes{0};
constinit std::atomic<int64_t> system_allocations{0};

// Keeps a thread's cache in the list that `stats` reads, for as long as the thread runs.
struct Membership {
  static inline constinit std::mutex mutex;
  static inline constinit Membership* first = nullptr;

  const ThreadCache* thread = &cache;
  Membership* next = nullptr;

  Membership() {
    const std::lock_guard lock(mutex);
    next = std::exchange(first, this);
    cache.limit = kThreadLimit;
  }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() {
    cache.limit = 0;
    trim();
    const std::lock_guard lock(mutex);
    Membership** link = &first;
    while (*link != this) link = &(*link)->next;
    *link = next;
  }
};

REEL_THREAD_LOCAL bool has_joined = false;

void join() {
  if (std::exchange(has_joined, true)) return;
  thread_local const Membership membership;
}

void release(void* data, size_t granules) noexcept {
  reserved_bytes -= static_cast<int64_t>(granules * kGranule);
  std::free(data);
}

}  // namespace

void* allocate_new(size_t granules) {
  join();
  void* const data = std::aligned_alloc(kGranule, granules * kGranule);
  if (data == nullptr) fail<OutOfMemory>("allocate", "cpu has no room for {} bytes", granules * kGranule);
  ++system_allocations;
  const int64_t reserved = reserved_bytes += static_cast<int64_t>(granules * kGranule);
  for (int64_t peak = peak_bytes; peak < reserved && !peak_bytes.compare_exchange_weak(peak, reserved);) {
  }
  return data;
}

void free_slowly(void* data, size_t granules) noexcept {
  join();
  release(data, granules);
}

MemoryStats stats() {
  const std::lock_guard lock(Membership::mutex);
  int64_t cached = 0;
  for (const Membership* member = Membership::first; member != nullptr; member = member->next) {
    cached += member->thread->bytes.load(std::memory_order_relaxed);
  }
  return {reserved_bytes - cached, peak_bytes, cached, system_allocations};
}

void reset_peak() {
  trim();
  peak_bytes = reserved_bytes.load();
}

void trim() noexcept {
  for (size_t granules = 0; granules < cache.lists.size(); ++granules) {
    for (FreeBlock*& list = cache.lists[granules]; list != nullptr;) release(std::exchange(list, list->next), granules);
  }
  cache.bytes = 0;
}

int64_t set_cache_limit(int64_t bytes) {
  join();
  cache.limit = std::min(bytes, kThreadLimit);
  if (cache.bytes > cache.limit) trim();
  return cache.limit;
}

}  // namespace reel::pool
