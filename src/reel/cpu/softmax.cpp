// Softmax, log-softmax and logsumexp along any axis, and the gradients of the first two.
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/softmax.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/lanes-inl.h>
#include <reel/cpu/transcendental-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// `offset` locates the walk's first element, and `lane` counts the lanes before it.
template <class S, class Walk>
HWY_INLINE void run(const SoftmaxCall& call, const Walk& walk, int64_t offset, int64_t lane) {
  using V = typename Walk::V;
  const SoftmaxKind kind = call.kind;
  const S* const in = static_cast<const S*>(call.in) + offset;
  S* const out = static_cast<S*>(call.out) + (kind == SoftmaxKind::logsumexp ? lane : offset);

  auto shift = maxima(walk, in);
  if (kind == SoftmaxKind::logsumexp) {
    for (int64_t slot = 0; slot < walk.slots(); ++slot) shift[slot] = select(is_inf(shift[slot]), V(0), shift[slot]);
  }
  // The output holds the exponentials between the passes, unless it would round them or be slow to read.
  const bool keeps = !kIsHalf<S> && !walk.is_short() && kind == SoftmaxKind::softmax;
  auto total = sums(walk, [&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    const V term = exp(load(in + i, count) - shift[slot]);
    if (keeps) store(term, out + i, count);
    return term;
  });

  if (kind == SoftmaxKind::softmax) {
    for (int64_t slot = 0; slot < walk.slots(); ++slot) total[slot] = V(1) / total[slot];
    return walk.each([&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
      store((keeps ? load(out + i, count) : exp(load(in + i, count) - shift[slot])) * total[slot], out + i, count);
    });
  }
  for (int64_t slot = 0; slot < walk.slots(); ++slot) total[slot] = log(total[slot]);
  if (kind == SoftmaxKind::log_softmax) {
    return walk.each([&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
      store(load(in + i, count) - shift[slot] - total[slot], out + i, count);
    });
  }
  for (int64_t slot = 0; slot < walk.slots(); ++slot) total[slot] = total[slot] + shift[slot];
  walk.write(total, out);
}

template <class S, class Walk>
HWY_INLINE void run(const SoftmaxGradientCall& call, const Walk& walk, int64_t offset, int64_t /*lane*/) {
  using V = typename Walk::V;
  const bool is_log = call.kind == SoftmaxKind::log_softmax;
  const S* const gradient = static_cast<const S*>(call.gradient) + offset;
  const S* const result = static_cast<const S*>(call.result) + offset;
  S* const out = static_cast<S*>(call.out) + offset;

  const auto total = sums(walk, [&](int64_t /*slot*/, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    return is_log ? load(gradient + i, count) : load(gradient + i, count) * load(result + i, count);
  });
  walk.each([&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    const V g = load(gradient + i, count);
    const V y = load(result + i, count);
    store(is_log ? fma(-exp(y), total[slot], g) : y * (g - total[slot]), out + i, count);
  });
}

template <class S, class Call>
HWY_NOINLINE void run_lanes(const Call& call, int64_t begin, int64_t end) {
  using Strip = StripWalk<Wide<S>>;
  const auto [outer, length, inner] = call.lanes;
  if (inner == 1) {
    for (int64_t lane = begin; lane < end; ++lane) run<S>(call, RowWalk<Wide<S>>{length}, lane * length, lane);
    return;
  }
  for (int64_t lane = begin; lane < end;) {
    const int64_t column = lane % inner;
    const Strip strip{length, inner, std::min({Strip::kMaxWidth, inner - column, end - lane})};
    run<S>(call, strip, (lane - column) * length + column, lane);
    lane += strip.width;
  }
}

}  // namespace

void softmax_lanes(const SoftmaxCall& call, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() { run_lanes<S>(call, begin, end); });
}

void softmax_gradient_lanes(const SoftmaxGradientCall& call, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() { run_lanes<S>(call, begin, end); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 8192;

HWY_EXPORT(softmax_lanes);
HWY_EXPORT(softmax_gradient_lanes);

template <class Call>
void share_lanes(const Call& call, void (*kernel)(const Call&, int64_t, int64_t)) {
  parallel_for(call.lanes.outer * call.lanes.inner, kGrain / call.lanes.length,
               [&](int64_t begin, int64_t end) { kernel(call, begin, end); });
}

}  // namespace

void softmax(const SoftmaxCall& call) { share_lanes(call, HWY_DYNAMIC_DISPATCH(softmax_lanes)); }

void softmax_gradient(const SoftmaxGradientCall& call) {
  share_lanes(call, HWY_DYNAMIC_DISPATCH(softmax_gradient_lanes));
}

}  // namespace reel::cpu
#endif
