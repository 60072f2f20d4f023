#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/precision.h>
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
      SoftmaxCall{kind, out.address(), Packed(op, x, out.dtype()).data(), out.dtype(), lanes_of(op, x.shape(), axis)});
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
    op.launch(SoftmaxGradientCall{kind, out.address(), Packed(op, gradient).data(), y.address(), y.dtype(),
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
  if (has_data(x)) run_softmax(op, kind, out, x, along);
  return op.finish(std::move(out));
}

}  // namespace

Tensor softmax(const Tensor& x, Axis axis) {
  REEL_DEFER(softmax, x, axis);
  if (const autocast::Wide cast; cast) return softmax(cast(x), axis);
  return normalized("softmax", SoftmaxKind::softmax, x, axis);
}

Tensor log_softmax(const Tensor& x, Axis axis) {
  REEL_DEFER(log_softmax, x, axis);
  if (const autocast::Wide cast; cast) return log_softmax(cast(x), axis);
  return normalized("log_softmax", SoftmaxKind::log_softmax, x, axis);
}

Tensor logsumexp(const Tensor& x, Axis axis, bool keepdims) {
  REEL_DEFER(logsumexp, x, axis, keepdims);
  if (const autocast::Wide cast; cast) return logsumexp(cast(x), axis, keepdims);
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
  if (has_data(x)) {
    run_softmax(op, SoftmaxKind::logsumexp, out, x, along);
  } else {
    fill_elements(out, -std::numeric_limits<double>::infinity());
  }
  return op.finish(std::move(out));
}

}  // namespace reel
