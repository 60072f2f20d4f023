#include <reel/core/allocator.h>
#include <reel/core/fail.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>

namespace reel {
namespace {

// Eight classes per doubling waste at most an eighth of a block, and let similar sizes share blocks.
constexpr int kClassesPerDoubling = 8;
constexpr int kSmallestLog2 = 9;
// A request may take a block this many classes larger: at most half as much again, against one more system call.
constexpr int kLargerClassesTried = 4;
// What the cache may hold beyond its share of the peak, so that small programs never evict.
constexpr int64_t kCacheAllowance = int64_t{64} << 20;

constexpr int64_t bytes_of(int size_class) {
  const int64_t eighths = kClassesPerDoubling + size_class % kClassesPerDoubling;
  return eighths << (size_class / kClassesPerDoubling + kSmallestLog2 - 3);
}

int class_of(int64_t bytes) {
  if (bytes <= bytes_of(0)) return 0;
  const auto below = static_cast<uint64_t>(bytes - 1);
  const int log2 = 63 - std::countl_zero(below);
  return (log2 - kSmallestLog2 - 1) * kClassesPerDoubling + static_cast<int>(below >> (log2 - 3)) + 1;
}

// Under AddressSanitizer, only the bytes asked for can be touched, and none of a cached block.
void expose([[maybe_unused]] Device device, [[maybe_unused]] Block block, [[maybe_unused]] int64_t bytes) {
  if (!device.is_cpu()) return;
  ASAN_POISON_MEMORY_REGION(block.data, block.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
}

}  // namespace

Block CachingAllocator::allocate(int64_t bytes) {
  const int size_class = class_of(bytes);
  const std::lock_guard lock(mutex_);
  Block block;
  if (size_class + kLargerClassesTried < kClassCount) {
    block = take_cached(size_class);
    if (block.data == nullptr) block = take_new(size_class);
  }
  if (block.data == nullptr) {
    fail<OutOfMemory>("allocate", "{} has no room for {} bytes beside the {} in use", to_string(device_), bytes,
                      stats_.live_bytes);
  }
  stats_.live_bytes += block.bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
  high_water_ = std::max(high_water_, stats_.live_bytes);
  expose(device_, block, bytes);
  return block;
}

Block CachingAllocator::take_cached(int size_class) {
  for (int tried = size_class; tried <= size_class + kLargerClassesTried; ++tried) {
    std::vector<Cached>& cached = classes_[tried];
    if (cached.empty()) continue;
    const Block block{cached.back().data, bytes_of(tried)};
    cached.pop_back();
    stats_.cached_bytes -= block.bytes;
    return block;
  }
  return {};
}

Block CachingAllocator::take_new(int size_class) {
  const int64_t bytes = bytes_of(size_class);
  const int64_t live = stats_.live_bytes + bytes;
  evict_down_to(2 * std::max(high_water_, live) + kCacheAllowance - live);
  void* data = acquire(bytes);
  if (data == nullptr) {
    evict_down_to(0);
    data = acquire(bytes);
  }
  ++stats_.system_allocations;
  return {data, bytes};
}

void CachingAllocator::free(Block block) noexcept {
  const std::lock_guard lock(mutex_);
  stats_.live_bytes -= block.bytes;
  try {
    classes_[class_of(block.bytes)].push_back({block.data, ++clock_});
  } catch (const std::bad_alloc&) {
    expose(device_, block, block.bytes);
    release(block);
    return;
  }
  expose(device_, block, 0);
  stats_.cached_bytes += block.bytes;
  evict_down_to(cache_limit_);
}

void CachingAllocator::evict_down_to(int64_t cached_bytes) noexcept {
  const auto oldest = [](const std::vector<Cached>& cached) {
    return cached.empty() ? std::numeric_limits<int64_t>::max() : cached.front().freed_at;
  };
  while (stats_.cached_bytes > cached_bytes) {
    auto* const cached = std::ranges::min_element(classes_, {}, oldest);
    // Half of a class at a time, so that emptying a long one stays linear.
    const auto end = cached->begin() + (std::ssize(*cached) + 1) / 2;
    for (auto entry = cached->begin(); entry != end; ++entry) {
      const Block block{entry->data, bytes_of(static_cast<int>(cached - classes_.data()))};
      stats_.cached_bytes -= block.bytes;
      expose(device_, block, block.bytes);
      release(block);
    }
    cached->erase(cached->begin(), end);
  }
}

MemoryStats CachingAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak_bytes = stats_.live_bytes;
}

void CachingAllocator::trim() {
  const std::lock_guard lock(mutex_);
  evict_down_to(0);
}

void CachingAllocator::set_cache_limit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  cache_limit_ = bytes;
  evict_down_to(bytes);
}

}  // namespace reel
