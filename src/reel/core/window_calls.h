// The kernel calls of convolution and pooling. The terms of calls.h hold.
//
// Images are channels-last: contiguous [batch, rows, columns, channels]. A sequence is an image of one row.
#pragma once
#include <reel/core/calls.h>

#include <algorithm>

namespace reel {

/// Positions `first + i * step` along an axis, for i below `count`, each met by tap `tap + i * tap_step` of a window.
struct Span {
  int32_t first, step;
  int32_t tap, tap_step;
  int32_t count;
};

/// How a window slides along one axis: tap t of output o lies on input `o * stride + t * dilation - padding`.
struct Window {
  /// Bounds every field and the padded length, so that coordinates and their sums fit in 32 bits.
  static constexpr int64_t kLimit = (int64_t{1} << 30) - 1;
  /// As a size: the outputs divide the input among them as evenly as they can, and overlap where it does not divide.
  static constexpr int32_t kAdaptive = 0;

  int32_t input = 1, output = 1;
  int32_t size = 1, stride = 1;
  int32_t padding = 0;  ///< Before the input. What follows it is as long as the outputs need.
  int32_t dilation = 1;
  int32_t common = 1;  ///< The greatest common divisor of the stride and the dilation.

  auto operator<=>(const Window&) const = default;

  /// The distance from the first tap to just past the last.
  REEL_PORTABLE int32_t reach() const { return (size - 1) * dilation + 1; }
  /// Whether each output is the input at its own place.
  REEL_PORTABLE bool is_pointwise() const { return size == 1 && stride == 1 && padding == 0 && input == output; }

  /// The inputs that output `at` reads, which leaves out the padding.
  REEL_PORTABLE Span inputs_of(int32_t at) const {
    if (size == kAdaptive) return share(at, output, input);
    const int32_t start = at * stride - padding;
    const int32_t first = taps_within(-start);
    const int32_t count = std::min(size, taps_within(input - start)) - first;
    return count > 0 ? Span{start + first * dilation, dilation, first, 1, count} : Span{0, dilation, 0, 1, 0};
  }

  /// The outputs that read input `at`.
  REEL_PORTABLE Span outputs_of(int32_t at) const {
    if (size == kAdaptive) return share(at, input, output);
    int32_t first = first_output_from(at);
    const int32_t end = end_of_outputs_to(at);
    if (dilation == 1) return {first, 1, at + padding - first * stride, -stride, std::max(end - first, 0)};
    while (first < end && (at + padding - first * stride) % dilation != 0) ++first;
    const int32_t step = dilation / common;
    return {first, step, (at + padding - first * stride) / dilation, -stride / common,
            std::max(end - first + step - 1, 0) / step};
  }

  /// The first output that reads as far as input `at`, and the first that starts past it.
  REEL_PORTABLE int32_t first_output_from(int32_t at) const {
    return std::min(std::max(at + padding - reach() + stride, 0) / stride, output);
  }
  REEL_PORTABLE int32_t end_of_outputs_to(int32_t at) const { return std::min((at + padding) / stride + 1, output); }

 private:
  REEL_PORTABLE int32_t taps_within(int32_t distance) const {
    return distance <= 0 ? 0 : dilation == 1 ? distance : (distance - 1) / dilation + 1;
  }

  // The parts, of `others` equal ones, that part `at` of `parts` touches.
  REEL_PORTABLE Span share(int64_t at, int64_t parts, int64_t others) const {
    const auto first = static_cast<int32_t>(at * others / parts);
    return {first, 1, 0, 1, static_cast<int32_t>(((at + 1) * others - 1) / parts) + 1 - first};
  }
};

/// The geometry that a convolution shares with its gradients.
struct Convolution {
  int64_t batch, groups;
  int64_t inputs, outputs;  ///< Channels in each group.
  Window rows, columns;

  auto operator<=>(const Convolution&) const = default;

  int64_t taps() const { return int64_t{rows.size} * columns.size; }
  int64_t input_pixels() const { return batch * rows.input * columns.input; }
  int64_t output_pixels() const { return batch * rows.output * columns.output; }
  /// The terms of one output.
  int64_t depth() const { return taps() * inputs; }
  int64_t weights() const { return groups * outputs * depth(); }
  bool is_pointwise() const { return rows.is_pointwise() && columns.is_pointwise(); }
  bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }

  /// Rows of all the images, numbered in one sequence.
  struct Band {
    int64_t begin, end;
  };
  /// The rows of the output that may read a band of the input, which is not empty.
  Band outputs_of(Band band) const {
    const int64_t last = band.end - 1;
    const auto within = [&](int64_t row) { return static_cast<int32_t>(row % rows.input); };
    return {band.begin / rows.input * rows.output + rows.first_output_from(within(band.begin)),
            last / rows.input * rows.output + rows.end_of_outputs_to(within(last))};
  }
};

/// The three arrays of a convolution. The sum of `output * convolution(input, weight)` is linear in each, and its
/// gradient with respect to one is made from the other two.
enum class Role : uint8_t { output, input, weight };

/// Makes one array from the other two. Sums are formed in `accumulation_dtype`.
struct ConvolutionCall {
  Role made;
  DType dtype;  ///< Floating.
  Convolution shape;
  void* output;
  void* input;
  void* weight;      ///< Contiguous [groups, outputs, inputs, taps].
  const void* bias;  ///< Added to the output when that is made. Contiguous, or null.
};

/// A copy of the weight with its taps outside its input channels, as an unfolded image has them. Each group is a
/// matrix.
struct WeightMatrices {
  Buffer buffer;
  int64_t group_stride, output_stride, input_stride, tap_stride;

  /// [groups, outputs, taps, inputs].
  static WeightMatrices by_output(Buffer buffer, const Convolution& shape) {
    return {buffer, shape.outputs * shape.depth(), shape.depth(), 1, shape.inputs};
  }
  /// [groups, taps, inputs, outputs].
  static WeightMatrices by_tap(Buffer buffer, const Convolution& shape) {
    return {buffer, shape.outputs * shape.depth(), 1, shape.outputs, shape.inputs * shape.outputs};
  }
  /// [taps, groups], for a depthwise convolution.
  static WeightMatrices depthwise(Buffer buffer, const Convolution& shape) { return {buffer, 1, 1, 1, shape.groups}; }

  /// The copy from here to the weight if `call` makes that, and else from the weight to here.
  CopyCall exchange(const ConvolutionCall& call) const {
    const Convolution& shape = call.shape;
    struct Steps {
      int64_t size, weight_stride, stride;
    };
    std::array<Steps, 4> axes{{{shape.taps(), 1, tap_stride},
                               {shape.inputs, shape.taps(), input_stride},
                               {shape.outputs, shape.depth(), output_stride},
                               {shape.groups, shape.outputs * shape.depth(), group_stride}}};
    const Buffer weight{call.weight, call.dtype};
    if (call.made == Role::weight) {
      CopyCall copy{weight, buffer, {}, false};
      for (const Steps& axis : axes) copy.loop.add_outer(axis.size, {axis.weight_stride, axis.stride});
      return copy;
    }
    std::sort(axes.begin(), axes.end(), [](const Steps& a, const Steps& b) { return a.stride < b.stride; });
    CopyCall copy{buffer, weight, {}, false};
    for (const Steps& axis : axes) copy.loop.add_outer(axis.size, {axis.stride, axis.weight_stride});
    return copy;
  }
};

/// `max` gives the last NaN of a window, or else its first largest input. `pick` gives the input that an earlier `max`
/// chose, and so has the same gradient.
enum class Pool : uint8_t { max, pick, average };

/// A contiguous [batch, channels, rows, columns] is pooled as `batch * channels` images of one channel.
struct Pooling {
  /// The most taps of a window of `max`: float32 counts this far.
  static constexpr int64_t kMostTaps = int64_t{1} << 24;

  Pool kind;
  int64_t batch = 1, channels = 1;
  Window rows = {}, columns = {};
  bool counts_padding = false;
  int64_t divisor = 0;  ///< Replaces an average's count, unless it is 0.

  /// The dtype of the tap that `max` chose for each output.
  REEL_PORTABLE DType winner_dtype() const { return int64_t{rows.size} * columns.size <= 256 ? uint8 : int32; }

  /// An average divides by the product of this for its row and for its column.
  REEL_PORTABLE int64_t row_divisor(int32_t at) const { return divisor != 0 ? divisor : counted(rows, at); }
  REEL_PORTABLE int64_t column_divisor(int32_t at) const { return divisor != 0 ? 1 : counted(columns, at); }

 private:
  REEL_PORTABLE int32_t counted(const Window& window, int32_t at) const {
    return counts_padding ? std::min(window.size, window.input + 2 * window.padding - at * window.stride)
                          : window.inputs_of(at).count;
  }
};

struct PoolCall {
  Pooling pooling;
  DType dtype;  ///< Floating.
  void* out;
  const void* in;
  /// One for each output, in an order that the back end chooses. `pick` reads them; `max` writes them unless null.
  void* winners;
};

/// The transpose of `pick` or `average`: `in` is shaped as their output, and `out` as their input.
struct PoolGradientCall {
  PoolCall pool;
};

}  // namespace reel
