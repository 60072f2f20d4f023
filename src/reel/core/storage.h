// The counted memory behind tensors.
#pragma once
#include <reel/core/allocator.h>
#include <reel/core/device.h>
#include <reel/core/pool.h>
#include <reel/core/ref.h>

namespace reel {

class Storage : public Counted {
 public:
  /// Uninitialized memory. A small block on the host shares one allocation with its header.
  static Ref<Storage> allocate(Device device, int64_t bytes) {
    if (!device.is_cpu() || bytes > kMaxInlineBytes) return allocate_apart(device, bytes);
    void* const header = pool::allocate(pool::kGranule + bytes);
    return Ref<Storage>::adopt(new (header) Storage({static_cast<char*>(header) + pool::kGranule, bytes}, nullptr));
  }

  void destroy() noexcept {
    if (allocator_ != nullptr) allocator_->free(block_);
    pool::free(this, pool::kGranule + (allocator_ == nullptr ? block_.bytes : 0));
  }

  char* data() const { return static_cast<char*>(block_.data); }

  /// Counts writes in place, through any tensor on this memory.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Threads that write to separate parts may lose a count, but never leave the version as it was.
  void bump_version() { version_.store(version() + 1, std::memory_order_relaxed); }

 private:
  static constexpr int64_t kMaxInlineBytes = pool::kMaxBytes - pool::kGranule;

  Storage(Block block, CachingAllocator* allocator) : block_(block), allocator_(allocator) {}
  static Ref<Storage> allocate_apart(Device device, int64_t bytes);

  Block block_;
  CachingAllocator* allocator_;  // Null if the data follows the header.
  std::atomic<uint64_t> version_{0};
};

}  // namespace reel
