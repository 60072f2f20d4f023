// What code that works on the tape itself needs of tensors.
#pragma once
#include <reel/ops/op.h>

namespace reel {

/// The node of `x`, brought up to date; null if it is not tracked.
inline Node* current_node(const char* op, const Tensor& x) {
  if (!x.defined()) Tensor::throw_empty(op);
  if (is_stale(x.impl())) refresh_view(x.impl());
  return node_of(x.impl());
}

/// A contiguous tensor with the same values that shares its memory with nothing.
inline Tensor own(Tensor&& gradient) {
  if (!gradient.is_contiguous() || !claim(gradient)) return gradient.clone();
  if (!is_recording) gradient.impl().tracking = {};
  return std::move(gradient);
}

}  // namespace reel
