// Pooling and its gradients. Each gathers, so none needs an atomic.
#include <reel/cuda/kernels.h>
#include <reel/cuda/pixels.h>

namespace reel::cuda {
namespace {

// They lie as the outputs do.
struct Winners {
  void* data;
  bool are_bytes;

  template <int N>
  REEL_DEVICE Pack<int32_t, N> read(int64_t at) const {
    return are_bytes ? convert_pack<int32_t>(load_pack<N>(static_cast<const uint8_t*>(data) + at))
                     : load_pack<N>(static_cast<const int32_t*>(data) + at);
  }
  template <int N>
  REEL_DEVICE void write(int64_t at, const Pack<int32_t, N>& taps) const {
    if (are_bytes) return store_pack(static_cast<uint8_t*>(data) + at, convert_pack<uint8_t>(taps));
    store_pack(static_cast<int32_t*>(data) + at, taps);
  }
};

struct Problem {
  Pooling pooling;
  Sweep sweep;
  Winners winners;
  int64_t packs;
};

template <class T, int N>
__global__ void __launch_bounds__(kBlockSize, kPixelBlocks)
    largest_kernel(T* __restrict__ out, const T* __restrict__ in, const __grid_constant__ Problem problem) {
  using Wide = Accumulation<T>;
  for (int64_t index = thread_in_grid(); index < problem.packs; index += threads_in_grid()) {
    const Sweep::Target target = problem.sweep.target(index);
    Pack<Wide, N> best;
    Pack<int32_t, N> taps{};
#pragma unroll
    for (int i = 0; i < N; ++i) best[i] = -std::numeric_limits<Wide>::infinity();
    bool is_first = true;
    problem.sweep.for_each_source(target, [&](Pixel source, int64_t tap) {
      const auto values =
          convert_pack<Wide>(load_pack<N>(in + source.number * problem.pooling.channels + target.pack * N));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (is_first || values[i] > best[i] || values[i] != values[i]) {  // NOLINT(misc-redundant-expression): a NaN.
          best[i] = values[i];
          taps[i] = static_cast<int32_t>(tap);
        }
      }
      is_first = false;
    });
    store_pack(out + index * N, convert_pack<T>(best));
    if (problem.winners.data != nullptr) problem.winners.write(index * N, taps);
  }
}

// Sums the sources whose tap won.
template <class T, int N>
__global__ void __launch_bounds__(kBlockSize, kPixelBlocks)
    chosen_kernel(T* __restrict__ out, const T* __restrict__ in, const __grid_constant__ Problem problem) {
  using Wide = Accumulation<T>;
  for (int64_t index = thread_in_grid(); index < problem.packs; index += threads_in_grid()) {
    const Sweep::Target target = problem.sweep.target(index);
    Pack<Wide, N> sums{};
    problem.sweep.for_each_source(target, [&](Pixel source, int64_t tap) {
      const int64_t at = source.number * problem.pooling.channels + target.pack * N;
      const Pack<int32_t, N> winners = problem.winners.read<N>(problem.sweep.is_backward() ? at : index * N);
      const auto values = convert_pack<Wide>(load_pack<N>(in + at));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (winners[i] == static_cast<int32_t>(tap)) sums[i] += values[i];
      }
    });
    store_pack(out + index * N, convert_pack<T>(sums));
  }
}

template <class T, int N>
__global__ void __launch_bounds__(kBlockSize, kPixelBlocks)
    average_kernel(T* __restrict__ out, const T* __restrict__ in, const __grid_constant__ Problem problem) {
  using Wide = Accumulation<T>;
  const Pooling& pooling = problem.pooling;
  const bool backward = problem.sweep.is_backward();
  const auto divisor = [&](Pixel output) {
    return static_cast<Wide>(pooling.row_divisor(output.row) * pooling.column_divisor(output.column));
  };
  for (int64_t index = thread_in_grid(); index < problem.packs; index += threads_in_grid()) {
    const Sweep::Target target = problem.sweep.target(index);
    Pack<Wide, N> sums{};
    problem.sweep.for_each_source(target, [&](Pixel source, int64_t /*tap*/) {
      const auto values = convert_pack<Wide>(load_pack<N>(in + source.number * pooling.channels + target.pack * N));
      const Wide share = backward ? 1 / divisor(source) : 1;
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] = std::fma(values[i], share, sums[i]);
    });
    if (!backward) {
      const Wide count = divisor(target.pixel);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] /= count;
    }
    store_pack(out + index * N, convert_pack<T>(sums));
  }
}

template <class T, int N>
void pool_as(Context& context, const PoolCall& call, bool backward) {
  const Pooling& pooling = call.pooling;
  const Sweep sweep(pooling.rows, pooling.columns, pooling.channels / N, backward);
  const Problem problem{
      pooling, sweep, {call.winners, pooling.winner_dtype() == uint8}, pooling.batch * sweep.packs_per_image()};
  const auto kernel = pooling.kind == Pool::max    ? largest_kernel<T, N>
                      : pooling.kind == Pool::pick ? chosen_kernel<T, N>
                                                   : average_kernel<T, N>;
  launch(context, kernel, {striding_blocks(context, problem.packs)}, static_cast<T*>(call.out),
         static_cast<const T*>(call.in), problem);
}

void pool(Context& context, const PoolCall& call, bool backward) {
  visit_packs(call.dtype, call.pooling.channels, {call.out, call.in, call.winners},
              [&]<class T, int N>() { pool_as<T, N>(context, call, backward); });
}

}  // namespace

void pooling(Context& context, const PoolCall& call) { pool(context, call, false); }

void pooling_gradient(Context& context, const PoolGradientCall& call) { pool(context, call.pool, true); }

}  // namespace reel::cuda
