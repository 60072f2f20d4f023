#include <reel/core/loss_calls.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/loss.h>
#include <reel/ops/picks.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/softmax.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>

// The fused gradient kernels serve first derivatives. When the backward pass is itself recorded, each rule takes the
// composed form beside it, which can be differentiated again.

namespace reel {
namespace {

void* data_or_null(const Tensor& x) { return x.defined() ? x.address() : nullptr; }

void refuse_batchmean(const char* name, LossReduction reduction) {
  if (reduction == LossReduction::batchmean) fail<ValueError>(name, "batchmean is for kl_div; use mean, sum or none");
}

// Losses of pairs.

struct PairSettings {
  PairLoss loss;
  LossReduction reduction;
  double parameter = 1;
  double scale = 1;
};

void run_pairs(const Op& op, PairSettings settings, const Tensor& out, const Tensor& x, const Tensor& target,
               const Tensor& parameters, const Tensor& gradient) {
  const bool reduces = settings.reduction != LossReduction::none;
  using Kind = PairLossCall::Result;
  const Kind kind = gradient.defined() ? Kind::gradient : reduces ? Kind::total : Kind::values;
  const auto pack = [&](const Tensor& any) {
    return any.defined() && !any.is_contiguous() ? copy_of(op, any, any.dtype()) : any;
  };
  op.launch(PairLossCall{settings.loss, kind, x.dtype(), x.numel(), out.address(), Packed(op, x).data(),
                         Packed(op, target).data(), data_or_null(pack(parameters)), settings.parameter, settings.scale,
                         data_or_null(pack(gradient)), reduces ? 0 : 1});
}

Tensor input_slope(PairSettings settings, const Tensor& x, const Tensor& target, const Tensor& parameters) {
  switch (settings.loss) {
    case PairLoss::squared: return (x - target) * 2;
    case PairLoss::absolute: return sign(x - target);
    case PairLoss::huber: return clamp(x - target, -settings.parameter, settings.parameter);
    case PairLoss::logistic:
      return (1 - target) * sigmoid(x) - (parameters.defined() ? target * parameters : target) * sigmoid(-x);
    case PairLoss::log_divergence: return -exp(target);
    default: return -target;
  }
}

Tensor target_slope(PairSettings settings, const Tensor& x, const Tensor& target, const Tensor& parameters) {
  switch (settings.loss) {
    case PairLoss::logistic: return parameters.defined() ? log_sigmoid(-x) - parameters * log_sigmoid(x) : -x;
    case PairLoss::divergence: {
      const Tensor is_absent = target == 0;
      return where(is_absent, 0, log(where(is_absent, 1, target)) + 1 - x);
    }
    case PairLoss::log_divergence: {
      const Tensor probability = exp(target);
      return probability * where(probability == 0, 0, target - x + 1);
    }
    case PairLoss::surprise: return -x;
    default: return -input_slope(settings, x, target, parameters);
  }
}

void pair_rule(Backward& pass, const Tensor& x, const Tensor& target, const Tensor& parameters, PairSettings settings) {
  const auto fused = [&](const Tensor& moving, const Tensor& other) {
    const Op op(pass.node().name(), pass.grad());
    Tensor out = op.output(x.shape(), x.dtype());
    if (out.numel() > 0) run_pairs(op, settings, out, moving, other, parameters, pass.grad());
    return out;
  };
  const auto wide = [&](const Tensor& any) { return any.to(accumulation_dtype(x.dtype())); };
  const auto composed = [&](Tensor slope) { return std::move(slope) * (wide(pass.grad()) * settings.scale); };
  const bool is_symmetric =
      settings.loss == PairLoss::squared || settings.loss == PairLoss::absolute || settings.loss == PairLoss::huber;

  if (pass.wants(2)) pass.pass(2, composed(-log_sigmoid(wide(x)) * target));
  if (pass.wants(1)) {
    pass.pass(1, is_symmetric && !is_recording ? fused(target, x)
                                               : composed(target_slope(settings, wide(x), wide(target), parameters)));
  }
  if (pass.wants(0)) {
    pass.pass(0, is_recording ? composed(input_slope(settings, wide(x), wide(target), parameters)) : fused(x, target));
  }
}

// The input, the target, and the parameters or an empty handle, all of one shape and dtype.
Tensor loss_of_pairs(const char* name, const std::array<Tensor, 3>& inputs, PairSettings settings) {
  Op op(name, inputs, 2);
  const auto& [x, target, parameters] = inputs;
  if (settings.reduction == LossReduction::mean) settings.scale /= static_cast<double>(element_count(x));
  if (settings.reduction == LossReduction::batchmean && x.dim() > 0)
    settings.scale /= static_cast<double>(x.shape()[0]);
  op.record([](Backward& pass, const auto&... saved) { pair_rule(pass, saved...); }, x, target, parameters, settings);
  Tensor out = op.output(settings.reduction == LossReduction::none ? x.shape() : Shape{}, x.dtype());
  if (has_data(x)) {
    run_pairs(op, settings, out, x, target, parameters, {});
  } else {
    fill_elements(out, 0 * settings.scale);
  }
  return op.finish(std::move(out));
}

Tensor pair_loss(const char* name, const Tensor& input, const Tensor& target, PairSettings settings,
                 const Tensor& parameters = {}) {
  if (const autocast::Wide cast; cast) return pair_loss(name, cast(input), cast(target), settings, parameters);
  if (!input.defined() || !target.defined()) Tensor::throw_empty(name);
  const DType dtype = inexact(promote(input.dtype(), target.dtype()));
  if (is_complex(dtype)) fail<TypeError>(name, "not defined for {}", name_of(dtype));
  if (!sizes::match(input.shape(), target.shape())) {
    fail<ValueError>(name, "the input has shape {} and the target {}; squeeze, reshape or expand one to match",
                     to_string(input.shape()), to_string(target.shape()));
  }
  if (settings.loss != PairLoss::divergence && settings.loss != PairLoss::log_divergence) {
    refuse_batchmean(name, settings.reduction);
  }
  return loss_of_pairs(name,
                       {input.to(dtype), target.to(dtype),
                        parameters.defined() ? expand(parameters.to(dtype), input.shape()) : Tensor{}},
                       settings);
}

// Losses of classes.

struct LabelSettings {
  const char* name;
  bool are_normalized;
  int64_t ignored_label;
  LossReduction reduction;
  double smoothing;
  DType loss_dtype = float32;
};

// Of contiguous `logits` [rows, classes] and `labels` [rows].
CrossEntropy problem_of(const Tensor& logits, const Tensor& labels, const Tensor& weights, const Tensor& total_weight,
                        const Tensor& statistics, LabelSettings settings) {
  return {logits.address(),           logits.dtype(),
          settings.loss_dtype,        settings.are_normalized,
          logits.shape()[0],          {labels.address(), labels.dtype(), {settings.name, logits.shape()[1], 1, false}},
          settings.ignored_label,     data_or_null(weights),
          data_or_null(total_weight), settings.smoothing,
          settings.reduction,         statistics.address()};
}

Tensor smoothed(const Tensor& probabilities, double smoothing, int64_t classes) {
  return smoothing == 0 ? probabilities : probabilities * (1 - smoothing) + smoothing / static_cast<double>(classes);
}

Tensor label_gradient(const Tensor& gradient, const Tensor& logits, const Tensor& labels, const Tensor& weights,
                      const Tensor& total_weight, const Tensor& statistics, LabelSettings settings) {
  if (is_recording) {
    const int64_t classes = logits.size(1);
    const Tensor column = unsqueeze(labels, 1).to(int64);
    const Tensor is_kept = column != settings.ignored_label;
    Tensor wanted =
        smoothed((arange(classes, logits.device()) == column).to(statistics.dtype()), settings.smoothing, classes);
    if (weights.defined()) wanted = wanted * weights;
    const Tensor scale = reshape(gradient, {-1, 1}).to(statistics.dtype()) / statistics[-1];
    const Tensor excess =
        settings.are_normalized ? -wanted : softmax(where(is_kept, logits, 0), 1) * sum(wanted, 1, true) - wanted;
    return where(is_kept, excess * scale, 0);
  }
  const Op op(settings.name, gradient, logits);
  Tensor out = op.output(logits.shape(), logits.dtype());
  op.launch(CrossEntropyGradientCall{problem_of(logits, labels, weights, total_weight, statistics, settings),
                                     out.address(), Packed(op, gradient).data()});
  return out;
}

Tensor loss_of_rows(const Tensor& logits, const Tensor& labels, const Tensor& weights, LabelSettings settings) {
  Op op(settings.name, logits, labels);
  const int64_t rows = logits.shape()[0];
  Tensor loss = op.output(settings.reduction == LossReduction::none ? Shape{rows} : Shape{}, settings.loss_dtype);
  if (!has_data(labels)) {
    op.record_zero_gradient();
    fill_elements(loss, 0);
    return op.finish(std::move(loss));
  }
  if (logits.shape()[1] == 0) op.fail<ValueError>("the logits have no classes");
  const Tensor statistics = op.output({2 * rows + 1}, accumulation_dtype(logits.dtype()));
  const Tensor total_weight = weights.defined() && settings.smoothing > 0 ? sum(weights) : Tensor{};
  op.launch(CrossEntropyCall{problem_of(logits, labels, weights, total_weight, statistics, settings), loss.address()});
  op.record([](Backward& pass, const auto&... saved) { pass.pass(0, label_gradient(pass.grad(), saved...)); }, logits,
            labels, weights, total_weight, statistics, settings);
  return op.finish(std::move(loss));
}

int class_axis_of(const Tensor& logits) { return logits.dim() > 1 ? 1 : 0; }

// The weights as the kernels take them.
Tensor class_weights(const char* name, const Tensor& weight, const Tensor& logits) {
  if (!weight.defined()) return {};
  const Op op(name, weight, logits);
  op.refuse_dtype_unless(!is_complex(weight.dtype()), weight.dtype());
  const int64_t classes = logits.shape()[class_axis_of(logits)];
  if (!sizes::match(weight.shape(), Shape{classes})) {
    op.fail<ValueError>("the weight has shape {}, not one entry for each of the {} classes", to_string(weight.shape()),
                        sizes::text(classes));
  }
  if (op.wants(0)) op.fail<ValueError>("the weight is tracked, but has no gradient here; detach it");
  return weight.to(accumulation_dtype(inexact(logits.dtype()))).contiguous();
}

Tensor loss_of_labels(const Tensor& logits, const Tensor& target, const Tensor& weight, LabelSettings settings) {
  // The kernels work in float32 in any case, so autocast needs no wide copy of the logits.
  const autocast::Pause is_autocast;
  const Op op(settings.name, logits, target);
  op.refuse_dtype_unless(!is_complex(logits.dtype()), logits.dtype());
  check_index_dtype(op, target);
  refuse_batchmean(settings.name, settings.reduction);
  const int class_axis = class_axis_of(logits);
  bool fits = logits.dim() == target.dim() + 1;
  for (int axis = 0; fits && axis < target.dim(); ++axis) {
    fits = sizes::match(target.shape()[axis], logits.shape()[axis + int{axis >= class_axis}]);
  }
  if (!fits) {
    op.fail<ValueError>("labels of shape {} do not fit logits of shape {}, whose axis {} is the classes",
                        to_string(target.shape()), to_string(logits.shape()), class_axis);
  }

  const Tensor weights = class_weights(settings.name, weight, logits);
  const Tensor scores = logits.to(inexact(logits.dtype()));
  settings.loss_dtype = is_autocast ? accumulation_dtype(scores.dtype()) : scores.dtype();
  if (logits.dim() == 2) return loss_of_rows(scores.contiguous(), target.contiguous(), weights, settings);
  Shape classes_last;
  for (int axis = 0; axis < target.dim(); ++axis) classes_last.push_back(axis + int{axis >= class_axis});
  classes_last.push_back(class_axis);
  const Tensor rows = reshape(permute(scores, classes_last), {element_count(target), logits.shape()[class_axis]});
  const Tensor loss = loss_of_rows(rows.contiguous(), flatten(target).contiguous(), weights, settings);
  return settings.reduction == LossReduction::none ? reshape(loss, target.shape()) : loss;
}

Tensor loss_of_probabilities(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr const char* kName = "cross_entropy";
  if (const autocast::Wide cast; cast) return loss_of_probabilities(cast(logits), cast(target), options);
  if (options.ignore_index >= 0) fail<ValueError>(kName, "ignore_index needs labels, but the target is floating");
  const int class_axis = class_axis_of(logits);
  const int64_t classes = logits.shape()[class_axis];
  const DType dtype = promote(inexact(logits.dtype()), target.dtype());
  const DType wide = accumulation_dtype(dtype);
  Tensor wanted = smoothed(target.to(wide), options.label_smoothing, classes);
  if (const Tensor weights = class_weights(kName, options.weight, logits); weights.defined()) {
    Shape column{classes};
    for (int axis = class_axis + 1; axis < logits.dim(); ++axis) column.push_back(1);
    wanted = wanted * reshape(weights, column);
  }
  PairSettings settings{PairLoss::surprise, options.reduction};
  if (options.reduction == LossReduction::mean) {
    settings.reduction = LossReduction::sum;
    if (has_data(logits)) settings.scale = static_cast<double>(classes) / static_cast<double>(logits.numel());
  }
  const Tensor loss = pair_loss(kName, log_softmax(logits.to(wide), class_axis), wanted, settings);
  return (options.reduction == LossReduction::none ? sum(loss, class_axis) : loss).to(dtype);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  REEL_DEFER(cross_entropy, logits, target, options);
  constexpr const char* kName = "cross_entropy";
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail<ValueError>(kName, "label_smoothing is {}, not between 0 and 1", options.label_smoothing);
  }
  if (!logits.defined() || !target.defined()) Tensor::throw_empty(kName);
  if (!is_floating(target.dtype()) || is_complex(logits.dtype())) {
    return loss_of_labels(logits, target, options.weight,
                          {kName, false, options.ignore_index, options.reduction, options.label_smoothing});
  }
  if (logits.dim() == 0 || !sizes::match(logits.shape(), target.shape())) {
    fail<TypeError>(kName,
                    "a {} target holds probabilities, so its shape {} must be the logits' {}; cast labels to int64",
                    name_of(target.dtype()), to_string(target.shape()), to_string(logits.shape()));
  }
  return loss_of_probabilities(logits, target, options);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  REEL_DEFER(nll_loss, input, target, options);
  return loss_of_labels(input, target, options.weight, {"nll_loss", true, options.ignore_index, options.reduction, 0});
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  REEL_DEFER(binary_cross_entropy_with_logits, input, target, options);
  constexpr const char* kName = "binary_cross_entropy_with_logits";
  if (!input.defined()) Tensor::throw_empty(kName);
  for (const auto& [role, factor] : {std::pair{"weight", &options.weight}, {"pos_weight", &options.pos_weight}}) {
    if (!factor->defined()) continue;
    if (is_complex(factor->dtype())) fail<TypeError>(kName, "the {} is {}, not real", role, name_of(factor->dtype()));
    if (!sizes::fits(factor->shape(), input.shape())) {
      fail<ValueError>(kName, "the {} has shape {}, which does not broadcast to the input's {}", role,
                       to_string(factor->shape()), to_string(input.shape()));
    }
  }
  if (!options.weight.defined()) {
    return pair_loss(kName, input, target, {PairLoss::logistic, options.reduction}, options.pos_weight);
  }
  refuse_batchmean(kName, options.reduction);
  Tensor losses = pair_loss(kName, input, target, {PairLoss::logistic, LossReduction::none}, options.pos_weight);
  const Tensor weight = options.weight.to(losses.dtype());
  Tensor weighted = std::move(losses) * weight;
  if (options.reduction == LossReduction::none) return weighted;
  return options.reduction == LossReduction::mean ? mean(weighted) : sum(weighted);
}

Tensor mse_loss(const Tensor& input, const Tensor& target, LossReduction reduction) {
  REEL_DEFER(mse_loss, input, target, reduction);
  return pair_loss("mse_loss", input, target, {PairLoss::squared, reduction});
}

Tensor l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction) {
  REEL_DEFER(l1_loss, input, target, reduction);
  return pair_loss("l1_loss", input, target, {PairLoss::absolute, reduction});
}

Tensor huber_loss(const Tensor& input, const Tensor& target, LossReduction reduction, double delta) {
  REEL_DEFER(huber_loss, input, target, reduction, delta);
  if (!(delta > 0)) fail<ValueError>("huber_loss", "delta is {}, not positive", delta);
  return pair_loss("huber_loss", input, target, {PairLoss::huber, reduction, delta});
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction, double beta) {
  REEL_DEFER(smooth_l1_loss, input, target, reduction, beta);
  if (!(beta >= 0)) fail<ValueError>("smooth_l1_loss", "beta is {}, not 0 or more", beta);
  // A bend narrower than float32 can hold is a corner.
  const bool is_sharp = beta < std::numeric_limits<float>::min();
  return pair_loss("smooth_l1_loss", input, target,
                   is_sharp ? PairSettings{PairLoss::absolute, reduction}
                            : PairSettings{PairLoss::huber, reduction, beta, 1 / beta});
}

Tensor kl_div(const Tensor& input, const Tensor& target, LossReduction reduction, bool log_target) {
  REEL_DEFER(kl_div, input, target, reduction, log_target);
  return pair_loss("kl_div", input, target, {log_target ? PairLoss::log_divergence : PairLoss::divergence, reduction});
}

}  // namespace reel
