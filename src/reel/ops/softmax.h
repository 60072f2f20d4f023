// The softmax family, and the loss built on it. Bools and integers are taken as float32.
#pragma once
#include <reel/core/loss_reduction.h>
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

Tensor softmax(const Tensor& x, Axis axis);
Tensor log_softmax(const Tensor& x, Axis axis);
/// log(sum(exp(x))), without overflow. Elements of -inf get no gradient, even when all are -inf.
Tensor logsumexp(const Tensor& x, Axis axis, bool keepdims = false);

struct CrossEntropyOptions {
  int64_t ignore_index = -100;  ///< Rows with this label have no loss and no gradient, and do not count in a mean.
  LossReduction reduction = LossReduction::mean;
  double label_smoothing = 0;
};

/// The loss of `logits` [classes], [batch, classes] or [batch, classes, ...] against int32 or int64 labels, shaped as
/// the logits without the class axis. A label outside [0, classes) is an `IndexError`. The mean of no rows is 0.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, CrossEntropyOptions options = {});

}  // namespace reel
