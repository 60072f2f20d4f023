// Batch and group normalization, and their gradients.
//
// Each takes a span of a sample's channels, sums over every channel, works out a `ChannelMap` for each, and applies it.
// A walk makes the two passes: `Runs` where a channel's elements lie in long runs, and `Columns` where they do not.
#include <reel/cpu/floating.h>
#include <reel/cpu/norm.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/prefetch.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/norm_channels.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/norm_sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using norm_math::ChannelMap;

template <class S>
struct Arrays {
  using T = Wide<S>;
  using V = Vector<T>;

  const S* in;
  const S* gradient;  // Null in the forward pass.
  S* out;
  bool is_fixed;  // The input then plays no part in its own gradient, and may be infinite.

  HWY_INLINE void fetch(int64_t at) const {
    prefetch(in, at * int64_t{sizeof(S)});
    if (gradient != nullptr) prefetch(gradient, at * int64_t{sizeof(S)});
  }

  template <class Count>
  HWY_INLINE NormTerms<T> terms(int64_t at, Count count, V pivot) const {
    const V shifted = load(in + at, count) - pivot;
    return {gradient != nullptr ? load(gradient + at, count) : shifted, shifted};
  }

  template <class Count>
  HWY_INLINE void write(int64_t at, Count count, V pivot, V slope, V constant, V gain) const {
    if (gradient == nullptr) return store(fma(load(in + at, count) - pivot, slope, constant), out + at, count);
    const V correction = is_fixed ? V(0) : fma(load(in + at, count) - pivot, slope, constant);
    store(fma(load(gradient + at, count), gain, correction), out + at, count);
  }
};

// Whole groups of one sample, and what is known about each of their channels.
template <class T>
struct Span {
  int64_t sample, first_group, groups;
  int64_t first_channel, channels;
  NormSums* sums;
  ChannelMap<T>* maps;
};

// A span is one group, which stays in the cache between the passes unless it is huge.
template <class S, class T = Wide<S>, class V = Vector<T>>
struct Runs {
  NormSizes sizes;
  Arrays<S> arrays;

  HWY_NOINLINE void measure(const Span<T>& span) const {
    const Runs walk = *this;  // Unlike the original, a copy stays in registers across stores.
    for (int64_t channel = 0; channel < span.channels; ++channel) {
      const V pivot(span.maps[channel].pivot);
      NormAccumulator<T> sums;
      for (int64_t run = 0; run < walk.sizes.outer; ++run) {
        const int64_t start = walk.start(span, channel, run);
        sums.add(walk.sizes.inner,
                 [&](int64_t i, auto count) REEL_VECTOR_LAMBDA { return walk.arrays.terms(start + i, count, pivot); });
      }
      span.sums[channel] = sums.total();
    }
  }

  HWY_NOINLINE void apply(const Span<T>& span) const {
    const Runs walk = *this;
    for (int64_t channel = 0; channel < span.channels; ++channel) {
      const ChannelMap<T>& map = span.maps[channel];
      const V pivot(map.pivot), slope(map.slope), constant(map.constant), gain(map.gain);
      for (int64_t run = 0; run < walk.sizes.outer; ++run) {
        const int64_t start = walk.start(span, channel, run);
        for_each_vector<T>(walk.sizes.inner, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
          walk.arrays.write(start + i, count, pivot, slope, constant, gain);
        });
      }
    }
  }

  HWY_INLINE int64_t start(const Span<T>& span, int64_t channel, int64_t run) const {
    return ((span.sample * sizes.outer + run) * sizes.channels + span.first_channel + channel) * sizes.inner;
  }
};

// A span is a whole sample, seen as a matrix in which each column lies within one channel. It is cut into tiles.
template <class S, class T = Wide<S>, class V = Vector<T>>
class Columns {
 public:
  Columns(NormSizes sizes, Arrays<S> arrays, bool may_use_threads)
      : sizes_(sizes),
        arrays_(arrays),
        width_(sizes.channels * sizes.inner * rows_to_join(sizes)),
        pitch_(padded_to_vectors(width_)),
        bands_((sizes.sample_size() - 1) / (kTileRows * width_) + 1),
        strips_((width_ - 1) / kTileColumns + 1),
        grain_(may_use_threads ? kNormGrain * bands_ * strips_ / sizes.sample_size() + 1 : bands_ * strips_),
        memory_(allocator(), (kMapRows + 2 * bands_) * pitch_) {}

  void measure(const Span<T>& span) const {
    for_each_column([&](int64_t column, int64_t channel) { row(0)[column] = span.maps[channel].pivot; });
    std::fill(row(0) + width_, row(1), T{0});
    parallel_for(bands_ * strips_, grain_, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) measure_tile(span.sample, tile);
    });
    std::fill_n(span.sums, span.channels, NormSums{});
    for (int64_t band = 0; band < bands_; ++band) {
      const T* const sums = row(kMapRows + 2 * band);
      for_each_column(
          [&](int64_t column, int64_t channel) { span.sums[channel] += {sums[column], sums[pitch_ + column]}; });
    }
  }

  void apply(const Span<T>& span) const {
    for_each_column([&](int64_t column, int64_t channel) {
      const ChannelMap<T>& map = span.maps[channel];
      row(0)[column] = map.pivot;
      row(1)[column] = map.slope;
      row(2)[column] = map.constant;
      row(3)[column] = map.gain;
    });
    for (int64_t i = 0; i < kMapRows; ++i) std::fill(row(i) + width_, row(i + 1), T{0});
    parallel_for(bands_ * strips_, grain_, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) apply_tile(span.sample, tile);
    });
  }

 private:
  // A tile's maps and sums stay in the first-level cache, and its rows are long enough for the prefetcher.
  static constexpr int64_t kTileRows = kSumBlock;
  static constexpr int64_t kTileColumns = 512;
  static constexpr int64_t kMapRows = 4;
  // A larger input comes from memory, and its rows are fetched this many elements ahead. That slows one in the cache.
  static constexpr int64_t kCachedBytes = int64_t{8} << 20;
  static constexpr int64_t kFetchAhead = 1024;

  // Narrow rows are joined until they fill whole vectors, and enough of them to hide the latency of a sum in memory.
  static int64_t rows_to_join(NormSizes sizes) {
    constexpr int64_t kWideEnough = 128;
    constexpr int64_t kFewestRows = 16;  // Fewer would not repay the work done for each column.
    const int64_t width = sizes.channels * sizes.inner;
    if (width >= kWideEnough) return 1;
    const int64_t whole = padded_to_vectors(1) / std::gcd(width, padded_to_vectors(1));
    return std::clamp<int64_t>(sizes.outer / kFewestRows, 1, whole * ((kWideEnough - 1) / (whole * width) + 1));
  }

  // The maps' four members by column, then the two sums of each band of rows.
  T* row(int64_t number) const { return memory_.data() + number * pitch_; }

  template <class Body>
  HWY_INLINE void for_each_column(const Body& body) const {
    const int64_t channels = sizes_.channels;
    const int64_t inner = sizes_.inner;
    for (int64_t first = 0; first < width_; first += channels * inner) {
      if (inner == 1) {
        for (int64_t channel = 0; channel < channels; ++channel) body(first + channel, channel);
        continue;
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t i = 0; i < inner; ++i) body(first + channel * inner + i, channel);
      }
    }
  }

  // Calls `body(element, column, count)`. The last of the joined rows may be short.
  template <class Body>
  HWY_INLINE void for_each_vector_of(int64_t sample, int64_t tile, const Body& body) const {
    const int64_t width = width_;
    const int64_t column = tile % strips_ * kTileColumns;
    const int64_t columns = std::min(kTileColumns, width - column);
    const int64_t first = sample * sizes_.sample_size() + tile / strips_ * kTileRows * width;
    const int64_t end = std::min(first + kTileRows * width, (sample + 1) * sizes_.sample_size());
    const auto walk = [&](const auto& step) REEL_VECTOR_LAMBDA {
      for (int64_t start = first + column; start < end; start += width) {
        for_each_vector<T>(std::min(columns, end - start),
                           [&](int64_t i, auto count) REEL_VECTOR_LAMBDA { step(start + i, column + i, count); });
      }
    };
    if (sizes_.samples * sizes_.sample_size() * int64_t{sizeof(S)} <= kCachedBytes) return walk(body);
    const Arrays<S> arrays = arrays_;
    const int64_t ahead = ((kFetchAhead - 1) / columns + 1) * width;
    walk([&](int64_t at, int64_t its_column, auto count) REEL_VECTOR_LAMBDA {
      arrays.fetch(at + ahead);
      body(at, its_column, count);
    });
  }

  HWY_NOINLINE void measure_tile(int64_t sample, int64_t tile) const {
    const Arrays<S> arrays = arrays_;
    const T* const pivots = row(0);
    T* const plain = row(kMapRows + tile / strips_ * 2);
    T* const products = plain + pitch_;
    const int64_t first = tile % strips_ * kTileColumns;
    std::fill_n(plain + first, std::min(kTileColumns, pitch_ - first), T{0});
    std::fill_n(products + first, std::min(kTileColumns, pitch_ - first), T{0});
    for_each_vector_of(sample, tile, [&](int64_t at, int64_t column, auto count) REEL_VECTOR_LAMBDA {
      const NormTerms<T> terms = arrays.terms(at, count, load(pivots + column));
      const V factor = pad(terms.factor, count, V(0));
      store(load(plain + column) + factor, plain + column);
      store(fma(factor, terms.shifted, load(products + column)), products + column);
    });
  }

  HWY_NOINLINE void apply_tile(int64_t sample, int64_t tile) const {
    const Arrays<S> arrays = arrays_;
    const std::array<const T*, kMapRows> maps{row(0), row(1), row(2), row(3)};
    for_each_vector_of(sample, tile, [&](int64_t at, int64_t column, auto count) REEL_VECTOR_LAMBDA {
      arrays.write(at, count, load(maps[0] + column), load(maps[1] + column), load(maps[2] + column),
                   load(maps[3] + column));
    });
  }

  NormSizes sizes_;
  Arrays<S> arrays_;
  int64_t width_, pitch_, bands_, strips_, grain_;
  Scratch<T> memory_;
};

template <class Walk, class T>
void forward(const NormCall& call, const Walk& walk, const Span<T>& span) {
  const Normalization& problem = call.problem;
  const int64_t members = span.channels / span.groups;
  const int64_t count = problem.sizes.set_size();
  const double share = 1 / static_cast<double>(count);
  const auto moments_of = [&](int64_t group) {
    if (problem.kind == NormKind::fixed) return norm_math::running_moments<T>(call.running, span.first_group + group);
    NormSums total;
    for (int64_t i = 0; i < members; ++i) total += span.sums[group * members + i];
    return total.moments(span.maps[group * members].pivot, share);
  };

  if (problem.kind != NormKind::fixed) {
    std::fill_n(span.maps, span.channels, ChannelMap<T>{});
    walk.measure(span);
    bool all_accurate = true;
    for (int64_t group = 0; group < span.groups; ++group) all_accurate &= is_accurate(moments_of(group));
    if (!all_accurate) {
      for (int64_t group = 0; group < span.groups; ++group) {
        std::fill_n(span.maps + group * members, members, ChannelMap<T>{moments_of(group).offset, 0, 0, 0});
      }
      walk.measure(span);
    }
  }
  auto* const standards = static_cast<Standard<T>*>(problem.standards) + span.sample * problem.sizes.groups;
  const bool tracks = problem.kind != NormKind::fixed && call.running.mean != nullptr;
  for (int64_t group = 0; group < span.groups; ++group) {
    const norm_math::Moments<T> moments = moments_of(group);
    const Standard<T> standard = standards[span.first_group + group] = moments.standard(call.eps);
    if (tracks) norm_math::track(call.running, span.first_group + group, moments, count);
    for (int64_t i = group * members; i < (group + 1) * members; ++i) {
      span.maps[i] = norm_math::forward_map(standard, norm_math::entry_or(problem.weight, span.first_channel + i, T{1}),
                                            norm_math::entry_or(call.bias, span.first_channel + i, T{0}));
    }
  }
  walk.apply(span);
}

template <class Walk, class T>
void backward(const NormGradientCall& call, const ParameterShares& shares, const Walk& walk, const Span<T>& span) {
  const Normalization& problem = call.problem;
  const int64_t members = span.channels / span.groups;
  const double share = 1 / static_cast<double>(problem.sizes.set_size());
  const Standard<T>* const standards =
      static_cast<const Standard<T>*>(problem.standards) + span.sample * problem.sizes.groups + span.first_group;
  const auto weight = [&](int64_t i) { return norm_math::entry_or(problem.weight, span.first_channel + i, T{1}); };
  T* const own_shares = shares.are_wanted() ? shares.at<T>(span.sample) + span.first_channel : nullptr;

  const bool measures = problem.kind != NormKind::fixed || shares.are_wanted();
  if (measures) {
    for (int64_t group = 0; group < span.groups; ++group) {
      for (int64_t i = 0; i < members; ++i) span.maps[group * members + i].pivot = standards[group].pivot;
    }
    walk.measure(span);
  }
  for (int64_t group = 0; group < span.groups; ++group) {
    double plain = 0;
    double standardized = 0;
    for (int64_t i = group * members; measures && i < (group + 1) * members; ++i) {
      const auto own = norm_math::Projections<double>::of(standards[group], span.sums[i].plain, span.sums[i].products);
      plain += own.plain * weight(i);
      standardized += own.standardized * weight(i);
      if (own_shares == nullptr) continue;
      own_shares[i] = static_cast<T>(own.standardized);
      own_shares[shares.pitch() + i] = static_cast<T>(own.plain);
    }
    const norm_math::Projections<T> means{static_cast<T>(plain * share), static_cast<T>(standardized * share)};
    for (int64_t i = group * members; i < (group + 1) * members; ++i) {
      span.maps[i] = norm_math::backward_map(standards[group], weight(i), means);
    }
  }
  walk.apply(span);
}

// Calls `body(walk, span)` for spans that cover the problem. They depend on its sizes alone.
template <class S, class Body, class T = Wide<S>>
void for_each_span(const Normalization& problem, const void* gradient, void* out, const Body& body) {
  const NormSizes& sizes = problem.sizes;
  const Arrays<S> arrays{static_cast<const S*>(problem.in), static_cast<const S*>(gradient), static_cast<S*>(out),
                         problem.kind == NormKind::fixed};
  const auto run = [&](const auto& walk, int64_t groups, int64_t begin, int64_t end) {
    const int64_t members = sizes.channels_per_group();
    const Scratch<NormSums> sums(allocator(), groups * members);
    const Scratch<ChannelMap<T>> maps(allocator(), groups * members);
    for (int64_t set = begin * groups; set < end * groups; set += groups) {
      const int64_t group = set % sizes.groups;
      body(walk,
           Span<T>{set / sizes.groups, group, groups, group * members, groups * members, sums.data(), maps.data()});
    }
  };
  // A column costs more to set up than a run, so columns must be the longer of the two.
  if (sizes.inner >= kLongRun || sizes.inner > sizes.outer) {
    return parallel_for(sizes.sets(), kNormGrain / sizes.set_size(),
                        [&](int64_t begin, int64_t end) { run(Runs<S>{sizes, arrays}, 1, begin, end); });
  }
  parallel_for(sizes.samples, kNormGrain / sizes.sample_size(), [&](int64_t begin, int64_t end) {
    run(Columns<S>(sizes, arrays, end - begin == sizes.samples), sizes.groups, begin, end);
  });
}

}  // namespace

void forward_channels(const NormCall& call) {
  visit_floating(call.problem.dtype, [&]<class S>() {
    for_each_span<S>(call.problem, nullptr, call.out,
                     [&](const auto& walk, const auto& span) { forward(call, walk, span); });
  });
}

void backward_channels(const NormGradientCall& call, const ParameterShares& shares) {
  visit_floating(call.problem.dtype, [&]<class S>() {
    for_each_span<S>(call.problem, call.gradient, call.out,
                     [&](const auto& walk, const auto& span) { backward(call, shares, walk, span); });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(forward_channels);
HWY_EXPORT(backward_channels);

}  // namespace

void norm_channels(const NormCall& call) { HWY_DYNAMIC_DISPATCH(forward_channels)(call); }

void norm_channels_gradient(const NormGradientCall& call) {
  const ParameterShares shares(call, call.problem.sizes.samples);
  HWY_DYNAMIC_DISPATCH(backward_channels)(call, shares);
  shares.add_up();
}

}  // namespace reel::cpu
#endif
