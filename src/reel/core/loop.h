// A nest of loops over several strided operands, with adjacent axes merged.
#pragma once
#include <reel/core/limits.h>
#include <reel/core/macros.h>

#include <array>
#include <cstdint>

namespace reel {

/// Axis 0 is the innermost. Strides count elements and may be zero or negative. There is always an axis, and none
/// has size 1 unless it is the only one. Entries past `rank` are uninitialized, which keeps small ops cheap.
template <int N>
struct Loop {
  using Offsets = std::array<int64_t, N>;

  int rank = 1;
  int64_t count = 1;  ///< The product of the sizes.
  std::array<int64_t, kMaxRank> sizes;
  std::array<Offsets, kMaxRank> strides;  ///< By axis, then by operand.

  Loop() {
    sizes[0] = 1;
    strides[0] = {};
  }

  /// Wraps the nest in one more loop, or lengthens the outermost if every operand just carries on.
  void add_outer(int64_t size, const Offsets& steps) {
    if (size == 1) return;
    const int last = rank - 1;
    bool carries_on = true;
    for (int i = 0; i < N; ++i) carries_on = carries_on && steps[i] == strides[last][i] * sizes[last];
    if (count != 1 && carries_on) {
      sizes[last] *= size;
    } else {
      const int axis = count == 1 ? 0 : rank++;
      sizes[axis] = size;
      strides[axis] = steps;
    }
    count *= size;
  }

  /// Each operand's offset at step `position` of the loops from axis `first` outwards.
  REEL_PORTABLE Offsets offsets(int64_t position, int first = 0) const {
    Offsets result{};
    for (int axis = first; axis < rank; ++axis) {
      const int64_t rest = axis + 1 < rank ? position / sizes[axis] : 0;
      const int64_t step = position - rest * sizes[axis];
      for (int i = 0; i < N; ++i) result[i] += step * strides[axis][i];
      position = rest;
    }
    return result;
  }
};

}  // namespace reel
