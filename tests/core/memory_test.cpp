#include <reel/core/allocator.h>
#include <support/array.h>
#include <support/test.h>

#include <cstdlib>
#include <thread>

namespace reel::test {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;

// Under AddressSanitizer, handles and nodes go straight back to the system, so that it sees any later use.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kKeepsSmallBlocks = false;
#else
constexpr bool kKeepsSmallBlocks = true;
#endif

// Keeps the books of a device with some capacity. Its blocks are addresses alone.
class CountingAllocator : public CachingAllocator {
 public:
  explicit CountingAllocator(int64_t capacity = INT64_MAX) : CachingAllocator(Device::cuda()), capacity_(capacity) {}
  ~CountingAllocator() override { trim(); }

  int64_t held = 0;

 private:
  void* acquire(int64_t bytes) noexcept override {
    if (bytes > capacity_ - held) return nullptr;
    held += bytes;
    return std::malloc(1);
  }
  void release(Block block) noexcept override {
    held -= block.bytes;
    std::free(block.data);
  }

  int64_t capacity_;
};

}  // namespace

TEST_CASE("The allocator counts live, peak and cached bytes, and reuses blocks", "[core][memory]") {
  const Device device = test_device();
  trim_memory(device);
  reset_peak_memory(device);
  const MemoryStats start = memory_stats(device);
  CHECK(start.cached_bytes < kMiB);

  const void* address = nullptr;
  {
    const Tensor x = empty({kMiB}, uint8, device);
    address = x.data_ptr();
    CHECK(reinterpret_cast<uintptr_t>(address) % 64 == 0);
    CHECK(memory_stats(device).live_bytes - start.live_bytes >= kMiB);
    CHECK(memory_stats(device).live_bytes - start.live_bytes < kMiB * 5 / 4);
  }
  const MemoryStats freed = memory_stats(device);
  CHECK(freed.live_bytes == start.live_bytes);
  CHECK(freed.cached_bytes >= kMiB);
  CHECK(freed.peak_bytes >= start.live_bytes + kMiB);

  CHECK(empty({kMiB / 4}, float32, device).data_ptr() == address);
  if (kKeepsSmallBlocks) CHECK(memory_stats(device).system_allocations == freed.system_allocations);
  reset_peak_memory(device);
  CHECK(memory_stats(device).peak_bytes < freed.peak_bytes);
  trim_memory(device);
  CHECK(memory_stats(device).cached_bytes == start.cached_bytes);
}

TEST_CASE("The cache keeps to its cap", "[core][memory]") {
  set_cache_limit(4 * kMiB, test_device());
  std::vector<Tensor> tensors;
  for (int i = 0; i < 10; ++i) tensors.push_back(empty({kMiB}, uint8, test_device()));
  tensors.clear();
  CHECK(memory_stats(test_device()).cached_bytes <= 4 * kMiB);
  CHECK(memory_stats(test_device()).cached_bytes >= kMiB);
  set_cache_limit(0, test_device());
  CHECK(memory_stats(test_device()).cached_bytes == 0);
  set_cache_limit(INT64_MAX, test_device());
  CHECK_ERROR(ValueError, "set_cache_limit*-1", set_cache_limit(-1, test_device()));
}

TEST_CASE("Ever-changing sizes do not make the cache grow without bound", "[core][memory]") {
  CountingAllocator allocator;
  Random random;
  std::vector<Block> blocks(4);
  int64_t excess = 0;
  for (int64_t step = 1; step <= 3000; ++step) {
    Block& block = blocks[random.integer(0, 4)];
    if (block.data != nullptr) allocator.free(block);
    const int64_t bytes = random.integer(1, step * kMiB);
    block = allocator.allocate(bytes);
    const MemoryStats stats = allocator.stats();
    REQUIRE(block.bytes >= bytes);
    REQUIRE(block.bytes <= 2 * bytes + 1024);
    REQUIRE(stats.live_bytes + stats.cached_bytes == allocator.held);
    excess = std::max(excess, allocator.held - 2 * stats.peak_bytes);
  }
  CHECK(excess <= 64 * kMiB);
  for (const Block& block : blocks) allocator.free(block);
  CHECK(allocator.stats().live_bytes == 0);
}

TEST_CASE("The allocator empties its cache before it gives up, and recovers", "[core][memory]") {
  CountingAllocator allocator(10 * kMiB);
  allocator.free(allocator.allocate(4 * kMiB));
  const Block block = allocator.allocate(8 * kMiB);
  CHECK_ERROR(OutOfMemory, "4194304 bytes*8388608 in use", allocator.allocate(4 * kMiB));
  CHECK(allocator.stats().live_bytes == block.bytes);
  allocator.free(block);

  CHECK_ERROR(OutOfMemory, "no room", empty({int64_t{1} << 58}, uint8, test_device()));
  CHECK(sum(ones({3}, test_device())).item<float>() == 3);
}

TEST_CASE("A view keeps its memory alive, and a tensor may die on another thread", "[core][memory]") {
  const int64_t before = live_bytes();
  Tensor row = counting({100, 100})[99];
  CHECK(sum(zeros({100, 100}, float64, test_device())).item<double>() == 0);
  CHECK(row[99].item<double>() == 9999);
  std::thread([&] { row = Tensor(); }).join();
  CHECK(live_bytes() == before);
}

TEST_CASE("A training step that has run once asks the system for no more memory", "[core][memory]") {
  const Tensor weight = Random(1).distinct({10, 64}, float32).requires_grad_();
  const Tensor x = Random(2).distinct({32, 64}, float32);
  const Tensor labels = Random().integers({32}, 0, 10);
  optim::Adam optimizer({weight});
  const auto train = [&] {
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      cross_entropy(relu(linear(x, weight)), labels).backward();
      optimizer.step();
    }
    return memory_stats().system_allocations + memory_stats(test_device()).system_allocations;
  };
  const int64_t warm = train();
  CHECK((train() == warm) == kKeepsSmallBlocks);
}

TEST_CASE("A chain of elementwise ops reuses its temporaries", "[core][memory]") {
  const Tensor x = ones({1000}, test_device());
  Tensor y = x + 1;
  const void* const address = y.data_ptr();
  const Tensor z = 2 * tanh(std::move(y) * x) - 1;
  CHECK(z.data_ptr() == address);

  Tensor shared = z;
  CHECK(exp(std::move(shared)).data_ptr() != address);
  CHECK(exp(z.detach()).data_ptr() != address);
}

}  // namespace reel::test
