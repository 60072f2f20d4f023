// The sum of a lane's exponentials, kept relative to its maximum so that nothing overflows, in one pass.
#pragma once
#include <reel/core/scalar_math.h>
#include <reel/cuda/fold.h>
#include <reel/cuda/offsets.h>

namespace reel::cuda {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
struct Exponentials {
  T maximum;  ///< Passes over NaN, which shows in the sum.
  T sum;      ///< Of exp(x - shift()).

  static REEL_DEVICE Exponentials none() { return {-kInfinity<T>, 0}; }

  REEL_DEVICE T shift() const { return std::isinf(maximum) ? 0 : maximum; }
  REEL_DEVICE T logsumexp() const { return shift() + std::log(sum); }
  /// The sum to normalize by. An infinite maximum leaves no distribution.
  REEL_DEVICE T normalizer() const { return std::isinf(maximum) ? std::numeric_limits<T>::quiet_NaN() : sum; }

  /// The same terms, relative to a maximum that is no smaller.
  REEL_DEVICE Exponentials raised_to(T higher) const {
    Exponentials result{higher, 0};
    result.sum = sum * std::exp(maximum - result.shift());
    return result;
  }

  REEL_DEVICE Exponentials with(Exponentials other) const {
    const T higher = std::fmax(maximum, other.maximum);
    return {higher, raised_to(higher).sum + other.raised_to(higher).sum};
  }

  template <int kSize>
  REEL_DEVICE Exponentials with(Pack<T, kSize> values) const {
    Exponentials result = raised_to(std::fmax(maximum, pairwise(values, [](T a, T b) { return std::fmax(a, b); })));
#pragma unroll
    for (T& value : values.values) value = std::exp(value - result.shift());
    result.sum += pairwise(values, [](T a, T b) { return a + b; });
    return result;
  }

  /// The terms of all members together, for one exponential per member.
  REEL_DEVICE Exponentials across(const Team& team) const {
    const T highest = team.reduce(maximum, [](T a, T b) { return std::fmax(a, b); });
    return {highest, team.reduce(raised_to(highest).sum, [](T a, T b) { return a + b; })};
  }
};

/// Calls `visitor.template operator()<T, Index>()` for a floating dtype and lanes that span `extent` elements.
template <class Visitor>
void visit_floating_lanes(DType dtype, int64_t extent, Visitor visitor) {
  visit_floating(dtype, [&]<class T>() {
    visit_index(is_narrow(extent), [&]<class Index>() { visitor.template operator()<T, Index>(); });
  });
}

}  // namespace reel::cuda
