// The kernel calls of normalization and dropout. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

/// A contiguous array seen as [samples, outer, channels, inner]. The channels are cut into equal groups, and each group
/// of each sample is normalized as one set of numbers. Weight and bias have an entry for each channel.
struct NormSizes {
  int64_t samples, outer, channels, inner;
  int64_t groups;

  REEL_PORTABLE int64_t sets() const { return samples * groups; }
  REEL_PORTABLE int64_t channels_per_group() const { return channels / groups; }
  REEL_PORTABLE int64_t set_size() const { return outer * channels_per_group() * inner; }
  REEL_PORTABLE int64_t sample_size() const { return outer * channels * inner; }
};

/// Standardizes a set: (x - pivot - offset) * scale. The mean is kept in two parts, since one number would round away
/// a spread that is small beside it.
template <class T>
struct Standard {
  T pivot, offset, scale;
};

enum class NormKind : uint8_t {
  rows,              ///< A set is a row: `outer`, `inner` and `groups` are 1.
  root_mean_square,  ///< The same, with the mean taken as zero.
  channels,          ///< Any sizes.
  fixed,             ///< One sample and a group for each channel, whose running statistics are used and left alone.
};

/// What the two passes of a normalization share. Whatever is not shaped as the input has its `accumulation_dtype`.
struct Normalization {
  NormKind kind;
  NormSizes sizes;
  DType dtype;  ///< Floating.
  const void* in;
  const void* weight;  ///< Null for ones.
  void* standards;     ///< A `Standard` for each set, which the forward pass leaves for the backward pass.

  REEL_PORTABLE bool has_rows() const { return kind == NormKind::rows || kind == NormKind::root_mean_square; }
};

/// Each channel's mean and unbiased variance. They move towards those of the batch by `momentum`, or to the average
/// with that many earlier `batches`.
struct RunningStatistics {
  void* mean;  ///< Null if none are kept. Otherwise there is one sample, and a group for each channel.
  void* variance;
  double momentum;
  const int64_t* batches;  ///< On the device, or null.
};

/// Sums are formed in an order that depends on the call alone. The running statistics are a write in place.
struct NormCall {
  Normalization problem;
  void* out;
  const void* bias;  ///< Null for zeros.
  double eps;
  RunningStatistics running;
};

struct NormGradientCall {
  Normalization problem;
  const void* gradient;
  void* out;  ///< The input's gradient. It may be `gradient` itself.
  /// Either may be null.
  void* weight_gradient;
  void* bias_gradient;
};

/// out = in * scale where dropout_mask.h keeps an element, and zero elsewhere. Both are contiguous, and may be one.
struct DropoutCall {
  void* out;
  const void* in;
  DType dtype;  ///< Floating.
  int64_t count;
  double probability;  ///< Of being dropped.
  double scale;
  Draw draw;
};

}  // namespace reel
