// The two folds over a channel of a sample that every normalization starts from. A row is a sample of one channel.
#pragma once
#include <reel/core/norm_math.h>
#include <reel/cuda/fold.h>
#include <reel/cuda/groups.h>
#include <reel/cuda/offsets.h>

namespace reel::cuda {

/// A lane is `outer` runs of `inner` elements, and a position in it is a group of up to `kSize` elements of one run.
template <class T, int kSize>
class ChannelLanes {
 public:
  using Wide = Accumulation<T>;
  using Values = Pack<Wide, kSize>;
  /// Two wide loads or four narrow ones in flight for each array, within the registers that the largest block allows.
  static constexpr int kBatch = kSize == 1 ? 4 : kSize * sizeof(Wide) > kPackBytes ? 1 : 2;

  struct Place {
    int64_t run, group;  ///< The run's offset, and the group's number in it.
    int count;
  };

  explicit ChannelLanes(NormSizes sizes) : sizes_(sizes), groups_(divide_up<int64_t>(sizes.inner, kSize)) {}

  template <class Fold>
  void run(Context& context, const Fold& fold) const {
    run_fold(context, fold, sizes_.samples * sizes_.channels, sizes_.outer * groups_.divisor(), /*along=*/kSize > 1);
  }

  REEL_DEVICE int64_t start(int64_t lane) const {
    const int64_t sample = sizes_.outer == 1 ? 0 : lane / sizes_.channels;
    return (sample * (sizes_.outer - 1) * sizes_.channels + lane) * sizes_.inner;
  }

  /// Place `i` of the batch. Past the batch's end it has no elements.
  REEL_DEVICE Place place(int64_t start, const Batch<int64_t, kBatch>& batch, int i) const {
    if (i >= batch.count) return {start, groups_.divisor(), 0};
    const auto [run, group] = groups_.divide(batch.position(i));
    const int64_t left = sizes_.inner - group * kSize;
    return {start + run * sizes_.channels * sizes_.inner, group, left < kSize ? static_cast<int>(left) : kSize};
  }

  /// Zeros past the place's elements.
  REEL_DEVICE Values load(const void* array, Place place) const {
    return load_group<Wide, kSize>(static_cast<const T*>(array) + place.run, place.group, sizes_.inner);
  }
  /// From an array that has an entry for each element of a run, or is null.
  REEL_DEVICE Values load_parameter(const void* parameter, Place place, Wide absent) const {
    if (parameter != nullptr)
      return load_group<Wide, kSize>(static_cast<const Wide*>(parameter), place.group, sizes_.inner);
    Values values;
#pragma unroll
    for (Wide& value : values.values) value = absent;
    return values;
  }
  REEL_DEVICE void store(void* array, Place place, const Values& values) const {
    store_group(static_cast<T*>(array) + place.run, place.group, sizes_.inner, values);
  }

 private:
  NormSizes sizes_;
  Divider<int64_t> groups_;
};

/// The count, the mean and the sum of squared deviations of some numbers, joined by the rule of Chan, Golub and
/// LeVeque.
template <class Wide>
struct Spread {
  Wide count, mean, squares;

  REEL_DEVICE Spread with(Spread other) const {
    if (other.count == 0) return *this;
    const Wide total = count + other.count;
    const Wide gap = other.mean - mean;
    const Wide step = gap * (other.count / total);
    return {total, mean + step, squares + other.squares + gap * (step * count)};
  }

  /// For numbers from which `origin` was taken.
  REEL_DEVICE norm_math::Moments<Wide> moments(Wide origin) const {
    const Wide pivot = origin + mean;
    return {pivot, origin - pivot + mean, squares / count};
  }
};

/// Measures from the lane's first element, which takes out a mean that is large beside the spread.
template <class T, int kSize>
struct SpreadFold {
  using Lanes = ChannelLanes<T, kSize>;
  using Wide = Accumulation<T>;
  using State = Spread<Wide>;
  using Index = int64_t;
  static constexpr int kBatch = Lanes::kBatch;
  struct Lane {
    int64_t number, start;
    Wide origin;
  };

  NormCall call;
  Lanes lanes;

  REEL_DEVICE State empty() const { return {0, 0, 0}; }
  REEL_DEVICE State combine(State a, State b) const { return a.with(b); }
  REEL_DEVICE Lane open(int64_t lane) const {
    const int64_t start = lanes.start(lane);
    return {lane, start, convert<Wide>(static_cast<const T*>(call.problem.in)[start])};
  }

  REEL_DEVICE State take(State state, Lane lane, const Batch<Index, kBatch>& batch) const {
    typename Lanes::Values values[kBatch];
    int counts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto place = lanes.place(lane.start, batch, i);
      values[i] = lanes.load(call.problem.in, place);
      counts[i] = place.count;
    }
    const auto sum = [&](auto term) {
      Wide total = 0;
#pragma unroll
      for (int i = 0; i < kBatch * kSize; ++i) {
        if (i % kSize < counts[i / kSize]) total += term(values[i / kSize][i % kSize] - lane.origin);
      }
      return total;
    };
    const Wide count = sum([](Wide /*value*/) { return Wide{1}; });
    const Wide mean = sum([](Wide value) { return value; }) / count;
    return state.with({count, mean, sum([&](Wide value) { return (value - mean) * (value - mean); })});
  }

  // By plain sums, which commute exactly, so that every member gets the same bits.
  REEL_DEVICE State gather(const Team& team, State own) const {
    using Pair = Pack<Wide, 2>;
    const Pair sums = team.reduce(Pair{{own.count, own.count * own.mean}},
                                  [](Pair a, Pair b) { return Pair{{a[0] + b[0], a[1] + b[1]}}; });
    const Wide mean = sums[0] == 0 ? 0 : sums[1] / sums[0];
    const Wide gap = own.mean - mean;
    return {sums[0], mean, team.reduce(own.squares + own.count * gap * gap, [](Wide a, Wide b) { return a + b; })};
  }
};

/// What the folds of a gradient have in common.
template <class Wide>
struct ProjectionSums {
  using State = norm_math::Projections<Wide>;
  using Index = int64_t;

  REEL_DEVICE State empty() const { return {0, 0}; }
  REEL_DEVICE State combine(State a, State b) const { return {a.plain + b.plain, a.standardized + b.standardized}; }

  static REEL_DEVICE void add(State& sums, Wide gradient, Wide x, Standard<Wide> standard) {
    sums.plain += gradient;
    sums.standardized = std::fma(gradient, (x - standard.pivot - standard.offset) * standard.scale, sums.standardized);
  }
};

/// Projects the gradient, which for `kRows` is first multiplied by the weight.
template <class T, int kSize, bool kRows>
struct ProjectionFold : ProjectionSums<Accumulation<T>> {
  using Lanes = ChannelLanes<T, kSize>;
  using Wide = Accumulation<T>;
  using State = norm_math::Projections<Wide>;
  static constexpr int kBatch = Lanes::kBatch;
  struct Lane {
    int64_t number, start;
    Standard<Wide> standard;
  };

  NormGradientCall call;
  Lanes lanes;

  REEL_DEVICE Lane open(int64_t lane) const {
    const int64_t set = kRows ? lane : lane / call.problem.sizes.channels_per_group();
    return {lane, lanes.start(lane), static_cast<const Standard<Wide>*>(call.problem.standards)[set]};
  }

  REEL_DEVICE State take(State state, Lane lane, const Batch<int64_t, kBatch>& batch) const {
    State sums{0, 0};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const auto place = lanes.place(lane.start, batch, i);
      const auto values = lanes.load(call.problem.in, place);
      const auto gradients = lanes.load(call.gradient, place);
      const auto weights = lanes.load_parameter(kRows ? call.problem.weight : nullptr, place, 1);
#pragma unroll
      for (int j = 0; j < kSize; ++j) {
        if (j < place.count) this->add(sums, gradients[j] * weights[j], values[j], lane.standard);
      }
    }
    return this->combine(state, sums);
  }
};

void norm_rows(Context& context, const NormCall& call);
void norm_rows_gradient(Context& context, const NormGradientCall& call);

}  // namespace reel::cuda
