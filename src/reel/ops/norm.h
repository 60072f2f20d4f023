// Normalization layers. They take floating dtypes, and return that of `x` whatever the parameters' is.
// An empty handle stands for a weight of ones or a bias of zeros.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// (x - mean) / sqrt(variance + eps) * weight + bias, over the trailing axes that `weight` and `bias` span, or over the
/// last if there is neither. The variance is the biased one.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);

/// x / sqrt(mean(x^2) + eps) * weight, over the same axes as `layer_norm`. The default `eps` is the machine epsilon of
/// float64 for that dtype, and of float32 for the others.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, std::optional<double> eps = {});

namespace detail {
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias, double eps);
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps);
}  // namespace detail

/// The same two, over trailing axes of the sizes in `normalized_shape`. They are templates so that `{}` as the second
/// argument means no weight, and is not ambiguous.
template <class = void>
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5) {
  return detail::layer_norm(x, normalized_shape, weight, bias, eps);
}
template <class = void>
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {}) {
  return detail::rms_norm(x, normalized_shape, weight, eps);
}

struct BatchNormOptions {
  Tensor weight{};
  Tensor bias{};
  bool training = false;
  /// The batch's share in the running statistics. With `None` they are the plain average of `num_batches_tracked`.
  std::optional<double> momentum = 0.1;
  double eps = 1e-5;
  /// One int64, to which training adds 1.
  Tensor num_batches_tracked{};
};

/// Normalizes each channel of `x` [batch, channels, ...]. In training that is by the batch's own mean and variance,
/// towards which the running ones, unless they are empty handles, are moved in place. Otherwise it is by the running
/// ones. If the channels are innermost in the memory of `x`, they are in that of the result too.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options = {});

struct GroupNormOptions {
  Tensor weight{};
  Tensor bias{};
  double eps = 1e-5;
};

/// Normalizes each of `num_groups` equal groups of the channels of each sample of `x` [batch, channels, ...]. Weight
/// and bias are [channels]. It keeps the order in memory as `batch_norm` does.
Tensor group_norm(const Tensor& x, int64_t num_groups, const GroupNormOptions& options = {});

struct NormalizeOptions {
  double p = 2;  ///< Positive, or infinite for the largest magnitude.
  Axis axis = 1;
  double eps = 1e-12;
};

/// x / max(its p-norm along `axis`, eps).
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

/// The cosine of the angle between `x1` and `x2`, which broadcast, along `axis`. A length below `eps` counts as `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, Axis axis = 1, double eps = 1e-8);

}  // namespace reel
