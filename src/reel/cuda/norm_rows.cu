// Layer and RMS normalization, and their gradients. A team reads its row twice, the second time from the cache.
#include <reel/cuda/norm_folds.h>

namespace reel::cuda {
namespace {

template <class T>
using RowLanes = ChannelLanes<T, kPackSize<T>>;

NormSizes as_channels(NormSizes rows) { return {rows.samples, 1, 1, rows.channels, 1}; }

template <class T>
struct Rows : SpreadFold<T, kPackSize<T>> {
  using Base = SpreadFold<T, kPackSize<T>>;
  using Base::call, Base::lanes, Base::kBatch;
  using typename Base::Lane, typename Base::State, typename Base::Wide;

  // Returns the row's `Standard` in the three places of a state.
  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    norm_math::Moments<Wide> moments = total.moments(lane.origin);
    if (call.problem.kind == NormKind::root_mean_square) {
      moments = {0, 0, std::fma(moments.pivot, moments.pivot, moments.variance)};
    }
    const Standard<Wide> standard = moments.standard(call.eps);
    if (writes) static_cast<Standard<Wide>*>(call.problem.standards)[lane.number] = standard;
    return std::bit_cast<State>(standard);
  }

  REEL_DEVICE void emit(Lane lane, State total, const Batch<int64_t, kBatch>& batch) const {
    const auto map = norm_math::forward_map<Wide>(std::bit_cast<Standard<Wide>>(total), 1, 0);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto place = lanes.place(lane.start, batch, i);
      auto values = lanes.load(call.problem.in, place);
      const auto weights = lanes.load_parameter(call.problem.weight, place, 1);
      const auto biases = lanes.load_parameter(call.bias, place, 0);
#pragma unroll
      for (int j = 0; j < kPackSize<T>; ++j) {
        values[j] = std::fma(std::fma(values[j] - map.pivot, map.slope, map.constant), weights[j], biases[j]);
      }
      lanes.store(call.out, place, values);
    }
  }
};

template <class T>
struct RowGradients : ProjectionFold<T, kPackSize<T>, true> {
  using Base = ProjectionFold<T, kPackSize<T>, true>;
  using Base::call, Base::lanes, Base::kBatch;
  using typename Base::Lane, typename Base::State, typename Base::Wide;

  REEL_DEVICE State conclude(Lane /*lane*/, State total, bool /*writes*/) const {
    const Wide share = 1 / static_cast<Wide>(call.problem.sizes.channels);
    return {call.problem.kind == NormKind::rows ? total.plain * share : 0, total.standardized * share};
  }

  // A thread overwrites only the gradients that it alone reads.
  REEL_DEVICE void emit(Lane lane, State means, const Batch<int64_t, kBatch>& batch) const {
    const auto map = norm_math::backward_map<Wide>(lane.standard, 1, means);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto place = lanes.place(lane.start, batch, i);
      auto values = lanes.load(call.problem.in, place);
      const auto gradients = lanes.load(call.gradient, place);
      const auto weights = lanes.load_parameter(call.problem.weight, place, 1);
#pragma unroll
      for (int j = 0; j < kPackSize<T>; ++j) {
        values[j] =
            std::fma(gradients[j] * weights[j], map.gain, std::fma(values[j] - map.pivot, map.slope, map.constant));
      }
      lanes.store(call.out, place, values);
    }
  }
};

// One lane for each column.
template <class T>
struct ParameterGradients : ProjectionSums<Accumulation<T>> {
  using Wide = Accumulation<T>;
  using State = norm_math::Projections<Wide>;
  static constexpr int kBatch = kPackSize<Wide>;

  NormGradientCall call;

  REEL_DEVICE int64_t open(int64_t column) const { return column; }

  REEL_DEVICE State take(State state, int64_t column, const Batch<int64_t, kBatch>& batch) const {
    const int64_t length = call.problem.sizes.channels;
    const auto values = batch.load(static_cast<const T*>(call.problem.in) + column, length, Wide{0});
    const auto gradients = batch.load(static_cast<const T*>(call.gradient) + column, length, Wide{0});
    const auto* const standards = static_cast<const Standard<Wide>*>(call.problem.standards);
    State sums{0, 0};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i < batch.count) this->add(sums, gradients[i], values[i], standards[batch.position(i)]);
    }
    return this->combine(state, sums);
  }

  REEL_DEVICE State conclude(int64_t column, State total, bool writes) const {
    if (writes && call.weight_gradient != nullptr)
      static_cast<Wide*>(call.weight_gradient)[column] = total.standardized;
    if (writes && call.bias_gradient != nullptr) static_cast<Wide*>(call.bias_gradient)[column] = total.plain;
    return total;
  }
};

}  // namespace

void norm_rows(Context& context, const NormCall& call) {
  visit_floating(call.problem.dtype, [&]<class T>() {
    const RowLanes<T> lanes(as_channels(call.problem.sizes));
    lanes.run(context, Rows<T>{{call, lanes}});
  });
}

void norm_rows_gradient(Context& context, const NormGradientCall& call) {
  const NormSizes& sizes = call.problem.sizes;
  visit_floating(call.problem.dtype, [&]<class T>() {
    // First, since the input's gradient may take the place of the incoming one.
    if (call.weight_gradient != nullptr || call.bias_gradient != nullptr) {
      run_fold(context, ParameterGradients<T>{{}, call}, sizes.channels, sizes.samples, /*along=*/false);
    }
    const RowLanes<T> lanes(as_channels(sizes));
    lanes.run(context, RowGradients<T>{{{}, call, lanes}});
  });
}

}  // namespace reel::cuda
