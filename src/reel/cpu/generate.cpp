// Ranges and random numbers. Each element depends on its position alone, and the compiler vectorizes the loops.
#include <reel/core/philox.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/generate.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Blocks made at a time: two vectors of words on the widest target. The fixed count spares the loop a scalar copy.
constexpr int64_t kBatch = 32;

template <class T, Distribution kDistribution>
HWY_NOINLINE void draw(const RandomCall& call, DType dtype, int64_t begin, int64_t end) {
  // Normal values are uniform ones, transformed in a loop of their own: the two together are too much to vectorize.
  constexpr bool kNormal = kDistribution == Distribution::normal;
  constexpr Distribution kDrawn = kNormal ? Distribution::uniform : kDistribution;
  const Panel out{call.out.data, call.out.dtype, 1, 0};
  constexpr int64_t kPerBlock = philox::kPerBlock<T>;
  constexpr int64_t kPerBatch = kBatch * kPerBlock;
  std::array<T, kPerBatch> batch;
  for (int64_t first = begin - begin % kPerBatch; first < end; first += kPerBatch) {
    for (int64_t block = 0; block < kBatch; ++block) {
      const auto values = philox::values<T, kDrawn>(call, first / kPerBlock + block);
      for (int64_t i = 0; i < kPerBlock; ++i) batch[block * kPerBlock + i] = values[i];
    }
    if constexpr (kNormal) {
      for (int64_t i = 0; i < kPerBatch; i += 2) {
        const std::array<T, 2> pair = philox::normal_pair(batch[i], batch[i + 1]);
        batch[i] = pair[0];
        batch[i + 1] = pair[1];
      }
    }
    const int64_t from = std::max(first, begin);
    transfer(out.at(from), {&batch[from - first], dtype, 1, 0}, {std::min(first + kPerBatch, end) - from, 1});
  }
}

template <class T>
HWY_INLINE void count_up(const RangeCall& call, DType wide, int64_t begin, int64_t end) {
  T start, step;
  std::memcpy(&start, &call.start, sizeof(T));
  std::memcpy(&step, &call.step, sizeof(T));
  std::array<T, Tile::kBytes / sizeof(T)> tile;
  const Panel out{call.out.data, call.out.dtype, 1, 0};
  for (int64_t first = begin; first < end; first += tile.size()) {
    const auto count = static_cast<int32_t>(std::min<int64_t>(tile.size(), end - first));
    T* const to = out.dtype == wide ? static_cast<T*>(out.data) + first : tile.data();
    for (int32_t i = 0; i < count; ++i) to[i] = start + (static_cast<T>(first) + static_cast<T>(i)) * step;
    if (out.dtype != wide) transfer(out.at(first), {to, wide, 1, 0}, {count, 1});
  }
}

}  // namespace

void random_part(const RandomCall& call, int64_t begin, int64_t end) {
  const DType dtype = call.out.dtype;
  switch (call.distribution) {
    case Distribution::integer: return draw<int64_t, Distribution::integer>(call, int64, begin, end);
    case Distribution::uniform:
      return visit_floating(dtype, [&]<class T>() { draw<T, Distribution::uniform>(call, dtype, begin, end); });
    default:
      if (dtype == float64) return draw<double, Distribution::normal>(call, float64, begin, end);
      return draw<float, Distribution::normal>(call, float32, begin, end);
  }
}

void range_part(const RangeCall& call, int64_t begin, int64_t end) {
  if (is_inexact(call.out.dtype)) return count_up<double>(call, float64, begin, end);
  count_up<uint64_t>(call, int64, begin, end);  // Unsigned, so that it wraps.
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements of each kind.
constexpr int64_t kRandomGrain = 4096;
constexpr int64_t kRangeGrain = 32768;

HWY_EXPORT(random_part);
HWY_EXPORT(range_part);

}  // namespace

void random(const RandomCall& call) {
  parallel_for(call.count, kRandomGrain,
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(random_part)(call, begin, end); });
}

void range(const RangeCall& call) {
  parallel_for(call.count, kRangeGrain,
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(range_part)(call, begin, end); });
}

}  // namespace reel::cpu
#endif
