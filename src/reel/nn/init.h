// Fills a floating tensor in place, unrecorded, and returns it. A weight is [out, in, kernel...].
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {
namespace nn::init {

enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };
/// Whether Kaiming's scale keeps the variance of the forward or of the backward pass.
enum class FanMode : uint8_t { fan_in, fan_out };

/// The factor on a standard deviation that makes up for a nonlinearity. Only `leaky_relu` has a slope.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// These three take any dtype.
Tensor constant_(const Tensor& x, const Scalar& value);
Tensor zeros_(const Tensor& x);
Tensor ones_(const Tensor& x);

Tensor uniform_(const Tensor& x, double a = 0, double b = 1);
Tensor normal_(const Tensor& x, double mean = 0, double std = 1);

struct TruncNormalOptions {
  double mean = 0;
  double std = 1;
  double a = -2;  ///< The bounds are values, not multiples of `std`.
  double b = 2;
};
/// Normal, given that it lies in [a, b], however far in a tail that is. Waits for the GPU.
Tensor trunc_normal_(const Tensor& x, const TruncNormalOptions& options = {});

/// With a standard deviation of gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform_(const Tensor& x, double gain = 1);
Tensor xavier_normal_(const Tensor& x, double gain = 1);

struct KaimingOptions {
  double a = 0;  ///< The negative slope of `leaky_relu`.
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};
/// With a standard deviation of gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& x, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& x, const KaimingOptions& options = {});

/// As [size(0), the rest], `gain` times a uniformly random matrix whose rows, or else columns, are orthonormal.
Tensor orthogonal_(const Tensor& x, double gain = 1);

}  // namespace nn::init
}  // namespace reel
