// What the kernels for rows and for channels share.
#pragma once
#include <reel/core/norm_math.h>
#include <reel/cpu/allocator.h>

#include <algorithm>

namespace reel::cpu {

/// A thread is worth waking for this many elements.
inline constexpr int64_t kNormGrain = 8192;

/// Shorter runs of a channel's elements waste much of each vector and cache line, and are not walked one by one.
inline constexpr int64_t kLongRun = 64;

/// `count` rounded up to whole vectors of any target.
constexpr int64_t padded_to_vectors(int64_t count) { return (count + 15) / 16 * 16; }

/// The sums of some numbers u and of the products u * (x - pivot). Forward, u is x - pivot too; backward, a gradient.
struct NormSums {
  double plain = 0, products = 0;

  void operator+=(NormSums more) {
    plain += more.plain;
    products += more.products;
  }

  /// `share` is one over the count.
  template <class T>
  norm_math::Moments<T> moments(T pivot, double share) const {
    const double offset = plain * share;
    return {pivot, static_cast<T>(offset), static_cast<T>(std::max(products * share - offset * offset, 0.0))};
  }
};

/// Sets are first measured around zero, which serves most in one pass. If the mean is so far off that the variance
/// has lost more than two bits, or has overflowed, they are measured again around that mean.
template <class T>
bool is_accurate(norm_math::Moments<T> moments) {
  return moments.offset * moments.offset <= 3 * moments.variance && std::isfinite(moments.variance);
}

/// The gradients of weight and bias, as shares that depend on the call alone and are added up at the end. A share is
/// cut into `parts` equal runs of channels, and has `entries` adjacent numbers for each channel.
class ParameterShares {
 public:
  ParameterShares(const NormGradientCall& call, int64_t count, int64_t parts = 1, int64_t entries = 1);

  /// The first part of a share of the weight's gradient, then that of the bias, then the next part's two: `pitch()`
  /// uninitialized numbers each.
  template <class T>
  T* at(int64_t share) const {
    return reinterpret_cast<T*>(memory_.data()) + 2 * share * parts_ * pitch_;
  }
  int64_t pitch() const { return pitch_; }
  bool are_wanted() const { return count_ > 0; }
  void add_up() const;

 private:
  const NormGradientCall& call_;
  int64_t count_, parts_, entries_, pitch_;
  Scratch<std::byte> memory_;
};

/// For sets that are contiguous, as they are if `outer` is 1. They keep no running statistics.
void norm_rows(NormCall call);
void norm_rows_gradient(NormGradientCall call);

void norm_channels(const NormCall& call);
void norm_channels_gradient(const NormGradientCall& call);

}  // namespace reel::cpu
