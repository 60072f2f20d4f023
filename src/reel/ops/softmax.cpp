#include <reel/core/loss_calls.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/picks.h>
#include <reel/ops/reduction.h>
#include <reel/ops/softmax.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>

// The fused gradient kernels serve first derivatives. When the backward pass is itself recorded, each rule takes the
// composed form beside it, which can be differentiated again.

namespace reel {
namespace {

void run_softmax(const Op& op, SoftmaxKind kind, const Tensor& out, const Tensor& x, int axis) {
  op.launch(
      SoftmaxCall{kind, out.data_ptr(), Packed(op, x, out.dtype()).data(), out.dtype(), lanes_of(op, x.shape(), axis)});
}

Tensor softmax_gradient(SoftmaxKind kind, Tensor&& gradient, const Tensor& y, int axis) {
  if (is_recording) {
    return kind == SoftmaxKind::softmax ? y * (gradient - sum(gradient * y, axis, true))
                                        : gradient - exp(y) * sum(gradient, axis, true);
  }
  const Op op("softmax_gradient", gradient, y);
  const bool is_spare = gradient.is_contiguous() && claim(gradient);
  Tensor out = is_spare ? gradient : op.output(y.shape(), y.dtype());
  if (y.numel() > 0) {
    op.launch(SoftmaxGradientCall{kind, out.data_ptr(), Packed(op, gradient).data(), y.data_ptr(), y.dtype(),
                                  lanes_of(op, y.shape(), axis)});
  }
  return out;
}

Tensor normalized(const char* name, SoftmaxKind kind, const Tensor& x, Axis axis) {
  Op op(name, x);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  const int along = op.lane_axis(axis, x);
  op.record([](Backward& pass, const Tensor& y, SoftmaxKind form,
               int lane) { pass.pass(0, softmax_gradient(form, pass.last_grad(), y, lane)); },
            Result{}, kind, along);
  Tensor out = op.output(x.shape(), inexact(x.dtype()));
  if (x.numel() > 0) run_softmax(op, kind, out, x, along);
  return op.finish(std::move(out));
}

// Of contiguous `logits` [rows, classes] and `labels` [rows].
CrossEntropy problem_of(const Tensor& logits, const Tensor& labels, const Tensor& statistics,
                        CrossEntropyOptions options) {
  return {logits.data_ptr(),    logits.dtype(),
          logits.shape()[0],    {labels.data_ptr(), labels.dtype(), {"cross_entropy", logits.shape()[1], 1, false}},
          options.ignore_index, options.label_smoothing,
          options.reduction,    statistics.data_ptr()};
}

Tensor cross_entropy_gradient(const Tensor& gradient, const Tensor& logits, const Tensor& labels,
                              const Tensor& statistics, CrossEntropyOptions options) {
  if (is_recording) {
    const int64_t classes = logits.size(1);
    const Tensor column = unsqueeze(labels, 1).to(int64);
    const Tensor is_kept = column != options.ignore_index;
    const Tensor hits = (arange(classes, logits.device()) == column).to(statistics.dtype());
    const Tensor wanted = hits * (1 - options.label_smoothing) + options.label_smoothing / static_cast<double>(classes);
    const Tensor scale = reshape(gradient, {-1, 1}).to(statistics.dtype()) / statistics[-1];
    return where(is_kept, (softmax(where(is_kept, logits, 0), 1) - wanted) * scale, 0);
  }
  const Op op("cross_entropy", gradient, logits);
  Tensor out = op.output(logits.shape(), logits.dtype());
  op.launch(CrossEntropyGradientCall{problem_of(logits, labels, statistics, options), out.data_ptr(),
                                     Packed(op, gradient).data()});
  return out;
}

Tensor cross_entropy_of_rows(const Tensor& logits, const Tensor& labels, CrossEntropyOptions options) {
  Op op("cross_entropy", logits, labels);
  const int64_t rows = logits.shape()[0];
  Tensor loss = op.output(options.reduction == LossReduction::none ? Shape{rows} : Shape{}, logits.dtype());
  if (rows == 0) {
    op.record_zero_gradient();
    fill_elements(loss, 0);
    return op.finish(std::move(loss));
  }
  if (logits.shape()[1] == 0) op.fail<ValueError>("the logits have no classes");
  const Tensor statistics = op.output({2 * rows + 1}, accumulation_dtype(logits.dtype()));
  op.launch(CrossEntropyCall{problem_of(logits, labels, statistics, options), loss.data_ptr()});
  op.record([](Backward& pass, const auto&... saved) { pass.pass(0, cross_entropy_gradient(pass.grad(), saved...)); },
            logits, labels, statistics, options);
  return op.finish(std::move(loss));
}

}  // namespace

Tensor softmax(const Tensor& x, Axis axis) { return normalized("softmax", SoftmaxKind::softmax, x, axis); }

Tensor log_softmax(const Tensor& x, Axis axis) { return normalized("log_softmax", SoftmaxKind::log_softmax, x, axis); }

Tensor logsumexp(const Tensor& x, Axis axis, bool keepdims) {
  Op op("logsumexp", x);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  const int along = op.lane_axis(axis, x);
  const Shape kept = x.dim() == 0 ? Shape{} : x.shape().with(along, 1);
  op.record(
      [](Backward& pass, const Tensor& terms, const Tensor& result, const Shape& shape, int lane) {
        // The rounded result leaves the shares off by a common factor, which their sum reveals.
        const Tensor shares = exp_share(terms.to(accumulation_dtype(terms.dtype())), reshape(result, shape));
        const Tensor whole = sum(shares, lane, true);
        pass.pass(0, shares * (reshape(pass.grad(), shape) / where(whole == 0, 1, whole)));
      },
      x, Result{}, kept, along);
  Tensor out = op.output(keepdims || x.dim() == 0 ? kept : kept.without(along), inexact(x.dtype()));
  if (x.numel() > 0) {
    run_softmax(op, SoftmaxKind::logsumexp, out, x, along);
  } else {
    fill_elements(out, -std::numeric_limits<double>::infinity());
  }
  return op.finish(std::move(out));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, CrossEntropyOptions options) {
  const Op op("cross_entropy", logits, target);
  op.refuse_dtype_unless(!is_complex(logits.dtype()), logits.dtype());
  check_index_dtype(op, target);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    op.fail<ValueError>("label_smoothing is {}, not between 0 and 1", options.label_smoothing);
  }
  const int class_axis = logits.dim() > 1 ? 1 : 0;
  bool fits = logits.dim() == target.dim() + 1;
  for (int axis = 0; fits && axis < target.dim(); ++axis) {
    fits = sizes::match(target.shape()[axis], logits.shape()[axis + int{axis >= class_axis}]);
  }
  if (!fits) {
    op.fail<ValueError>("labels of shape {} do not fit logits of shape {}, whose axis {} is the classes",
                        to_string(target.shape()), to_string(logits.shape()), class_axis);
  }

  const Tensor scores = logits.to(inexact(logits.dtype()));
  if (logits.dim() == 2) return cross_entropy_of_rows(scores.contiguous(), target.contiguous(), options);
  Shape classes_last;
  for (int axis = 0; axis < target.dim(); ++axis) classes_last.push_back(axis + int{axis >= class_axis});
  classes_last.push_back(class_axis);
  const Tensor rows = reshape(permute(scores, classes_last), {target.numel(), logits.shape()[class_axis]});
  const Tensor loss = cross_entropy_of_rows(rows.contiguous(), flatten(target).contiguous(), options);
  return options.reduction == LossReduction::none ? reshape(loss, target.shape()) : loss;
}

}  // namespace reel
