// Dropout in one pass.
#include <reel/core/dropout_mask.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/dropout.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/philox-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBatch = kPhiloxBlocks * dropout_mask::kPerBlock;

template <class T>
HWY_INLINE Mask<T> is_dropped(const uint16_t* lots, int32_t threshold) {
  const hn::ScalableTag<T> tag;
  const hn::RebindToSigned<decltype(tag)> integers;
  const auto words =
      hn::PromoteTo(hn::Rebind<int32_t, decltype(tag)>(), hn::LoadU(hn::Rebind<uint16_t, decltype(tag)>(), lots));
  if constexpr (sizeof(T) == 4) {
    return {hn::RebindMask(tag, hn::Lt(words, hn::Set(integers, threshold)))};
  } else {
    return {hn::RebindMask(tag, hn::Lt(hn::PromoteTo(integers, words), hn::Set(integers, threshold)))};
  }
}

template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void drop(const DropoutCall& call, int64_t begin, int64_t end) {
  const int32_t threshold = dropout_mask::threshold(call);
  const Draw draw = call.draw;
  const V scale(static_cast<T>(call.scale));
  alignas(64) std::array<uint16_t, kBatch> lots;
  for (int64_t first = begin; first < end; first += kBatch) {
    philox_blocks(draw, first / dropout_mask::kPerBlock, lots.data());
    const S* const in = static_cast<const S*>(call.in) + first;
    S* const out = static_cast<S*>(call.out) + first;
    for_each_vector<T>(std::min(kBatch, end - first), [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
      store(select(is_dropped<T>(&lots[i], threshold), V(0), load(in + i, count) * scale), out + i, count);
    });
  }
}

}  // namespace

// Does the batches that start in [begin, end).
void dropout_range(const DropoutCall& call, int64_t begin, int64_t end) {
  const auto round_up = [](int64_t position) { return (position + kBatch - 1) / kBatch * kBatch; };
  visit_floating(call.dtype, [&]<class S>() { drop<S>(call, round_up(begin), std::min(round_up(end), call.count)); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 8192;

HWY_EXPORT(dropout_range);

}  // namespace

void dropout(const DropoutCall& call) {
  parallel_for(call.count, kGrain,
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(dropout_range)(call, begin, end); });
}

}  // namespace reel::cpu
#endif
