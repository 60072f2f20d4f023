// What both back ends compute for each set or channel of a normalization, between their passes over its elements.
#pragma once
#include <reel/core/norm_calls.h>

#include <cmath>

namespace reel::norm_math {

/// A set's mean is `pivot + offset`, and its variance is the biased one.
template <class T>
struct Moments {
  T pivot, offset, variance;

  REEL_PORTABLE Standard<T> standard(double eps) const {
    return {pivot, offset, 1 / std::sqrt(variance + static_cast<T>(eps))};
  }
};

template <class T>
REEL_PORTABLE Moments<T> running_moments(const RunningStatistics& running, int64_t channel) {
  return {static_cast<const T*>(running.mean)[channel], 0, static_cast<const T*>(running.variance)[channel]};
}

/// Moves a channel's running statistics towards the moments of its `count` elements.
template <class T>
REEL_PORTABLE void track(const RunningStatistics& running, int64_t channel, Moments<T> moments, int64_t count) {
  const T share =
      running.batches != nullptr ? 1 / static_cast<T>(*running.batches + 1) : static_cast<T>(running.momentum);
  T& mean = static_cast<T*>(running.mean)[channel];
  T& variance = static_cast<T*>(running.variance)[channel];
  mean = (1 - share) * mean + share * (moments.pivot + moments.offset);
  variance = (1 - share) * variance + share * moments.variance * (static_cast<T>(count) / static_cast<T>(count - 1));
}

template <class T>
REEL_PORTABLE T entry_or(const void* parameter, int64_t channel, T absent) {
  return parameter != nullptr ? static_cast<const T*>(parameter)[channel] : absent;
}

/// The last pass over a channel, forward or backward: (x - pivot) * slope + constant + gradient * gain. The
/// alignment lets a GPU read it in one access.
template <class T>
struct alignas(16) ChannelMap {
  T pivot, slope, constant, gain;
};

template <class T>
REEL_PORTABLE ChannelMap<T> forward_map(Standard<T> standard, T weight, T bias) {
  const T slope = standard.scale * weight;
  return {standard.pivot, slope, bias - standard.offset * slope, 0};
}

/// Sums or means of a gradient: plain, and times the standardized input.
template <class T>
struct Projections {
  T plain, standardized;

  /// From those of the gradient and of gradient * (x - pivot).
  template <class Narrow>
  REEL_PORTABLE static Projections of(Standard<Narrow> standard, T plain, T shifted) {
    return {plain, (shifted - standard.offset * plain) * standard.scale};
  }
};

/// `means` are over the whole set, of the gradient times the weight.
template <class T>
REEL_PORTABLE ChannelMap<T> backward_map(Standard<T> standard, T weight, Projections<T> means) {
  const T slope = -(means.standardized * standard.scale) * standard.scale;
  return {standard.pivot, slope, -(means.plain * standard.scale) - standard.offset * slope, standard.scale * weight};
}

}  // namespace reel::norm_math
