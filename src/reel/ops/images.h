// What convolution and pooling share: the shape rule of a sliding window, and the two orders of an image in memory.
#pragma once
#include <reel/core/window_calls.h>
#include <reel/ops/op.h>
#include <reel/ops/per_axis.h>

namespace reel {

/// Checks that `x` is floating, and has `axes` spatial axes after its channels and an optional batch.
void check_images(const Op& op, const Tensor& x, int axes);

/// Checks that `value`, which an error calls `name`, is from `least` to `Window::kLimit`. It must be a number.
int32_t checked_size(const Op& op, const char* name, int64_t value, int64_t least);

/// The same for a length that may be a symbol, which gives `least`: no kernel will see that.
int32_t checked_length(const Op& op, const char* name, int64_t length, int64_t least);

/// The checked setting for spatial axis `axis` of `axes`. If it was left out, that is `least`.
int32_t setting_for(const Op& op, const char* name, const PerAxis& setting, int axis, int axes, int64_t least);

/// A window on an axis, and the number of its places there, which unlike the window's own sizes may be a symbol.
struct Slide {
  Window window{};
  int64_t places = 1;
};

/// Completes a window whose size, stride, padding and dilation are set, for an axis of `length`. `padding_after`
/// follows the input.
Slide slide(const Op& op, Window window, int64_t length, int64_t padding_after, bool ceil_mode = false);

/// `shape` with the places as its last `axes` sizes.
Shape pooled_shape(Shape shape, int axes, const Slide& rows, const Slide& columns);

/// How a batch of images, whose axis 1 is the channels, lies in memory.
enum class Order : bool { row_major, channels_last };

/// The permutation that moves the channels of such a batch to the end, and its inverse.
inline Shape channels_to_end(int64_t rank) { return rank == 3 ? Shape{0, 2, 1} : Shape{0, 2, 3, 1}; }
inline Shape channels_from_end(int64_t rank) { return rank == 3 ? Shape{0, 2, 1} : Shape{0, 3, 1, 2}; }

bool lies_in(Order order, const Tensor& x);
Tensor output_in(Order order, const Op& op, const Shape& shape, DType dtype);
/// `x`, or a differentiable copy of it.
Tensor put_in(Order order, const char* name, const Tensor& x);

}  // namespace reel
