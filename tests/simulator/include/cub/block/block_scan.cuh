// The part of cub::BlockScan that Reel uses. Like the real one, it needs a barrier before its storage is reused.
#pragma once
#include <device_functions.h>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };

template <class T, int Threads, BlockScanAlgorithm>
class BlockScan {
 public:
  struct TempStorage {
    T sums[Threads + 1];
    int arrived;  // Zero between uses, since shared memory is static here.
  };

  explicit BlockScan(TempStorage& storage) : storage_(storage) {}

  void ExclusiveSum(T value, T& before, T& total) {
    storage_.sums[threadIdx.x + 1] = value;
    if (++storage_.arrived == Threads) {
      for (int thread = 0; thread < Threads; ++thread) storage_.sums[thread + 1] += storage_.sums[thread];
      storage_.arrived = 0;
    }
    __syncthreads();
    before = storage_.sums[threadIdx.x];
    total = storage_.sums[Threads];
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
