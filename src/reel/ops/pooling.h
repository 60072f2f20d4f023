// Pooling of [batch, channels, length] (1d) or [batch, channels, height, width] (2d), for floating dtypes. The batch
// axis may be left out. If the input's channels are adjacent in memory, so are the result's.
#pragma once
#include <reel/core/tensor.h>
#include <reel/ops/per_axis.h>

#include <optional>

namespace REEL_PUBLIC reel {

struct MaxPoolOptions {
  NameEachOption name_each_option{};
  PerAxis stride = {};  ///< The kernel's size, unless given.
  PerAxis padding = 0;  ///< At most half of the window.
  PerAxis dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that starts in the input and runs past the padding.
};

/// NaN wins. The gradient goes to the first maximum in row-major order, or to the last NaN.
Tensor max_pool1d(const Tensor& x, PerAxis kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, PerAxis kernel_size, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  NameEachOption name_each_option{};
  PerAxis stride = {};
  PerAxis padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = std::nullopt;
};

Tensor avg_pool1d(const Tensor& x, PerAxis kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, PerAxis kernel_size, const AvgPoolOptions& options = {});

/// Output i of n averages the inputs from floor(i * size / n) to just before ceil((i + 1) * size / n).
Tensor adaptive_avg_pool1d(const Tensor& x, PerAxis output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, PerAxis output_size);

}  // namespace reel
