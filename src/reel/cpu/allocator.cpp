#include <reel/cpu/allocator.h>
#include <sys/mman.h>

#include <cstdlib>

namespace reel::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kPage = 4096;
constexpr int64_t kHugePage = int64_t{2} << 20;

class HostAllocator final : public CachingAllocator {
 public:
  HostAllocator() : CachingAllocator(Device::cpu()) {}

 private:
  void* acquire(int64_t bytes) noexcept override {
    if (bytes < kHugePage) return std::aligned_alloc(kCacheLine, bytes);
    // Maps a huge page too many, then unmaps both ends to leave an aligned block.
    void* const mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(mapped) % kHugePage);
    char* const data = static_cast<char*>(mapped) + head;
    if (head >= kPage) munmap(mapped, head);
    munmap(data + bytes, kHugePage - head);
    madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  void release(Block block) noexcept override {
    if (block.bytes < kHugePage) {
      std::free(block.data);
    } else {
      munmap(block.data, block.bytes);
    }
  }
};

}  // namespace

CachingAllocator& allocator() {
  static auto* const instance = new HostAllocator;
  return *instance;
}

}  // namespace reel::cpu
