// The settings of a sliding window, which convolution and pooling share.
#pragma once
#include <reel/core/macros.h>

#include <array>
#include <concepts>
#include <cstdint>

namespace REEL_PUBLIC reel {

/// One number for every spatial axis, as in `2`, or one for each, as in `{2, 3}`. `{}` asks for the default.
class PerAxis {
 public:
  PerAxis() = default;
  template <std::integral Integer>
  PerAxis(Integer all) : values_{static_cast<int64_t>(all), static_cast<int64_t>(all)}, count_(1) {}
  PerAxis(int64_t rows, int64_t columns) : values_{rows, columns}, count_(2) {}

  /// How many numbers were given.
  int count() const { return count_; }
  /// The number for spatial axis 0 or 1.
  int64_t operator[](int axis) const { return values_[axis == 0 ? 0 : 1]; }

 private:
  std::array<int64_t, 2> values_{};
  int count_ = 0;
};

/// The first member of a struct of options, which must then be named, as in `{.stride = {2, 2}}`. LibTorch's stride
/// `{2, 2}` would otherwise pass for a stride and a padding.
struct NameEachOption {};

}  // namespace reel
