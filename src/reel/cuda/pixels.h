// Kernels in which a thread makes one pack of a pixel's channels, from the pixels that a window links it with.
#pragma once
#include <reel/core/window_calls.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

namespace reel::cuda {

/// The blocks that a multiprocessor should hold. Left to itself, the compiler spills registers to fit more.
inline constexpr int kPixelBlocks = 3;

/// Calls `visitor.template operator()<T, N>()` with the widest pack that divides `channels` and suits every array.
template <class Visitor>
void visit_packs(DType dtype, int64_t channels, std::initializer_list<const void*> arrays, Visitor&& visitor) {
  const bool aligned = std::all_of(arrays.begin(), arrays.end(), [](const void* data) { return is_aligned(data); });
  visit_floating(dtype, [&]<class T>() {
    if (aligned && channels % kPackSize<T> == 0) return visitor.template operator()<T, kPackSize<T>>();
    visitor.template operator()<T, 1>();
  });
}

template <class To, class From, int N>
REEL_DEVICE Pack<To, N> convert_pack(const Pack<From, N>& pack) {
  Pack<To, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = convert<To>(pack[i]);
  return result;
}

struct Pixel {
  int64_t number;  ///< In the whole batch.
  int32_t row, column;
};

/// Forward, the targets are a window's outputs and the sources its inputs. Backward, it is the other way round.
class Sweep {
 public:
  struct Target {
    int64_t image;
    Pixel pixel;
    int64_t pack;
  };

  Sweep(const Window& rows, const Window& columns, int64_t packs_per_pixel, bool backward)
      : rows_(rows),
        columns_(columns),
        backward_(backward),
        packs_(packs_per_pixel),
        across_(backward ? columns.input : columns.output),
        down_(backward ? rows.input : rows.output) {}

  int64_t packs_per_image() const { return packs_.divisor() * across_.divisor() * down_.divisor(); }
  REEL_DEVICE bool is_backward() const { return backward_; }

  /// The place of pack `index` of the targets.
  REEL_DEVICE Target target(int64_t index) const {
    const auto [number, pack] = packs_.divide(index);
    const auto [line, column] = across_.divide(number);
    const auto [image, row] = down_.divide(line);
    return {image, {number, static_cast<int32_t>(row), static_cast<int32_t>(column)}, pack};
  }

  /// Calls `visit(source, tap)` in row-major order.
  template <class Visit>
  REEL_DEVICE void for_each_source(const Target& target, const Visit& visit) const {
    const Span down = backward_ ? rows_.outputs_of(target.pixel.row) : rows_.inputs_of(target.pixel.row);
    const Span across = backward_ ? columns_.outputs_of(target.pixel.column) : columns_.inputs_of(target.pixel.column);
    const int64_t first_line = target.image * (backward_ ? rows_.output : rows_.input);
    for (int32_t i = 0; i < down.count; ++i) {
      const int32_t row = down.first + i * down.step;
      const int64_t start = (first_line + row) * (backward_ ? columns_.output : columns_.input);
      const int64_t first_tap = int64_t{down.tap + i * down.tap_step} * columns_.size + across.tap;
      for (int32_t j = 0; j < across.count; ++j) {
        const int32_t column = across.first + j * across.step;
        visit(Pixel{start + column, row, column}, first_tap + j * across.tap_step);
      }
    }
  }

  /// The pixel of the input under one tap of a forward target, or -1 for padding.
  REEL_DEVICE int64_t source_under(const Target& target, int32_t row_tap, int32_t column_tap) const {
    const int32_t row = target.pixel.row * rows_.stride - rows_.padding + row_tap * rows_.dilation;
    const int32_t column = target.pixel.column * columns_.stride - columns_.padding + column_tap * columns_.dilation;
    const bool is_inside = row >= 0 && row < rows_.input && column >= 0 && column < columns_.input;
    return is_inside ? (target.image * rows_.input + row) * columns_.input + column : -1;
  }

 private:
  Window rows_, columns_;
  bool backward_;
  Divider<int64_t> packs_, across_, down_;
};

}  // namespace reel::cuda
