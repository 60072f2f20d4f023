// The caching allocator that both back ends derive from.
#pragma once
#include <reel/core/memory.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

namespace REEL_PUBLIC reel {

struct Block {
  void* data = nullptr;
  int64_t bytes = 0;
};

/// Keeps freed blocks in size classes and hands out the most recent, which is the likeliest to be in cache.
/// A freed block is reused at once, so a device must run its kernels in the order that they were queued.
/// Any thread may call it. Allocators are never destroyed: tensors may outlive `main`.
class CachingAllocator {
 public:
  explicit CachingAllocator(Device device) : device_(device) {}
  virtual ~CachingAllocator() = default;

  /// A block of at least `bytes`, or `OutOfMemory`.
  Block allocate(int64_t bytes);
  void free(Block block) noexcept;

  MemoryStats stats() const;
  void reset_peak();
  void trim();
  void set_cache_limit(int64_t bytes);

 private:
  /// Memory from the system, aligned to 64 bytes or more; null if there is none.
  virtual void* acquire(int64_t bytes) noexcept = 0;
  virtual void release(Block block) noexcept = 0;

  struct Cached {
    void* data;
    int64_t freed_at;
  };
  static constexpr int kClassCount = 8 * 48;

  Block take_cached(int size_class);
  Block take_new(int size_class);
  void evict_down_to(int64_t cached_bytes) noexcept;

  Device device_;
  mutable std::mutex mutex_;
  std::array<std::vector<Cached>, kClassCount> classes_;
  MemoryStats stats_;
  int64_t high_water_ = 0;  // The peak of live bytes, which `reset_peak` leaves alone.
  int64_t cache_limit_ = std::numeric_limits<int64_t>::max();
  int64_t clock_ = 0;
};

/// A kernel's uninitialized working memory, returned to the allocator at the end of the scope.
template <class T>
class Scratch {
 public:
  Scratch(CachingAllocator& allocator, int64_t count)
      : allocator_(&allocator), block_(count > 0 ? allocator.allocate(count * int64_t{sizeof(T)}) : Block{}) {}
  Scratch(Scratch&& other) noexcept : allocator_(other.allocator_), block_(std::exchange(other.block_, {})) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  Scratch& operator=(Scratch&&) = delete;
  ~Scratch() {
    if (block_.data != nullptr) allocator_->free(block_);
  }

  T* data() const { return static_cast<T*>(block_.data); }

 private:
  CachingAllocator* allocator_;
  Block block_;
};

}  // namespace reel
