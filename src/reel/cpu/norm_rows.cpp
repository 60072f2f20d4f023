// Normalization of contiguous sets, and its gradient. A row is read twice, the second time from the cache
// while the next is fetched.
#include <reel/cpu/floating.h>
#include <reel/cpu/norm.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/prefetch.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/norm_rows.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/norm_sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Short rows are measured several at a time, so that the processor overlaps the long chain of steps that ends each.
constexpr int64_t kMostRowsAtOnce = 8;
constexpr int64_t kElementsAtOnce = 1024;

int64_t rows_at_once(int64_t length) { return std::clamp<int64_t>(kElementsAtOnce / length, 1, kMostRowsAtOnce); }

template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_INLINE NormSums sums_around(T pivot, const S* row, int64_t length) {
  NormAccumulator<T> sums;
  sums.add(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
    const V shifted = load(row + i, count) - V(pivot);
    return NormTerms<T>{shifted, shifted};
  });
  return sums.total();
}

template <class S, class T = Wide<S>>
HWY_INLINE norm_math::Moments<T> measure(const S* row, int64_t length, double share, bool centers) {
  const NormSums sums = sums_around(T{0}, row, length);
  if (!centers) return {0, 0, static_cast<T>(sums.products * share)};
  const norm_math::Moments<T> first = sums.moments(T{0}, share);
  return is_accurate(first) ? first : sums_around(first.offset, row, length).moments(first.offset, share);
}

HWY_INLINE int64_t next_group(int64_t group, int64_t groups) { return group + 1 == groups ? 0 : group + 1; }

// Here and in `backward`, weight and bias have an entry for each element of a sample.
template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void forward(const NormCall& call, int64_t begin, int64_t end) {
  const int64_t length = call.problem.sizes.set_size();
  const int64_t groups = call.problem.sizes.groups;
  const double share = 1 / static_cast<double>(length);
  const bool centers = call.problem.kind != NormKind::root_mean_square;
  const auto* const in = static_cast<const S*>(call.problem.in);
  const auto* const weight = static_cast<const T*>(call.problem.weight);
  const auto* const bias = static_cast<const T*>(call.bias);
  auto* const out = static_cast<S*>(call.out);
  auto* const standards = static_cast<Standard<T>*>(call.problem.standards);
  int64_t group = begin % groups;
  for (int64_t first = begin, step = rows_at_once(length); first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    for (int64_t row = first; row < last; ++row) {
      standards[row] = measure(in + row * length, length, share, centers).standard(call.eps);
    }
    for (int64_t row = first; row < last; ++row, group = next_group(group, groups)) {
      const auto map = norm_math::forward_map<T>(standards[row], 1, 0);
      const V pivot(map.pivot), slope(map.slope), constant(map.constant);
      for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        prefetch(in, ((row + step) * length + i) * int64_t{sizeof(S)});
        V y = fma(load(in + row * length + i, count) - pivot, slope, constant);
        if (weight != nullptr) y = y * load(weight + group * length + i, count);
        if (bias != nullptr) y = y + load(bias + group * length + i, count);
        store(y, out + row * length + i, count);
      });
    }
  }
}

// Takes whole samples. Unless `shares` is null, it is their share of the parameters' gradients, with a part per group.
template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void backward(const NormGradientCall& call, T* shares, int64_t pitch, int64_t begin, int64_t end) {
  const int64_t length = call.problem.sizes.set_size();
  const int64_t groups = call.problem.sizes.groups;
  const double share = 1 / static_cast<double>(length);
  const bool centers = call.problem.kind != NormKind::root_mean_square;
  const bool has_bias = call.bias_gradient != nullptr;
  const auto* const in = static_cast<const S*>(call.problem.in);
  const auto* const gradient = static_cast<const S*>(call.gradient);
  const auto* const weight = static_cast<const T*>(call.problem.weight);
  const auto* const standards = static_cast<const Standard<T>*>(call.problem.standards);
  auto* const out = static_cast<S*>(call.out);
  const auto weighted = [&](V incoming, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    return weight != nullptr ? incoming * load(weight + i, count) : incoming;
  };
  if (shares != nullptr) std::fill_n(shares, 2 * groups * pitch, T{0});

  int64_t first_group = 0;
  for (int64_t first = begin, step = rows_at_once(length); first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    std::array<norm_math::ChannelMap<T>, kMostRowsAtOnce> maps;
    int64_t group = first_group;
    for (int64_t row = first; row < last; ++row, group = next_group(group, groups)) {
      const Standard<T> standard = standards[row];
      T* const part = shares != nullptr ? shares + 2 * group * pitch : nullptr;
      const V pivot(standard.pivot), scale(standard.scale), constant(-standard.offset * standard.scale);
      NormAccumulator<T> accumulator;
      accumulator.add(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        const V incoming = load(gradient + row * length + i, count);
        const V shifted = load(in + row * length + i, count) - pivot;
        // The shares are padded, since part of a vector is slow to read back.
        if (part != nullptr) store(fma(incoming, fma(shifted, scale, constant), load(part + i)), part + i);
        if (has_bias) store(incoming + load(part + pitch + i), part + pitch + i);
        return NormTerms<T>{weighted(incoming, group * length + i, count), shifted};
      });
      const NormSums sums = accumulator.total();
      const auto means = norm_math::Projections<T>::of(standard, static_cast<T>(centers ? sums.plain * share : 0),
                                                       static_cast<T>(sums.products * share));
      maps[row - first] = norm_math::backward_map<T>(standard, 1, means);
    }
    group = std::exchange(first_group, group);
    for (int64_t row = first; row < last; ++row, group = next_group(group, groups)) {
      const norm_math::ChannelMap<T>& map = maps[row - first];
      const V pivot(map.pivot), slope(map.slope), constant(map.constant), gain(map.gain);
      for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        prefetch(in, ((row + step) * length + i) * int64_t{sizeof(S)});
        prefetch(gradient, ((row + step) * length + i) * int64_t{sizeof(S)});
        const V correction = fma(load(in + row * length + i, count) - pivot, slope, constant);
        store(fma(weighted(load(gradient + row * length + i, count), group * length + i, count), gain, correction),
              out + row * length + i, count);
      });
    }
  }
}

}  // namespace

void forward_rows(const NormCall& call, int64_t begin, int64_t end) {
  visit_floating(call.problem.dtype, [&]<class S>() { forward<S>(call, begin, end); });
}

void backward_rows(const NormGradientCall& call, const ParameterShares& shares, int64_t share, int64_t begin,
                   int64_t end) {
  visit_floating(call.problem.dtype, [&]<class S>() {
    backward<S>(call, shares.are_wanted() ? shares.at<Wide<S>>(share) : nullptr, shares.pitch(), begin, end);
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(forward_rows);
HWY_EXPORT(backward_rows);

// How many rows a thread is worth waking for.
int64_t grain(const NormSizes& sizes) {
  constexpr int64_t kRowCost = 64;  // What a row costs besides its elements, in elements.
  return std::max<int64_t>(kNormGrain / (sizes.set_size() + kRowCost), 1);
}

// More shares can occupy more threads, and round less. Fewer take less memory, and less time to add up.
int64_t samples_per_share(const NormSizes& sizes) {
  constexpr int64_t kFewest = 16;
  constexpr int64_t kMost = 128;
  constexpr int64_t kEnoughShares = 32;
  return std::clamp(std::max(sizes.samples / kEnoughShares, grain(sizes) / sizes.groups), kFewest, kMost);
}

// Points `parameter` at a copy that has an entry for each element of a sample, unless it has that already or is null.
Scratch<std::byte> spell_out(const void*& parameter, const Normalization& problem) {
  const NormSizes& sizes = problem.sizes;
  const DType wide = accumulation_dtype(problem.dtype);
  const bool repeats = parameter != nullptr && sizes.inner > 1;
  Scratch<std::byte> copy(allocator(), repeats ? sizes.sample_size() * size_of(wide) : 0);
  if (repeats) {
    const Panel entries{const_cast<void*>(parameter), wide, 0, 1};  // NOLINT(*-const-cast): only read.
    transfer({copy.data(), wide, 1, sizes.inner}, entries, {sizes.inner, sizes.channels});
    parameter = copy.data();
  }
  return copy;
}

}  // namespace

void norm_rows(NormCall call) {
  const auto weight = spell_out(call.problem.weight, call.problem);
  const auto bias = spell_out(call.bias, call.problem);
  parallel_for(call.problem.sizes.sets(), grain(call.problem.sizes),
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(forward_rows)(call, begin, end); });
}

void norm_rows_gradient(NormGradientCall call) {
  const auto weight = spell_out(call.problem.weight, call.problem);
  const NormSizes& sizes = call.problem.sizes;
  const int64_t rows = samples_per_share(sizes) * sizes.groups;
  const int64_t count = (sizes.sets() + rows - 1) / rows;
  const ParameterShares shares(call, count, sizes.groups, sizes.inner);
  parallel_for(count, grain(sizes) / rows, [&](int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share) {
      const int64_t first = share * rows;
      HWY_DYNAMIC_DISPATCH(backward_rows)(call, shares, share, first, std::min(sizes.sets(), first + rows));
    }
  });
  shares.add_up();
}

}  // namespace reel::cpu
#endif
