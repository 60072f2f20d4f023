// Kernels with no input: ranges and random numbers.
#include <reel/core/philox.h>
#include <reel/core/scalar_math.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/pack.h>

#include <cstring>

namespace reel::cuda {
namespace {

template <class Number>
__global__ void range_kernel(Buffer out, int64_t count, Number start, Number step) {
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const Number value = math::plus(start, math::times(static_cast<Number>(i), step));
    visit_dtype(out.dtype, [&]<class T>() { static_cast<T*>(out.data)[i] = convert<T>(value); });
  }
}

template <class Number>
void range_of(Context& context, const RangeCall& call) {
  Number start;
  Number step;
  std::memcpy(&start, call.start.bytes.data(), sizeof(Number));
  std::memcpy(&step, call.step.bytes.data(), sizeof(Number));
  launch(context, range_kernel<Number>, {striding_blocks(context, call.count)}, call.out, call.count, start, step);
}

template <class T, Distribution kDistribution>
__global__ void random_kernel(const __grid_constant__ RandomCall call) {
  constexpr int kCount = philox::kPerBlock<T>;
  auto* const out = static_cast<T*>(call.out.data);
  for (int64_t block = thread_in_grid(); block * kCount < call.count; block += threads_in_grid()) {
    const int64_t first = block * kCount;
    const auto values = std::bit_cast<Pack<T, kCount>>(philox::values<T, kDistribution>(call, block));
    if (first + kCount <= call.count && is_aligned(out, sizeof(values))) {
      store_pack(out + first, values);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (first + i < call.count) out[first + i] = values[i];
      }
    }
  }
}

template <class T, Distribution kDistribution>
void draw(Context& context, const RandomCall& call) {
  const int64_t blocks = striding_blocks(context, call.count, kBlockSize * philox::kPerBlock<T>);
  launch(context, random_kernel<T, kDistribution>, {blocks}, call);
}

}  // namespace

void range(Context& context, const RangeCall& call) {
  is_inexact(call.out.dtype) ? range_of<double>(context, call) : range_of<int64_t>(context, call);
}

void random(Context& context, const RandomCall& call) {
  if (call.distribution == Distribution::integer) return draw<int64_t, Distribution::integer>(context, call);
  visit_floating(call.out.dtype, [&]<class T>() {
    call.distribution == Distribution::uniform ? draw<T, Distribution::uniform>(context, call)
                                               : draw<T, Distribution::normal>(context, call);
  });
}

}  // namespace reel::cuda
