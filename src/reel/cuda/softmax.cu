// Softmax, its logarithm and their gradients. A lane is read twice, the second time from the cache.
#include <reel/cuda/exponentials.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

template <class T, class Offset>
struct LogSumExp {
  using Wide = Accumulation<T>;
  using State = Exponentials<Wide>;
  using Index = Offset;
  static constexpr int kBatch = kBatchOf<Wide, Index>;
  struct Lane {
    int64_t number, start;
  };

  T* out;
  const T* in;
  Lanes lanes;

  REEL_DEVICE State empty() const { return State::none(); }
  REEL_DEVICE Lane open(int64_t lane) const { return {lane, lane_start(lanes, lane)}; }
  REEL_DEVICE State take(State state, Lane lane, const Batch<Index, kBatch>& batch) const {
    return state.with(batch.load(in + lane.start, lanes.inner, -kInfinity<Wide>));
  }
  REEL_DEVICE State combine(State a, State b) const { return a.with(b); }
  REEL_DEVICE State gather(const Team& team, State state) const { return state.across(team); }
  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    if (writes) out[lane.number] = convert<T>(total.logsumexp());
    return total;
  }
};

template <class T, class Offset>
struct Softmax : LogSumExp<T, Offset> {
  using Base = LogSumExp<T, Offset>;
  using typename Base::Lane, typename Base::State, typename Base::Wide;

  bool logarithmic;

  // Replaces the sum with what `emit` applies: its logarithm or its reciprocal.
  REEL_DEVICE State conclude(Lane /*lane*/, State total, bool /*writes*/) const {
    return {total.maximum, logarithmic ? std::log(total.normalizer()) : 1 / total.normalizer()};
  }
  REEL_DEVICE void emit(Lane lane, State total, const Batch<Offset, Base::kBatch>& batch) const {
    const auto values = batch.load(this->in + lane.start, this->lanes.inner, Wide{0});
    batch.store(this->out + lane.start, this->lanes.inner, [&](int i) {
      const Wide shifted = values[i] - total.maximum;
      return logarithmic ? shifted - total.sum : std::exp(shifted) * total.sum;
    });
  }
};

template <class T, class Offset>
struct SoftmaxGradient {
  using State = Accumulation<T>;  // The sum of the gradient, weighted by the result unless that is a logarithm.
  using Index = Offset;
  static constexpr int kBatch = kBatchOf<State, Index>;

  T* out;
  const T* gradient;
  const T* result;
  Lanes lanes;
  bool logarithmic;

  REEL_DEVICE State empty() const { return 0; }
  REEL_DEVICE int64_t open(int64_t lane) const { return lane_start(lanes, lane); }
  REEL_DEVICE State combine(State a, State b) const { return a + b; }
  REEL_DEVICE State conclude(int64_t /*start*/, State total, bool /*writes*/) const { return total; }

  REEL_DEVICE State take(State state, int64_t start, const Batch<Index, kBatch>& batch) const {
    auto terms = batch.load(gradient + start, lanes.inner, State{0});
    if (!logarithmic) {
      const auto weights = batch.load(result + start, lanes.inner, State{0});
#pragma unroll
      for (int i = 0; i < kBatch; ++i) terms[i] *= weights[i];
    }
    return state + pairwise(terms, [](State a, State b) { return a + b; });
  }

  REEL_DEVICE void emit(int64_t start, State total, const Batch<Index, kBatch>& batch) const {
    const auto gradients = batch.load(gradient + start, lanes.inner, State{0});
    const auto results = batch.load(result + start, lanes.inner, State{0});
    batch.store(out + start, lanes.inner, [&](int i) {
      return logarithmic ? std::fma(-std::exp(results[i]), total, gradients[i]) : results[i] * (gradients[i] - total);
    });
  }
};

template <class Fold>
void run_on_lanes(Context& context, const Fold& fold) {
  run_fold(context, fold, fold.lanes.outer * fold.lanes.inner, fold.lanes.length, fold.lanes.inner == 1);
}

}  // namespace

void softmax(Context& context, const SoftmaxCall& call) {
  visit_floating_lanes(call.dtype, call.lanes.length * call.lanes.inner, [&]<class T, class Index>() {
    const LogSumExp<T, Index> fold{static_cast<T*>(call.out), static_cast<const T*>(call.in), call.lanes};
    if (call.kind == SoftmaxKind::logsumexp) return run_on_lanes(context, fold);
    run_on_lanes(context, Softmax<T, Index>{fold, call.kind == SoftmaxKind::log_softmax});
  });
}

void softmax_gradient(Context& context, const SoftmaxGradientCall& call) {
  visit_floating_lanes(call.dtype, call.lanes.length * call.lanes.inner, [&]<class T, class Index>() {
    run_on_lanes(context, SoftmaxGradient<T, Index>{static_cast<T*>(call.out), static_cast<const T*>(call.gradient),
                                                    static_cast<const T*>(call.result), call.lanes,
                                                    call.kind == SoftmaxKind::log_softmax});
  });
}

}  // namespace reel::cuda
