// The kernel calls of losses. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>
#include <reel/core/loss_reduction.h>

namespace reel {

/// What the two passes of cross-entropy share. An ignored row has loss 0 and gradient 0, whatever its logits hold.
/// With the surprise s[c] = -log p[c] * weight[c], a kept row's loss is (1 - smoothing) * s[label] + smoothing *
/// mean(s), the last term only if smoothing > 0. A class of weight 0 has no surprise, even if it is impossible.
struct CrossEntropy {
  const void* logits;   ///< Contiguous [rows, labels.bounds.size].
  DType dtype;          ///< Floating.
  DType loss_dtype;     ///< The same, or its `accumulation_dtype`.
  bool are_normalized;  ///< The logits are log p as they stand, for `nll_loss`. There is then no smoothing.
  int64_t rows;
  Indices labels;
  int64_t ignored_label;
  const void* weights;       ///< One for each class, of `accumulation_dtype`, or null for ones.
  const void* total_weight;  ///< Their sum, if there are both weights and smoothing.
  double smoothing;
  LossReduction reduction;
  /// 2 * rows + 1 numbers of `accumulation_dtype` that the forward pass leaves for the backward pass: each row's
  /// maximum and the log of its sum of exp(logit - maximum); then the divisor. For a mean that is the sum of the kept
  /// labels' weights, unless it is 0. Otherwise it is 1.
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

enum class PairLoss : uint8_t {
#define REEL_PAIR_LOSS(name, ...) name,
#include <reel/core/pair_losses.def>
#undef REEL_PAIR_LOSS
};

/// Returns `visitor.template operator()<kLoss>()`.
template <class Visitor>
REEL_PORTABLE void visit_pair_loss(PairLoss loss, const Visitor& visitor) {
  switch (loss) {
#define REEL_PAIR_LOSS(name, ...) \
  case PairLoss::name: return visitor.template operator()<PairLoss::name>();
#include <reel/core/pair_losses.def>
#undef REEL_PAIR_LOSS
  }
}

/// One pass of a loss from pair_losses.def over contiguous arrays of one floating dtype. The result is multiplied by
/// `scale` before it is rounded.
struct PairLossCall {
  enum class Result : uint8_t {
    values,    ///< Each pair's loss.
    total,     ///< Their sum, in an order that depends on the call alone.
    gradient,  ///< Each pair's slope, times its gradient.
  };

  PairLoss loss;
  Result result;
  DType dtype;
  int64_t count;
  void* out;
  const void* input;
  const void* target;
  const void* parameters;  ///< One for each pair, or null if all have `parameter`.
  double parameter;
  double scale;
  const void* gradient;
  int64_t gradient_step;  ///< 1, or 0 if the pairs share one gradient.
};

}  // namespace reel
