// The nonzero elements of a tensor, found once and then used in several ways.
#pragma once
#include <reel/ops/op.h>

namespace reel {

class Marks {
 public:
  /// Waits for the GPU.
  Marks(const Op& op, const Tensor& x);

  int64_t found() const { return found_; }
  /// Their coordinates, were the tensor reshaped to `shape`: [found, rank], or [rank, found] if `by_axis`.
  Tensor coordinates(const Shape& shape, bool by_axis) const;
  /// Their row-major positions, [found].
  Tensor positions() const;
  /// The elements of `x`, which has as many as the marked tensor, at those positions. Records nothing.
  Tensor compact(const Tensor& x) const;

 private:
  const Op& op_;
  int64_t count_;
  int64_t found_ = 0;
  Tensor marks_;
};

}  // namespace reel
