// The norm of many arrays, and their scaling, each in one pass and one parallel region.
#include <reel/core/pool.h>
#include <reel/core/update_calls.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/many.h>

#include <atomic>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/many.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Folds the terms of `count` elements, in four chains that hide the latency of a step. A zero must change nothing.
template <class S, class Step, class Combine, class T = Wide<S>>
HWY_INLINE T fold_elements(const S* data, int64_t count, const Step& step, const Combine& combine) {
  using V = Vector<T>;
  V a(0);
  V b(0);
  V c(0);
  V d(0);
  for (; count >= 4 * V::kLanes; data += 4 * V::kLanes, count -= 4 * V::kLanes) {
    a = step(a, load(data));
    b = step(b, load(data + V::kLanes));
    c = step(c, load(data + 2 * V::kLanes));
    d = step(d, load(data + 3 * V::kLanes));
  }
  for_each_vector<T>(count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA { a = step(a, load(data + i, lanes)); });
  return first_lane(fold(combine(combine(a, b), combine(c, d)), combine));
}

// The sum of the magnitudes or of the squares of `scale` times each element.
template <class S, class T = Wide<S>>
HWY_NOINLINE double scaled_sum(const S* data, int64_t count, NormOrder order, T scale) {
  using V = Vector<T>;
  const auto add_magnitude = [&](V sum, V x) REEL_VECTOR_LAMBDA { return fma(abs(x), V(scale), sum); };
  const auto add_square = [&](V sum, V x) REEL_VECTOR_LAMBDA { return fma(x * V(scale), x * V(scale), sum); };
  return order == NormOrder::one ? fold_elements(data, count, add_magnitude, Plus())
                                 : fold_elements(data, count, add_square, Plus());
}

template <class S, class T = Wide<S>>
HWY_NOINLINE double block_total(const S* data, int64_t count, NormOrder order) {
  using V = Vector<T>;
  if (order == NormOrder::infinity) {
    const auto larger = [](V peak, V x) REEL_VECTOR_LAMBDA { return select(is_nan(x), x, at_least(peak, abs(x))); };
    return fold_elements(data, count, larger, larger);
  }
  const double sum = scaled_sum(data, count, order, T{1});
  if constexpr (std::is_same_v<T, float>) {
    // A sum near either end of float's range is formed again, from the cache, with its terms moved to the middle.
    constexpr float kShift = 0x1p90F;
    if (std::isinf(sum) || sum < 1 / kShift) {
      const float scale = std::isinf(sum) ? 1 / kShift : kShift;
      return scaled_sum(data, count, order, scale) / scale / (order == NormOrder::two ? scale : 1);
    }
  }
  return sum;
}

template <class S, class Change>
HWY_INLINE void change_elements(S* data, int64_t count, const Change& change) {
  for_each_vector<Wide<S>>(
      count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA { store(change(load(data + i, lanes)), data + i, lanes); });
}

// `number` is the factor, or the bound of a clamp. Returns whether unscaling gave a result that is not finite.
template <class S, class T = Wide<S>>
HWY_NOINLINE bool scale_elements(S* data, int64_t count, Scaling scaling, double number) {
  using V = Vector<T>;
  const V by(static_cast<T>(number));
  Mask<T> overflowed = V(0) != V(0);
  if (scaling == Scaling::clamp) {
    change_elements(data, count, [&](V x) REEL_VECTOR_LAMBDA { return at_most(at_least(x, -by), by); });
  } else if (scaling == Scaling::limit_norm) {
    change_elements(data, count, [&](V x) REEL_VECTOR_LAMBDA { return x * by; });
  } else {
    change_elements(data, count, [&](V x) REEL_VECTOR_LAMBDA {
      overflowed = overflowed || !is_finite(x * by);
      return x * by;
    });
  }
  return any(overflowed);
}

}  // namespace

double total_of(const FloatArray& array, Share::Range range, NormOrder order) {
  double total = 0;
  visit_floating(array.dtype, [&]<class S>() {
    total = block_total(static_cast<const S*>(array.data) + range.begin, range.end - range.begin, order);
  });
  return total;
}

bool scale_range(const FloatArray& array, Share::Range range, Scaling scaling, double number) {
  bool overflowed = false;
  visit_floating(array.dtype, [&]<class S>() {
    overflowed = scale_elements(static_cast<S*>(array.data) + range.begin, range.end - range.begin, scaling, number);
  });
  return overflowed;
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 65536;

// Each block of this many elements has a total of its own, and those are added in order, in double. A longer one has
// less overhead and more rounding.
constexpr int64_t kBlock = 4096;

constexpr int64_t blocks_in(int64_t count) { return (count + kBlock - 1) / kBlock; }

HWY_EXPORT(total_of);
HWY_EXPORT(scale_range);

}  // namespace

void squares(const SquaresCall& call) {
  int64_t blocks = 0;
  for (const FloatArray& array : call.arrays) blocks += blocks_in(array.count);
  pool::Vector<double> totals(blocks);
  share_out(call.arrays, kGrain, [&](Share share) {
    double* own = totals.data();
    for (const FloatArray& array : call.arrays) {
      const auto [begin, end] = share.take<kBlock>(array.count);
      for (int64_t i = begin; i < end; i += kBlock)
        own[i / kBlock] = HWY_DYNAMIC_DISPATCH(total_of)(array, {i, std::min(i + kBlock, end)}, call.order);
      own += blocks_in(array.count);
    }
  });
  double all = 0;
  for (const double total : totals) all = combine_totals(call.order, all, total);
  *call.norm = call.order == NormOrder::two ? std::sqrt(all) : all;
}

void scale(const ScaleCall& call) {
  const double number = scaling_number(call.scaling, call.limit, call.amount);
  if (call.scaling == Scaling::limit_norm && number == 1) return;
  std::atomic<bool> overflowed = false;
  share_out(call.arrays, kGrain, [&](Share share) {
    for (const FloatArray& array : call.arrays) {
      const Share::Range range = share.take<kLineAlignment>(array.count);
      if (range.begin < range.end && HWY_DYNAMIC_DISPATCH(scale_range)(array, range, call.scaling, number))
        overflowed = true;
    }
  });
  if (overflowed) *call.overflowed = true;
}

}  // namespace reel::cpu
#endif
