// The one way that kernels start, and the few words that every kernel uses to find its place.
#pragma once
#include <cuda_runtime.h>
#include <reel/cuda/context.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#define REEL_DEVICE __device__ __forceinline__

namespace reel::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;
/// The usual block: large enough to fill a multiprocessor with few, small enough to spread little work over many.
inline constexpr int kBlockSize = 256;

template <class T>
REEL_PORTABLE constexpr T divide_up(T count, std::type_identity_t<T> step) {
  return (count + step - 1) / step;
}

/// Grids and blocks have one axis, which is the only one that can be long.
struct Grid {
  int64_t blocks;  ///< From 1 to 2^31 - 1.
  int threads = kBlockSize;
  int64_t shared_bytes = 0;  ///< For `dynamic_shared`.
};

/// Blocks for a kernel that strides over `count` items, taking `per_block` at a time.
inline int64_t striding_blocks(const Context& context, int64_t count, int64_t per_block = kBlockSize) {
  // Enough rounds of blocks that the last, partly idle one costs little; few enough that a stride fits in 32 bits.
  constexpr int64_t kBlocksPerMultiprocessor = 64;
  return std::min(divide_up(count, per_block), context.multiprocessors() * kBlocksPerMultiprocessor);
}

template <class... Parameters, class... Arguments>
void launch(Context& context, void (*kernel)(Parameters...), Grid grid, Arguments&&... arguments) {
  // A kernel must ask for more than 48 KiB in all. Static arrays count, so ask well before that.
  constexpr int64_t kSharedBytesUnasked = 32 << 10;
  if (grid.shared_bytes > kSharedBytesUnasked) {
    // Always the most, so that threads that launch one kernel with different sizes cannot undo each other's request.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "inspect a kernel");
    const auto most = static_cast<int>(context.shared_bytes_limit() - attributes.sharedSizeBytes);
    if (attributes.maxDynamicSharedSizeBytes < most) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most), "reserve shared memory");
    }
  }
  cudaLaunchConfig_t configuration{};
  // A count past the limit must fail to launch, not wrap.
  configuration.gridDim = dim3(static_cast<unsigned>(std::min<int64_t>(grid.blocks, 0xFFFFFFFF)));
  configuration.blockDim = dim3(grid.threads);
  configuration.dynamicSmemBytes = grid.shared_bytes;
  configuration.stream = context.stream();
  check(cudaLaunchKernelEx(&configuration, kernel, std::forward<Arguments>(arguments)...), "launch a kernel");
}

template <class Index = int64_t>
REEL_DEVICE Index thread_in_grid() {
  return static_cast<Index>(blockIdx.x) * static_cast<Index>(blockDim.x) + static_cast<Index>(threadIdx.x);
}
template <class Index = int64_t>
REEL_DEVICE Index threads_in_grid() {
  return static_cast<Index>(gridDim.x) * static_cast<Index>(blockDim.x);
}
REEL_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }
REEL_DEVICE int thread_in_warp() { return static_cast<int>(threadIdx.x % kWarpSize); }
REEL_DEVICE int warp_in_block() { return static_cast<int>(threadIdx.x / kWarpSize); }

/// The block's `Grid::shared_bytes`, aligned to 16.
template <class T>
REEL_DEVICE T* dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) std::byte memory[];
  return reinterpret_cast<T*>(memory);
#else
  return static_cast<T*>(simulator::dynamic_shared());
#endif
}

}  // namespace reel::cuda
