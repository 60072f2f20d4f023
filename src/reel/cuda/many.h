// Launches whose blocks are shared out among many arrays, which the kernel's parameters list.
#pragma once
#include <reel/cuda/pack.h>

#include <array>
#include <span>

namespace reel::cuda {

/// A thread takes this many adjacent elements at a time, where their arrays are aligned.
inline constexpr int kRun = 4;

/// The blocks that work on one array, as one of their threads sees them.
struct Crew {
  int array, blocks;
  int64_t thread;

  /// Calls `body(offset, length)` for this thread's runs of `count` elements. The length is an `integral_constant`.
  template <class Body>
  REEL_DEVICE void each_run(int64_t count, bool aligned, const Body& body) const {
    const int64_t threads = int64_t{blocks} * kBlockSize;
    const int64_t runs = aligned ? count / kRun : 0;
    for (int64_t run = thread; run < runs; run += threads) body(run * kRun, std::integral_constant<int, kRun>());
    for (int64_t i = runs * kRun + thread; i < count; i += threads) body(i, std::integral_constant<int, 1>());
  }
};

/// As many arrays, each with a `count`, as leave room for a few more parameters in the 4 KiB that every GPU takes.
template <class Array>
struct Batch {
  static constexpr int kCapacity = 3840 / (sizeof(Array) + sizeof(int));

  int size = 0;
  std::array<int, kCapacity + 1> first_blocks{};
  std::array<Array, kCapacity> arrays{};

  /// Takes arrays from the front of `rest`.
  explicit Batch(std::span<const Array>& rest) : size(static_cast<int>(std::min<size_t>(rest.size(), kCapacity))) {
    for (int i = 0; i < size; ++i) {
      arrays[i] = rest[i];
      first_blocks[i + 1] = first_blocks[i] + blocks_for(rest[i].count);
    }
    rest = rest.subspan(size);
  }

  static int blocks_for(int64_t count) {
    // About what a large GPU holds at once. A block's start and end are costly, so long arrays reuse their blocks.
    // It does not depend on the card, so that neither does the order of a sum.
    constexpr int64_t kMostBlocks = 1024;
    // Fewer would spread a short array over more multiprocessors, and start more blocks for the rest.
    constexpr int64_t kRunsPerThread = 4;
    return static_cast<int>(std::clamp<int64_t>(divide_up(count, kBlockSize * kRun * kRunsPerThread), 1, kMostBlocks));
  }

  int blocks() const { return first_blocks[size]; }

  REEL_DEVICE Crew crew() const {
    const auto block = static_cast<int>(blockIdx.x);
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_blocks[middle] <= block ? low : high) = middle;
    }
    return {low, first_blocks[low + 1] - first_blocks[low],
            int64_t{block - first_blocks[low]} * kBlockSize + thread_in_block()};
  }
};

}  // namespace reel::cuda
