// A leaf's gradient in the form that it is kept in, for whatever can use rows without making them dense.
#pragma once
#include <reel/autograd/gradient.h>

namespace reel {

/// See `EngineOps::add_rows`.
Tensor add_rows(Tensor&& total, std::span<const Rows> rows, const Spec& spec);

/// The gradient of `leaf`: dense, or rows, or empty if it has none. Its tensors are the leaf's own.
Gradient stored_gradient(const Tensor& leaf);

/// The same, but with rows merged into one list in which a row's last entry holds its whole gradient and any earlier
/// ones hold zeros. Scaling or clamping the values therefore does the same to the gradient.
Gradient merged_gradient(const Tensor& leaf);

}  // namespace reel
