// From a position in a Loop to each operand's offset, in 32 bits where they suffice and with no division instruction.
#pragma once
#include <reel/core/loop.h>
#include <reel/cuda/launch.h>

#include <bit>
#include <cstdlib>

namespace reel::cuda {

/// Whether offsets up to `extent` may be int32. REEL_CUDA_WIDE_OFFSETS=1 refuses all, so that small tests reach the
/// code for huge tensors. The margin lets a loop step past its end without overflow.
inline bool is_narrow(int64_t extent) {
  static const int64_t limit = secure_getenv("REEL_CUDA_WIDE_OFFSETS") != nullptr ? -1 : int64_t{3} << 29;
  return extent <= limit;
}

/// 32-bit offsets have room for few axes, which keeps the usual kernel's parameters small.
template <class Index>
inline constexpr int kOffsetsRank = sizeof(Index) == 4 ? 6 : kMaxRank;

/// A bound on the positions of `loop` and on the magnitude of its offsets.
template <int N>
int64_t reach(const Loop<N>& loop) {
  int64_t farthest = loop.count;
  for (int i = 0; i < N; ++i) {
    int64_t span = 0;
    for (int axis = 0; axis < loop.rank; ++axis) span += (loop.sizes[axis] - 1) * std::abs(loop.strides[axis][i]);
    farthest = std::max(farthest, span);
  }
  return farthest;
}

/// Whether `Offsets<int32_t, N>` can stand for `loop`.
template <int N>
bool is_narrow(const Loop<N>& loop) {
  return loop.rank <= kOffsetsRank<int32_t> && is_narrow(reach(loop));
}

/// Returns `visitor.template operator()<Index>()`, with int32_t if `narrow` and else int64_t.
template <class Visitor>
decltype(auto) visit_index(bool narrow, Visitor&& visitor) {
  return narrow ? visitor.template operator()<int32_t>() : visitor.template operator()<int64_t>();
}

/// Divides numbers that are not negative by a fixed positive one (Granlund and Montgomery, 1994).
template <class Index>
class Divider {
 public:
  struct Result {
    Index quotient, remainder;
  };

  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(static_cast<Index>(divisor)),
        shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(divisor - 1)))) {
    using Double = std::conditional_t<sizeof(Index) == 4, uint64_t, __uint128_t>;
    multiplier_ = static_cast<Unsigned>((((Double{1} << shift_) - divisor) << (8 * sizeof(Index))) / divisor + 1);
  }

  REEL_PORTABLE Index divisor() const { return divisor_; }

  REEL_DEVICE Result divide(Index dividend) const {
    const auto bits = static_cast<Unsigned>(dividend);
    Unsigned high = 0;
    if constexpr (sizeof(Index) == 4) {
      high = __umulhi(bits, multiplier_);
    } else {
      high = __umul64hi(bits, multiplier_);
    }
    const auto quotient = static_cast<Index>((high + bits) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;

  Index divisor_;
  int shift_;
  Unsigned multiplier_;
};

/// `Loop::offsets` as a kernel parameter. Declare it `const __grid_constant__`, or it may be copied to local memory.
template <class Index, int N>
class Offsets {
 public:
  /// Stands for the first N operands in the loops from axis `first` outwards. There may be no such loop.
  template <int kOperands>
  explicit Offsets(const Loop<kOperands>& loop, int first = 0) : divisions_(std::max(loop.rank - first - 1, 0)) {
    for (int axis = first; axis < loop.rank; ++axis) {
      const bool outermost = axis + 1 == loop.rank;
      if (!outermost) axes_[axis - first].size = Divider<Index>(loop.sizes[axis]);
      std::array<Index, N>& strides = outermost ? outermost_strides_ : axes_[axis - first].strides;
      for (int i = 0; i < N; ++i) strides[i] = static_cast<Index>(loop.strides[axis][i]);
    }
  }

  REEL_DEVICE std::array<Index, N> operator()(Index position) const {
    std::array<Index, N> result{};
#pragma unroll 1
    for (int axis = 0; axis < divisions_; ++axis) {
      const auto [rest, step] = axes_[axis].size.divide(position);
      for (int i = 0; i < N; ++i) result[i] += step * axes_[axis].strides[i];
      position = rest;
    }
    for (int i = 0; i < N; ++i) result[i] += position * outermost_strides_[i];
    return result;
  }

 private:
  struct Axis {
    Divider<Index> size;
    std::array<Index, N> strides;
  };

  int divisions_;
  std::array<Index, N> outermost_strides_{};
  std::array<Axis, kOffsetsRank<Index> - 1> axes_{};
};

}  // namespace reel::cuda
