// Convolution, which as in other libraries is a cross-correlation, for floating dtypes.
//
// An input may have any layout. The result has its channels adjacent in memory, which elementwise ops and pooling keep,
// so a network reorders only at its ends. `contiguous()` gives row-major order.
#pragma once
#include <reel/core/tensor.h>
#include <reel/ops/per_axis.h>

namespace REEL_PUBLIC reel {

/// The zeros on both sides of each axis: `1`, `{1, 2}`, "valid" for none, or "same" for an output as large as the
/// input.
class Padding {
 public:
  Padding() = default;
  template <std::integral Integer>
  Padding(Integer all) : amounts_(all) {}
  Padding(int64_t rows, int64_t columns) : amounts_(rows, columns) {}
  Padding(PerAxis amounts) : amounts_(amounts) {}
  Padding(const char* name);

  const PerAxis& amounts() const { return amounts_; }
  bool is_same() const { return is_same_; }

 private:
  PerAxis amounts_;
  bool is_same_ = false;
};

struct ConvOptions {
  NameEachOption name_each_option{};
  PerAxis stride = 1;
  Padding padding = 0;  ///< "same" needs a stride of 1, and puts an odd zero at the end.
  PerAxis dilation = 1;
  int64_t groups = 1;
};

/// `x` is [batch, in, length] or [in, length], `weight` [out, in / groups, size], and `bias` [out] or an empty handle.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// `x` is [batch, in, height, width] or [in, height, width], and `weight` [out, in / groups, rows, columns].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

}  // namespace reel
