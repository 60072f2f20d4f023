// Losses, each in a form that neither overflows nor cancels. Bools and integers are taken as float32.
#pragma once
#include <reel/core/loss_reduction.h>
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

struct CrossEntropyOptions {
  Tensor weight{};              ///< [classes], untracked. A mean over labels divides by the sum of their weights.
  int64_t ignore_index = -100;  ///< Rows with this label have no loss and no gradient, and do not count in a mean.
  LossReduction reduction = LossReduction::mean;
  double label_smoothing = 0;
};

/// The loss of `logits` [classes], [batch, classes] or [batch, classes, ...] against int32 or int64 labels, shaped as
/// the logits without the class axis, or against floating probabilities, shaped as the logits. A label outside
/// [0, classes) is an `IndexError`. The mean of no rows is 0.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct NllLossOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::mean;
};

/// `cross_entropy` against labels, for an `input` that has been through `log_softmax`.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

// The rest compare element with element. Input and target must have the same shape: they do not broadcast.

struct BinaryCrossEntropyOptions {
  Tensor weight{};  ///< Multiplies each element's loss. It broadcasts to the input.
  LossReduction reduction = LossReduction::mean;
  Tensor pos_weight{};  ///< Multiplies the loss of the positive class. It broadcasts to the input.
};

/// The cross-entropy of sigmoid(input) against the probabilities in `target`. The logits may be infinite.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

Tensor mse_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::mean);
Tensor l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::mean);
/// Half the squared distance up to `delta`, and from there on the tangent.
Tensor huber_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::mean,
                  double delta = 1);
/// `huber_loss` over `beta`, and `l1_loss` if that is 0.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::mean,
                      double beta = 1);

/// target * (log(target) - input), for log-probabilities in `input`, and in `target` too if `log_target`. A target of
/// probability 0 has no loss and no gradient. It takes `batchmean` to get the divergence of each sample on average.
Tensor kl_div(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::mean,
              bool log_target = false);

}  // namespace reel
