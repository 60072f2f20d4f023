// Moves elements between tensors without recording anything. Ops are built from these.
#pragma once
#include <reel/ops/op.h>

namespace reel {

/// Whether a kernel's output is a new tensor or one that the user already has.
enum class Target : bool { fresh, existing };

/// Builds the loop over `out`, with its smallest stride innermost, and over `inputs` broadcast to it. A null input
/// has stride 0.
template <int N>
void loop_over(Loop<N>& loop, const TensorImpl& out, const std::array<const TensorImpl*, N - 1>& inputs) {
  const int rank = out.layout.rank();
  const auto add_axis = [&](int axis) {
    typename Loop<N>::Offsets steps{out.layout.strides[axis]};
    for (int i = 1; i < N; ++i)
      steps[i] = inputs[i - 1] != nullptr ? inputs[i - 1]->layout.broadcast_stride(axis, rank) : 0;
    loop.add_outer(out.layout.shape[axis], steps);
  };
  if (out.is_contiguous) {
    for (int axis = rank - 1; axis >= 0; --axis) add_axis(axis);
  } else {
    for (const int64_t axis : out.layout.axes_inside_out()) add_axis(static_cast<int>(axis));
  }
}

/// Broadcasts and converts `source` into `out`. They are on one device and do not overlap.
void copy_elements(const Tensor& out, const Tensor& source, Target target = Target::fresh);

void fill_elements(const Tensor& out, const Scalar& value, Target target = Target::fresh);

/// A contiguous copy.
Tensor copy_of(const Op& op, const Tensor& x, DType dtype);

/// `x` as a kernel wants it: contiguous and of `dtype`. It is copied only if it has to be.
class Packed {
 public:
  Packed(const Op& op, const Tensor& x, DType dtype) : tensor_(&x) {
    if (x.is_contiguous() && x.dtype() == dtype) return;
    copy_ = copy_of(op, x, dtype);
    tensor_ = &copy_;
  }
  Packed(const Op& op, const Tensor& x) : Packed(op, x, x.dtype()) {}
  Packed(const Packed&) = delete;
  Packed& operator=(const Packed&) = delete;

  void* data() const { return tensor_->address(); }
  Buffer buffer() const { return buffer_of(*tensor_); }

 private:
  const Tensor* tensor_;
  Tensor copy_;
};

/// Turns a claimed tensor into an op's untracked result.
inline Tensor reuse(Tensor& claimed) {
  claimed.impl().tracking = {};
  return std::move(claimed);
}

inline bool may_overlap(const Tensor& a, const Tensor& b) {
  if (in_shape_pass()) return false;
  // Layouts count from the start of a storage, so those of two storages cannot be compared.
  return a.impl().storage == b.impl().storage ? a.impl().layout.may_overlap(b.impl().layout) : a.shares_memory(b);
}

}  // namespace reel
