// The losses of pair_losses.def. A total is one fold, and stores no pair's loss.
#include <reel/core/loss_calls.h>
#include <reel/core/scalar_math.h>
#include <reel/cuda/fold.h>
#include <reel/cuda/groups.h>
#include <reel/cuda/kernels.h>

namespace reel::math {

template <PairLoss kLoss, class V>
struct PairLossBody;

#define REEL_PAIR_LOSS(name, value_body, slope_body)                                                        \
  template <class V>                                                                                        \
  struct PairLossBody<PairLoss::name, V> {                                                                  \
    static REEL_DEVICE V value(V x, V target, [[maybe_unused]] V parameter) value_body static REEL_DEVICE V \
        slope([[maybe_unused]] V x, V target, [[maybe_unused]] V parameter) slope_body                      \
  };
#include <reel/core/pair_losses.def>
#undef REEL_PAIR_LOSS

}  // namespace reel::math

namespace reel::cuda {
namespace {

// Works on groups of `kSize` adjacent pairs, each read in one access.
template <class T, int kSize>
struct Pairs {
  using Wide = Accumulation<T>;
  using Values = Pack<Wide, kSize>;

  PairLossCall call;

  REEL_PORTABLE int64_t groups() const { return divide_up(call.count, kSize); }

  REEL_DEVICE Values load(const void* data, int64_t group) const {
    return load_group<Wide, kSize>(static_cast<const T*>(data), group, call.count);
  }

  template <bool kSlope>
  REEL_DEVICE Values evaluate(int64_t group) const {
    Values values = load(call.input, group);
    const Values targets = load(call.target, group);
    const Values parameters = call.parameters != nullptr ? load(call.parameters, group) : Values{};
    visit_pair_loss(call.loss, [&]<PairLoss kLoss>() {
      using Body = math::PairLossBody<kLoss, Wide>;
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        const Wide parameter = call.parameters != nullptr ? parameters[i] : static_cast<Wide>(call.parameter);
        values[i] =
            kSlope ? Body::slope(values[i], targets[i], parameter) : Body::value(values[i], targets[i], parameter);
      }
    });
    return values;
  }
};

// A single lane, of groups.
template <class T, int kSize>
struct Total {
  using Wide = Accumulation<T>;
  using State = Wide;
  using Index = int64_t;
  static constexpr int kBatch = 1;

  Pairs<T, kSize> pairs;

  REEL_DEVICE State empty() const { return 0; }
  REEL_DEVICE int64_t open(int64_t lane) const { return lane; }
  REEL_DEVICE State combine(State a, State b) const { return a + b; }
  REEL_DEVICE State take(State state, int64_t /*lane*/, const Batch<Index, kBatch>& batch) const {
    const auto values = pairs.template evaluate<false>(batch.first);
    State sum = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum += batch.first * kSize + i < pairs.call.count ? values[i] : 0;
    return state + sum;
  }
  REEL_DEVICE State conclude(int64_t /*lane*/, State total, bool writes) const {
    if (writes) *static_cast<T*>(pairs.call.out) = convert<T>(total * pairs.call.scale);
    return total;
  }
};

template <class T, int kSize, bool kSlope>
__global__ void pair_kernel(const __grid_constant__ Pairs<T, kSize> pairs) {
  using Wide = Accumulation<T>;
  const PairLossCall& call = pairs.call;
  const bool has_gradients = kSlope && call.gradient_step != 0;
  auto scale = static_cast<Wide>(call.scale);
  if (kSlope && !has_gradients) scale *= convert<Wide>(*static_cast<const T*>(call.gradient));
  for (int64_t group = thread_in_grid(); group < pairs.groups(); group += threads_in_grid()) {
    const auto gradients = has_gradients ? pairs.load(call.gradient, group) : Pack<Wide, kSize>{};
    auto values = pairs.template evaluate<kSlope>(group);
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] *= has_gradients ? gradients[i] * scale : scale;
    store_group(static_cast<T*>(call.out), group, call.count, values);
  }
}

}  // namespace

void pair_loss(Context& context, const PairLossCall& call) {
  visit_floating(call.dtype, [&]<class T>() {
    constexpr int kSize = kPackSize<Accumulation<T>>;
    const Pairs<T, kSize> pairs{call};
    if (call.result == PairLossCall::Result::total) {
      return run_fold(context, Total<T, kSize>{pairs}, 1, pairs.groups(), /*along=*/true);
    }
    const bool is_slope = call.result == PairLossCall::Result::gradient;
    launch(context, is_slope ? pair_kernel<T, kSize, true> : pair_kernel<T, kSize, false>,
           {striding_blocks(context, pairs.groups())}, pairs);
  });
}

}  // namespace reel::cuda
