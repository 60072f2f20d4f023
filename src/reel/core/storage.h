// The counted memory behind tensors.
#pragma once
#include <reel/core/allocator.h>
#include <reel/core/device.h>
#include <reel/core/pool.h>
#include <reel/core/recorder.h>
#include <reel/core/ref.h>

namespace reel {

class Storage : public Counted {
 public:
  /// Uninitialized memory. A small block on the host shares one allocation with its header.
  static Ref<Storage> allocate(Device device, int64_t bytes) {
    if (!device.is_cpu() || bytes > kMaxInlineBytes || recorder != nullptr) return allocate_apart(device, bytes);
    void* const header = pool::allocate(pool::kGranule + bytes);
    return Ref<Storage>::adopt(new (header) Storage({static_cast<char*>(header) + pool::kGranule, bytes}, nullptr));
  }

  /// Someone else's memory. `lender`, which may be null, is dropped with this.
  static Ref<Storage> borrow(Block block, Ref<Object> lender);

  void destroy() noexcept {
    if (allocator_ == nullptr && !is_borrowed_) return pool::free(this, pool::kGranule + block_.bytes);
    destroy_apart();
  }

  char* data() const { return static_cast<char*>(block_.data); }
  int64_t bytes() const { return block_.bytes; }
  Object* lender() const { return lender_.get(); }
  bool is_borrowed() const { return is_borrowed_; }
  /// Whether two storages of one device have bytes in common, as they can if one is borrowed.
  bool meets(const Storage& other) const {
    const auto start = [](const Storage& storage) { return reinterpret_cast<intptr_t>(storage.data()); };
    return start(*this) < start(other) + other.block_.bytes && start(other) < start(*this) + block_.bytes;
  }

  /// Counts writes in place, through any tensor on this memory.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Threads that write to separate parts may lose a count, but never leave the version as it was.
  void bump_version() { version_.store(version() + 1, std::memory_order_relaxed); }

 private:
  static constexpr int64_t kMaxInlineBytes = pool::kMaxBytes - pool::kGranule;

  Storage(Block block, CachingAllocator* allocator) : block_(block), allocator_(allocator) {}
  static Ref<Storage> allocate_apart(Device device, int64_t bytes);
  void destroy_apart() noexcept;

  Block block_;
  CachingAllocator* allocator_;  // Null if the data follows the header, or is borrowed.
  Ref<Object> lender_;           // Or the token of a recorder, or what a placeholder stands for.
  bool is_borrowed_ = false;
  std::atomic<uint64_t> version_{0};
};

}  // namespace reel
