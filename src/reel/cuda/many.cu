// The norm of many arrays, and their scaling: one launch serves many arrays, of any floating dtypes.
#include <reel/core/update_calls.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/many.h>
#include <reel/cuda/team.h>

namespace reel::cuda {
namespace {

using Arrays = Batch<FloatArray>;

constexpr int kBlockSizeLog2 = std::countr_zero(unsigned{kBlockSize});
constexpr int64_t kTotalBytes = kBlockSize * sizeof(double);

// Calls `body(address, length)` for this thread's runs of its block's array.
template <class Body>
REEL_DEVICE void each_run_of(const Arrays& batch, const Body& body) {
  const Crew crew = batch.crew();
  const FloatArray array = batch.arrays[crew.array];
  visit_dtype(array.dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<Accumulation<T>>) {
      crew.each_run(array.count, is_aligned(array.data),
                    [&](int64_t offset, auto length) { body(static_cast<T*>(array.data) + offset, length); });
    }
  });
}

REEL_DEVICE double block_total(NormOrder order, double total) {
  return Team{kBlockSizeLog2, 0}.reduce(total, [&](double a, double b) { return combine_totals(order, a, b); });
}

// Totals are doubles, whose range holds the square of every float.
template <NormOrder kOrder>
__global__ void __launch_bounds__(kBlockSize) totals_kernel(const __grid_constant__ Arrays batch, double* totals) {
  double total = 0;
  each_run_of(batch, [&](const auto* address, auto length) {
    constexpr int kCount = decltype(length)::value;
    const auto pack = load_pack<kCount>(address);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto x = convert<double>(pack[i]);
      total = kOrder == NormOrder::two ? std::fma(x, x, total) : combine_totals(kOrder, total, std::fabs(x));
    }
  });
  total = block_total(kOrder, total);
  if (thread_in_block() == 0) totals[blockIdx.x] = total;
}

__global__ void __launch_bounds__(kBlockSize)
    norm_kernel(const double* totals, int64_t count, NormOrder order, double* norm) {
  double total = 0;
#pragma unroll 8
  for (int64_t i = thread_in_block(); i < count; i += kBlockSize) total = combine_totals(order, total, totals[i]);
  total = block_total(order, total);
  if (thread_in_block() == 0) *norm = order == NormOrder::two ? std::sqrt(total) : total;
}

__global__ void __launch_bounds__(kBlockSize)
    scale_kernel(const __grid_constant__ Arrays batch, WriteGuard guard, Scaling scaling, double limit,
                 const double* amount, bool* overflowed) {
  if (guard.blocks()) return;
  const double number = scaling_number(scaling, limit, amount);
  if (scaling == Scaling::limit_norm && number == 1) return;
  bool is_finite = true;
  each_run_of(batch, [&]<class T>(T* address, auto length) {
    constexpr int kCount = decltype(length)::value;
    const auto by = static_cast<Accumulation<T>>(number);
    auto pack = load_pack<kCount>(address);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      auto x = convert<Accumulation<T>>(pack[i]);
      x = scaling != Scaling::clamp ? x * by : x < -by ? -by : x > by ? by : x;
      is_finite = is_finite && std::isfinite(x);
      pack[i] = convert<T>(x);
    }
    store_pack(address, pack);
  });
  // Every thread that writes here writes the same.
  if (scaling == Scaling::unscale && !is_finite) *overflowed = true;
}

}  // namespace

void squares(Context& context, const SquaresCall& call) {
  int64_t blocks = 0;
  for (const FloatArray& array : call.arrays) blocks += Arrays::blocks_for(array.count);
  const auto totals = context.scratch<double>(blocks);
  const auto kernel = call.order == NormOrder::one   ? totals_kernel<NormOrder::one>
                      : call.order == NormOrder::two ? totals_kernel<NormOrder::two>
                                                     : totals_kernel<NormOrder::infinity>;
  double* next = totals.data();
  for (std::span<const FloatArray> rest = call.arrays; !rest.empty();) {
    const Arrays batch(rest);
    launch(context, kernel, {batch.blocks(), kBlockSize, kTotalBytes}, batch, next);
    next += batch.blocks();
  }
  launch(context, norm_kernel, {1, kBlockSize, kTotalBytes}, totals.data(), blocks, call.order, call.norm);
}

void scale(Context& context, const ScaleCall& call) {
  for (std::span<const FloatArray> rest = call.arrays; !rest.empty();) {
    const Arrays batch(rest);
    launch(context, scale_kernel, {batch.blocks()}, batch, context.write_guard(true), call.scaling, call.limit,
           call.amount, call.overflowed);
  }
}

}  // namespace reel::cuda
