// Batch and group normalization, and their gradients: a fold over each channel of each sample, then a `ChannelMap` for
// each, then one pass that applies the maps. Where a set is one channel, its fold ends by making the map.
#include <reel/cuda/kernels.h>
#include <reel/cuda/norm_folds.h>

namespace reel::cuda {
namespace {

using norm_math::ChannelMap, norm_math::Moments, norm_math::Projections;

// Makes the maps of a set's channels, from what the fold left for each.
template <class Wide>
struct ForwardSets {
  NormCall call;
  WriteGuard guard;
  Moments<Wide>* channel_moments;
  ChannelMap<Wide>* maps;

  REEL_DEVICE Moments<Wide> moments_of(int64_t set, int64_t members) const {
    if (call.problem.kind == NormKind::fixed) return norm_math::running_moments<Wide>(call.running, set);
    const Moments<Wide>* const own = channel_moments + set * members;
    if (members == 1) return *own;
    // The channels are equally large, so each may count as one.
    Spread<Wide> spread{0, 0, 0};
    for (int64_t i = 0; i < members; ++i)
      spread = spread.with({1, own[i].pivot - own->pivot + own[i].offset, own[i].variance});
    return spread.moments(own->pivot);
  }

  REEL_DEVICE void settle(int64_t set) const {
    const Normalization& problem = call.problem;
    const int64_t members = problem.sizes.channels_per_group();
    const Moments<Wide> moments = moments_of(set, members);
    const Standard<Wide> standard = static_cast<Standard<Wide>*>(problem.standards)[set] = moments.standard(call.eps);
    if (problem.kind != NormKind::fixed && call.running.mean != nullptr && !guard.blocks()) {
      norm_math::track(call.running, set, moments, problem.sizes.set_size());
    }
    for (int64_t i = 0, channel = set % problem.sizes.groups * members; i < members; ++i, ++channel) {
      maps[set * members + i] = norm_math::forward_map(standard, norm_math::entry_or(problem.weight, channel, Wide{1}),
                                                       norm_math::entry_or(call.bias, channel, Wide{0}));
    }
  }
};

template <class Wide>
struct BackwardSets {
  Normalization problem;
  Wide* plain;  // The two projections of each channel of each sample.
  Wide* standardized;
  ChannelMap<Wide>* maps;

  REEL_DEVICE void settle(int64_t set) const {
    const int64_t members = problem.sizes.channels_per_group();
    const int64_t first = set % problem.sizes.groups * members;
    const auto weight = [&](int64_t i) { return norm_math::entry_or(problem.weight, first + i, Wide{1}); };
    const Wide share = 1 / static_cast<Wide>(problem.sizes.set_size());
    Projections<Wide> means{0, 0};
    for (int64_t i = 0; problem.kind != NormKind::fixed && i < members; ++i) {
      means.plain += plain[set * members + i] * share * weight(i);
      means.standardized += standardized[set * members + i] * share * weight(i);
    }
    const Standard<Wide> standard = static_cast<const Standard<Wide>*>(problem.standards)[set];
    for (int64_t i = 0; i < members; ++i) maps[set * members + i] = norm_math::backward_map(standard, weight(i), means);
  }
};

template <class T, int kSize>
struct MeasureChannels : SpreadFold<T, kSize> {
  using Base = SpreadFold<T, kSize>;
  using typename Base::Lane, typename Base::State, typename Base::Wide;

  ForwardSets<Wide> sets;

  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    if (!writes) return total;
    sets.channel_moments[lane.number] = total.moments(lane.origin);
    if (sets.call.problem.sizes.channels == sets.call.problem.sizes.groups) sets.settle(lane.number);
    return total;
  }
};

template <class T, int kSize>
struct ProjectChannels : ProjectionFold<T, kSize, false> {
  using Base = ProjectionFold<T, kSize, false>;
  using typename Base::Lane, typename Base::State, typename Base::Wide;

  BackwardSets<Wide> sets;

  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    if (!writes) return total;
    sets.plain[lane.number] = total.plain;
    sets.standardized[lane.number] = total.standardized;
    if (sets.problem.sizes.channels == sets.problem.sizes.groups) sets.settle(lane.number);
    return total;
  }
};

template <class Sets>
__global__ void settle_kernel(const __grid_constant__ Sets sets, int64_t count) {
  for (int64_t set = thread_in_grid(); set < count; set += threads_in_grid()) sets.settle(set);
}

// Either `in` or `gradient` may be null, and then plays no part.
template <class T>
struct Mapping {
  const T* in;
  const T* gradient;
  T* out;
  const ChannelMap<Accumulation<T>>* maps;
  int64_t count;
  Divider<int64_t> inner, channels, outer;
};

template <class T>
__global__ void map_channels_kernel(const __grid_constant__ Mapping<T> mapping) {
  using Wide = Accumulation<T>;
  constexpr int kSize = kPackSize<T>;
  using Values = Pack<Wide, kSize>;
  const int64_t count = mapping.count;
  for (int64_t group = thread_in_grid(); group * kSize < count; group += threads_in_grid()) {
    Values values = mapping.in != nullptr ? load_group<Wide, kSize>(mapping.in, group, count) : Values{};
    const Values gradients =
        mapping.gradient != nullptr ? load_group<Wide, kSize>(mapping.gradient, group, count) : Values{};
    auto [run, place] = mapping.inner.divide(group * kSize);
    auto [row, channel] = mapping.channels.divide(run);
    const ChannelMap<Wide>* sample = mapping.maps + mapping.outer.divide(row).quotient * mapping.channels.divisor();
    ChannelMap<Wide> map = sample[channel];
#pragma unroll
    for (int i = 0; i < kSize; ++i, ++place) {
      if (place == mapping.inner.divisor() && group * kSize + i < count) {
        place = 0;
        if (++channel == mapping.channels.divisor()) {
          channel = 0;
          sample = mapping.maps + mapping.outer.divide(++row).quotient * mapping.channels.divisor();
        }
        map = sample[channel];
      }
      const Wide part = mapping.in != nullptr ? std::fma(values[i] - map.pivot, map.slope, map.constant) : 0;
      values[i] = std::fma(gradients[i], map.gain, part);
    }
    store_group(mapping.out, group, count, values);
  }
}

// Runs `make_fold(lanes)` over the channels if `measures`, settles the sets unless that did, and applies the maps.
template <class T, class Sets, class MakeFold>
void run_channels(Context& context, const NormSizes& sizes, const Sets& sets, bool measures, MakeFold make_fold,
                  const void* in, const void* gradient, void* out) {
  const auto measure = [&](const auto& lanes) { lanes.run(context, make_fold(lanes)); };
  // Short runs are better read a few channels at a time, side by side.
  constexpr int64_t kLongRun = 16;
  if (measures && sizes.inner >= kLongRun) measure(ChannelLanes<T, kPackSize<T>>(sizes));
  if (measures && sizes.inner < kLongRun) measure(ChannelLanes<T, 1>(sizes));
  if (!measures || sizes.channels != sizes.groups) {
    launch(context, settle_kernel<Sets>, {striding_blocks(context, sizes.sets())}, sets, sizes.sets());
  }
  const int64_t count = sizes.samples * sizes.sample_size();
  launch(context, map_channels_kernel<T>, {striding_blocks(context, count, kBlockSize * kPackSize<T>)},
         Mapping<T>{static_cast<const T*>(in), static_cast<const T*>(gradient), static_cast<T*>(out), sets.maps, count,
                    Divider<int64_t>(sizes.inner), Divider<int64_t>(sizes.channels), Divider<int64_t>(sizes.outer)});
}

}  // namespace

void norm(Context& context, const NormCall& call) {
  const Normalization& problem = call.problem;
  if (problem.has_rows()) return norm_rows(context, call);
  const int64_t lanes = problem.sizes.samples * problem.sizes.channels;
  visit_floating(problem.dtype, [&]<class T>() {
    using Wide = Accumulation<T>;
    const auto moments = context.scratch<Moments<Wide>>(lanes);
    const auto maps = context.scratch<ChannelMap<Wide>>(lanes);
    const ForwardSets<Wide> sets{call, context.write_guard(call.running.mean != nullptr), moments.data(), maps.data()};
    const auto make_fold = [&]<int kSize>(const ChannelLanes<T, kSize>& channels) {
      return MeasureChannels<T, kSize>{{call, channels}, sets};
    };
    run_channels<T>(context, problem.sizes, sets, problem.kind != NormKind::fixed, make_fold, problem.in, nullptr,
                    call.out);
  });
}

void norm_gradient(Context& context, const NormGradientCall& call) {
  const Normalization& problem = call.problem;
  if (problem.has_rows()) return norm_rows_gradient(context, call);
  const NormSizes& sizes = problem.sizes;
  const int64_t lanes = sizes.samples * sizes.channels;
  const bool is_fixed = problem.kind == NormKind::fixed;
  visit_floating(problem.dtype, [&]<class T>() {
    using Wide = Accumulation<T>;
    const auto projections = context.scratch<Wide>(2 * lanes);
    const auto maps = context.scratch<ChannelMap<Wide>>(lanes);
    // The projections of a single sample are the gradients of bias and weight.
    const auto place_for = [&](void* gradient, int64_t offset) {
      return sizes.samples == 1 && gradient != nullptr ? static_cast<Wide*>(gradient) : projections.data() + offset;
    };
    const BackwardSets<Wide> sets{problem, place_for(call.bias_gradient, 0), place_for(call.weight_gradient, lanes),
                                  maps.data()};
    const auto make_fold = [&]<int kSize>(const ChannelLanes<T, kSize>& channels) {
      return ProjectChannels<T, kSize>{{{}, call, channels}, sets};
    };
    const bool measures = !is_fixed || call.weight_gradient != nullptr || call.bias_gradient != nullptr;
    run_channels<T>(context, sizes, sets, measures, make_fold, is_fixed ? nullptr : problem.in, call.gradient,
                    call.out);

    const auto add_up = [&](void* gradient, Wide* shares) {
      if (gradient == nullptr || gradient == shares) return;
      const DType wide = accumulation_dtype(problem.dtype);
      ReduceCall total{Reduction::sum, {gradient, wide}, {shares, wide}, {}, {}, 1};
      total.kept.add_outer(sizes.channels, {1, 1});
      total.reduced.add_outer(sizes.samples, {sizes.channels});
      reduce(context, total);
    };
    add_up(call.bias_gradient, sets.plain);
    add_up(call.weight_gradient, sets.standardized);
  });
}

}  // namespace reel::cuda
