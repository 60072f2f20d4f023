// Softmax, log-softmax and logsumexp along any axis, and the gradients of the first two.
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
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
template <class T, class Walk>
HWY_INLINE void run(const SoftmaxCall& call, const Walk& walk, int64_t offset, int64_t lane) {
  using V = typename Walk::V;
  const SoftmaxKind kind = call.kind;
  const T* const in = static_cast<const T*>(call.in) + offset;
  T* const out = static_cast<T*>(call.out) + (kind == SoftmaxKind::logsumexp ? lane : offset);

  auto shift = maxima(walk, in);
  if (kind == SoftmaxKind::logsumexp) {
    for (int64_t slot = 0; slot < walk.slots(); ++slot) shift[slot] = select(is_inf(shift[slot]), V(0), shift[slot]);
  }
  // The output holds the exponentials between the passes, unless it would be slow to read.
  const bool keeps = !walk.is_short() && kind == SoftmaxKind::softmax;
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

template <class T, class Walk>
HWY_INLINE void run(const SoftmaxGradientCall& call, const Walk& walk, int64_t offset, int64_t /*lane*/) {
  using V = typename Walk::V;
  const bool is_log = call.kind == SoftmaxKind::log_softmax;
  const T* const gradient = static_cast<const T*>(call.gradient) + offset;
  const T* const result = static_cast<const T*>(call.result) + offset;
  T* const out = static_cast<T*>(call.out) + offset;

  const auto total = sums(walk, [&](int64_t /*slot*/, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    return is_log ? load(gradient + i, count) : load(gradient + i, count) * load(result + i, count);
  });
  walk.each([&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    const V g = load(gradient + i, count);
    const V y = load(result + i, count);
    store(is_log ? fma(-exp(y), total[slot], g) : y * (g - total[slot]), out + i, count);
  });
}

template <class T, class Call>
HWY_NOINLINE void run_lanes(const Call& call, bool in_strips, int64_t begin, int64_t end) {
  const auto [outer, length, inner] = call.lanes;
  if (!in_strips) {
    for (int64_t lane = begin; lane < end; ++lane) run<T>(call, RowWalk<T>{length}, lane * length, lane);
    return;
  }
  for (int64_t lane = begin; lane < end;) {
    const int64_t column = lane % inner;
    const StripWalk<T> strip{length, inner, std::min({StripWalk<T>::kMaxWidth, inner - column, end - lane})};
    run<T>(call, strip, (lane - column) * length + column, lane);
    lane += strip.width;
  }
}

}  // namespace

// These take float32 and float64. Unless `in_strips`, the lanes are contiguous.
void softmax_lanes(const SoftmaxCall& call, bool in_strips, int64_t begin, int64_t end) {
  if (call.dtype == float32) return run_lanes<float>(call, in_strips, begin, end);
  run_lanes<double>(call, in_strips, begin, end);
}

void softmax_gradient_lanes(const SoftmaxGradientCall& call, bool in_strips, int64_t begin, int64_t end) {
  if (call.dtype == float32) return run_lanes<float>(call, in_strips, begin, end);
  run_lanes<double>(call, in_strips, begin, end);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 8192;

// Rows shorter than this, and strips narrower than this, leave so much of each vector idle that transposing pays.
constexpr int64_t kShortRow = 48;
constexpr int64_t kNarrowStrip = 8;

// A copy holds about this many elements, so that it stays in the first-level cache.
constexpr int64_t kCopyElements = 2048;

HWY_EXPORT(softmax_lanes);
HWY_EXPORT(softmax_gradient_lanes);

template <class Call>
using Kernel = void (*)(const Call& call, bool in_strips, int64_t begin, int64_t end);

std::array<const void**, 1> inputs_of(SoftmaxCall& call) { return {&call.in}; }
std::array<const void**, 2> inputs_of(SoftmaxGradientCall& call) { return {&call.gradient, &call.result}; }

// Runs the kernel on copies of a few lanes at a time, in the dtype and the order that it wants.
template <class Call>
void run_on_copies(Call call, Kernel<Call> kernel, bool in_strips, int64_t begin, int64_t end) {
  const int64_t length = call.lanes.length;
  const int64_t inner = call.lanes.inner;
  const int64_t fitting = kCopyElements / length;
  const int64_t block =
      std::min(end - begin, in_strips ? std::max(kShortRow, fitting - fitting % kShortRow) : std::max(inner, fitting));
  Call copy = call;
  copy.dtype = accumulation_dtype(call.dtype);
  const auto originals = inputs_of(call);
  const auto copies = inputs_of(copy);
  const int64_t bytes = block * length * size_of(copy.dtype);
  const Scratch<std::byte> scratch(allocator(), bytes * (std::ssize(copies) + 1));
  copy.out = scratch.data();

  for (int64_t lane = begin; lane < end;) {
    const int64_t column = lane % inner;
    const int64_t count = std::min({block, end - lane, inner == 1 ? block : inner - column});
    copy.lanes = in_strips ? Lanes{1, length, count} : Lanes{count, length, 1};
    // The lanes of an array as a panel: one in each column if `as_columns`, else one in each row.
    const auto lanes_in = [&](const void* data, const Call& layout, bool as_columns) {
      const int64_t between = layout.lanes.inner > 1 ? 1 : length;
      void* const start = const_cast<void*>(data);  // NOLINT(*-const-cast): an input is only read.
      return as_columns ? Panel{start, layout.dtype, between, layout.lanes.inner}
                        : Panel{start, layout.dtype, layout.lanes.inner, between};
    };
    const auto extent = [&](bool as_columns) { return as_columns ? Extent{count, length} : Extent{length, count}; };
    const int64_t offset = (lane - column) * length + column;
    for (size_t i = 0; i < copies.size(); ++i) {
      *copies[i] = scratch.data() + (i + 1) * bytes;
      transfer(lanes_in(*copies[i], copy, in_strips), lanes_in(*originals[i], call, in_strips).at(offset),
               extent(in_strips));
    }
    kernel(copy, in_strips, 0, count);
    if (call.kind == SoftmaxKind::logsumexp) {
      transfer(Panel{call.out, call.dtype, 1, 0}.at(lane), {copy.out, copy.dtype, 1, 0}, {count, 1});
    } else {
      transfer(lanes_in(call.out, call, inner > 1).at(offset), lanes_in(copy.out, copy, inner > 1), extent(inner > 1));
    }
    lane += count;
  }
}

template <class Call>
void share_lanes(const Call& call, Kernel<Call> kernel) {
  const Lanes lanes = call.lanes;
  const bool is_short = lanes.length < kShortRow;
  const bool in_strips =
      lanes.inner == 1 ? is_short && lanes.outer >= kNarrowStrip : is_short || lanes.inner >= kNarrowStrip;
  const bool as_it_lies = in_strips == (lanes.inner > 1) && accumulation_dtype(call.dtype) == call.dtype;
  parallel_for(lanes.outer * lanes.inner, kGrain / lanes.length, [&](int64_t begin, int64_t end) {
    if (as_it_lies) return kernel(call, in_strips, begin, end);
    run_on_copies(call, kernel, in_strips, begin, end);
  });
}

}  // namespace

void softmax(const SoftmaxCall& call) { share_lanes(call, HWY_DYNAMIC_DISPATCH(softmax_lanes)); }

void softmax_gradient(const SoftmaxGradientCall& call) {
  share_lanes(call, HWY_DYNAMIC_DISPATCH(softmax_gradient_lanes));
}

}  // namespace reel::cpu
#endif
