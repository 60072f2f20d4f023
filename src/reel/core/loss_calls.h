// The kernel calls of losses. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>
#include <reel/core/loss_reduction.h>

namespace reel {

/// What the two passes of cross-entropy share. An ignored row has loss 0 and gradient 0, whatever its logits hold.
/// A kept row's loss is (1 - smoothing) * -log p[label] + smoothing * mean(-log p), the last term only if smoothing >
/// 0.
struct CrossEntropy {
  const void* logits;  ///< Contiguous [rows, labels.bounds.size].
  DType dtype;         ///< Floating.
  int64_t rows;
  Indices labels;
  int64_t ignored_label;
  double smoothing;
  LossReduction reduction;
  /// 2 * rows + 1 numbers of `accumulation_dtype` that the forward pass leaves for the backward pass: each row's
  /// maximum and the log of its sum of exp(logit - maximum); then the divisor, max(kept rows, 1) for a mean and else 1.
  void* statistics;
};

struct CrossEntropyCall {
  CrossEntropy problem;
  void* loss;  ///< [rows] without a reduction, else one element.
};

struct CrossEntropyGradientCall {
  CrossEntropy problem;
  void* out;             ///< Shaped as the logits.
  const void* gradient;  ///< Shaped as the loss, and contiguous.
};

}  // namespace reel
