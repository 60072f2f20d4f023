// Layer and RMS normalization, and their gradients. A row is read twice, the second time from the cache
// while the next is fetched.
#include <reel/cpu/floating.h>
#include <reel/cpu/norm.h>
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

template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void forward(const NormCall& call, int64_t begin, int64_t end) {
  const int64_t length = call.problem.sizes.channels;
  const double share = 1 / static_cast<double>(length);
  const bool centers = call.problem.kind == NormKind::rows;
  const auto* const in = static_cast<const S*>(call.problem.in);
  const auto* const weight = static_cast<const T*>(call.problem.weight);
  const auto* const bias = static_cast<const T*>(call.bias);
  auto* const out = static_cast<S*>(call.out);
  auto* const standards = static_cast<Standard<T>*>(call.problem.standards);
  for (int64_t first = begin, step = rows_at_once(length); first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    for (int64_t row = first; row < last; ++row) {
      standards[row] = measure(in + row * length, length, share, centers).standard(call.eps);
    }
    for (int64_t row = first; row < last; ++row) {
      const auto map = norm_math::forward_map<T>(standards[row], 1, 0);
      const V pivot(map.pivot), slope(map.slope), constant(map.constant);
      for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        prefetch(in, ((row + step) * length + i) * int64_t{sizeof(S)});
        V y = fma(load(in + row * length + i, count) - pivot, slope, constant);
        if (weight != nullptr) y = y * load(weight + i, count);
        if (bias != nullptr) y = y + load(bias + i, count);
        store(y, out + row * length + i, count);
      });
    }
  }
}

// Unless `shares` is null, it gathers the rows' part of the gradients of weight and, `pitch` further on, of bias.
template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void backward(const NormGradientCall& call, T* shares, int64_t pitch, int64_t begin, int64_t end) {
  const int64_t length = call.problem.sizes.channels;
  const double share = 1 / static_cast<double>(length);
  const bool centers = call.problem.kind == NormKind::rows;
  const bool has_bias = call.bias_gradient != nullptr;
  const auto* const in = static_cast<const S*>(call.problem.in);
  const auto* const gradient = static_cast<const S*>(call.gradient);
  const auto* const weight = static_cast<const T*>(call.problem.weight);
  const auto* const standards = static_cast<const Standard<T>*>(call.problem.standards);
  auto* const out = static_cast<S*>(call.out);
  const auto weighted = [&](V incoming, int64_t i, auto count) REEL_VECTOR_LAMBDA {
    return weight != nullptr ? incoming * load(weight + i, count) : incoming;
  };
  if (shares != nullptr) std::fill_n(shares, 2 * pitch, T{0});

  for (int64_t first = begin, step = rows_at_once(length); first < end; first += step) {
    const int64_t last = std::min(first + step, end);
    std::array<norm_math::ChannelMap<T>, kMostRowsAtOnce> maps;
    for (int64_t row = first; row < last; ++row) {
      const Standard<T> standard = standards[row];
      const V pivot(standard.pivot), scale(standard.scale), constant(-standard.offset * standard.scale);
      NormAccumulator<T> accumulator;
      accumulator.add(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        const V incoming = load(gradient + row * length + i, count);
        const V shifted = load(in + row * length + i, count) - pivot;
        // The shares are padded, since part of a vector is slow to read back.
        if (shares != nullptr) store(fma(incoming, fma(shifted, scale, constant), load(shares + i)), shares + i);
        if (has_bias) store(incoming + load(shares + pitch + i), shares + pitch + i);
        return NormTerms<T>{weighted(incoming, i, count), shifted};
      });
      const NormSums sums = accumulator.total();
      const auto means = norm_math::Projections<T>::of(standard, static_cast<T>(centers ? sums.plain * share : 0),
                                                       static_cast<T>(sums.products * share));
      maps[row - first] = norm_math::backward_map<T>(standard, 1, means);
    }
    for (int64_t row = first; row < last; ++row) {
      const norm_math::ChannelMap<T>& map = maps[row - first];
      const V pivot(map.pivot), slope(map.slope), constant(map.constant), gain(map.gain);
      for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
        prefetch(in, ((row + step) * length + i) * int64_t{sizeof(S)});
        prefetch(gradient, ((row + step) * length + i) * int64_t{sizeof(S)});
        const V correction = fma(load(in + row * length + i, count) - pivot, slope, constant);
        store(fma(weighted(load(gradient + row * length + i, count), i, count), gain, correction),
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
  return std::max<int64_t>(kNormGrain / (sizes.channels + kRowCost), 1);
}

// More shares can occupy more threads, and round less. Fewer take less memory, and less time to add up.
int64_t rows_per_share(const NormSizes& sizes) {
  constexpr int64_t kFewestRows = 16;
  constexpr int64_t kMostRows = 128;
  constexpr int64_t kEnoughShares = 32;
  return std::clamp(std::max(sizes.samples / kEnoughShares, grain(sizes)), kFewestRows, kMostRows);
}

}  // namespace

void norm_rows(const NormCall& call) {
  parallel_for(call.problem.sizes.samples, grain(call.problem.sizes), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(forward_rows)(call, begin, end);
  });
}

void norm_rows_gradient(const NormGradientCall& call) {
  const NormSizes& sizes = call.problem.sizes;
  const int64_t rows = rows_per_share(sizes);
  const int64_t count = (sizes.samples + rows - 1) / rows;
  const ParameterShares shares(call, count);
  parallel_for(count, grain(sizes) / rows, [&](int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share) {
      HWY_DYNAMIC_DISPATCH(backward_rows)
      (call, shares, share, share * rows, std::min(sizes.samples, (share + 1) * rows));
    }
  });
  shares.add_up();
}

}  // namespace reel::cpu
#endif
