// Dropout in one pass. A thread takes the elements of one block of the generator.
#include <reel/core/dropout_mask.h>
#include <reel/cuda/groups.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

template <class T>
__global__ void dropout_kernel(const __grid_constant__ DropoutCall call, int32_t threshold) {
  using Wide = Accumulation<T>;
  constexpr int kSize = dropout_mask::kPerBlock;
  const auto scale = static_cast<Wide>(call.scale);
  for (int64_t block = thread_in_grid(); block * kSize < call.count; block += threads_in_grid()) {
    auto values = load_group<Wide, kSize>(static_cast<const T*>(call.in), block, call.count);
    const philox::Words words = philox::bits(call.draw, block);
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = dropout_mask::lot(words, i) < threshold ? 0 : values[i] * scale;
    store_group(static_cast<T*>(call.out), block, call.count, values);
  }
}

}  // namespace

void dropout(Context& context, const DropoutCall& call) {
  const int64_t blocks = striding_blocks(context, call.count, int64_t{kBlockSize} * dropout_mask::kPerBlock);
  visit_floating(call.dtype,
                 [&]<class T>() { launch(context, dropout_kernel<T>, {blocks}, call, dropout_mask::threshold(call)); });
}

}  // namespace reel::cuda
