#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/join.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// Which axes a reduction removes, and whether they stay as axes of size 1.
struct Over {
  unsigned mask = ~0U;
  bool keepdims = false;

  Over() = default;
  Over(const char* name, const Tensor& x, const Axes& axes, bool keep) : mask(0), keepdims(keep) {
    const Op op(name, x);
    for (const int64_t axis : axes.list()) {
      const unsigned bit = 1U << op.lane_axis(axis, x);
      if ((mask & bit) != 0) op.fail<ValueError>("axis {} is named twice in {}", axis, to_string(axes.list()));
      mask |= bit;
    }
  }

  bool has(int64_t axis) const { return (mask >> axis & 1U) != 0; }
  Over kept() const {
    Over result = *this;
    result.keepdims = true;
    return result;
  }
  Shape result_shape(const Shape& shape) const {
    Shape result;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!has(axis) || keepdims) result.push_back(has(axis) ? 1 : shape[axis]);
    }
    return result;
  }
  // The number of elements behind each of the result's.
  int64_t count(const Shape& shape) const {
    int64_t result = 1;
    for (int axis = 0; axis < shape.rank(); ++axis)
      result = has(axis) ? sizes::multiply("reduce", result, shape[axis]) : result;
    return result;
  }
  // A result or its gradient, made to broadcast against the input.
  Tensor restore(const Tensor& reduced, const Shape& shape) const {
    return keepdims || reduced.dim() == 0 ? reduced : reshape(reduced, kept().result_shape(shape));
  }
};

// Runs the kernel, unless there is nothing to reduce: then the result is `identity`.
Tensor reduce(Op& op, Reduction reduction, const Tensor& x, Over over, DType dtype, std::optional<double> identity,
              int64_t divisor = 1) {
  if (!has_data(x) && !identity && over.count(x.shape()) == 0) {
    op.fail<ValueError>("an empty axis of shape {} has no extreme", to_string(x.shape()));
  }
  Tensor out = op.output(over.result_shape(x.shape()), dtype);
  if (!has_data(x)) {
    fill_elements(out, identity.value_or(0));
    return op.finish(std::move(out));
  }

  const Layout& in = x.impl().layout;
  const Layout placed = Layout::row_major(over.kept().result_shape(in.shape));
  const bool in_order = reduction == Reduction::argmax || reduction == Reduction::argmin;
  ReduceCall call;
  call.reduction = reduction;
  call.out = buffer_of(out);
  call.in = buffer_of(x);
  call.divisor = divisor;
  const Shape inside_out = in.axes_inside_out();
  for (int step = 0; step < in.rank(); ++step) {
    if (const int64_t axis = inside_out[step]; !over.has(axis)) {
      call.kept.add_outer(in.shape[axis], {placed.strides[axis], in.strides[axis]});
    }
    if (const int64_t axis = in_order ? in.rank() - 1 - step : inside_out[step]; over.has(axis)) {
      call.reduced.add_outer(in.shape[axis], {in.strides[axis]});
    }
  }
  op.launch(call);
  return op.finish(std::move(out));
}

// The sum over `divisor`, which is the count for a mean.
Tensor total(const char* name, const Tensor& x, Over over, bool is_mean) {
  Op op(name, x);
  if (is_mean && !is_inexact(x.dtype())) return total(name, x.to(float64), over, true).to(float32);
  const int64_t divisor = is_mean ? over.count(x.shape()) : 1;
  op.record(
      [](Backward& pass, Over axes, int64_t count) {
        const Shape& shape = pass.input(0).shape;
        pass.pass(0, expand(axes.restore(count == 1 ? pass.grad() : pass.last_grad() / count, shape), shape));
      },
      over, divisor);
  const double of_nothing = is_mean ? std::numeric_limits<double>::quiet_NaN() : 0;
  return reduce(op, Reduction::sum, x, over, is_inexact(x.dtype()) ? x.dtype() : int64, of_nothing, divisor);
}

// For each element of the rows, the product of the others in its row. It never divides, so zeros need no care.
Tensor product_of_others(const Tensor& rows) {
  const int64_t length = rows.size(1);
  if (length <= 1) return ones_like(rows);
  const Tensor even = length % 2 == 0 ? rows : cat({rows, ones({rows.size(0), 1}, rows.dtype(), rows.device())}, 1);
  const std::vector<Tensor> halves = split(even, even.size(1) / 2, 1);
  const Tensor other_pairs = product_of_others(halves[0] * halves[1]);
  return narrow(cat({other_pairs * halves[1], other_pairs * halves[0]}, 1), 1, 0, length);
}

Tensor product(const Tensor& x, Over over) {
  Op op("prod", x);
  op.record(
      [](Backward& pass, const Tensor& factors, Over axes) {
        if (factors.numel() == 0) return;
        Shape order;
        Shape inverse = factors.shape();
        for (const bool is_reduced : {false, true}) {
          for (int axis = 0; axis < factors.dim(); ++axis) {
            if (axes.has(axis) != is_reduced) continue;
            inverse[axis] = order.rank();
            order.push_back(axis);
          }
        }
        const Tensor moved = permute(factors.to(accumulation_dtype(factors.dtype())), order);
        const Tensor others = product_of_others(reshape(moved, {-1, axes.count(factors.shape())}));
        pass.pass(0,
                  chain(axes.restore(pass.grad(), factors.shape()), permute(reshape(others, moved.shape()), inverse)));
      },
      x, over);
  return reduce(op, Reduction::product, x, over, is_inexact(x.dtype()) ? x.dtype() : int64, 1);
}

Tensor variance(const Tensor& x, Over over, double correction) {
  const Op op("var", x);
  const DType dtype = inexact(x.dtype());
  const Tensor wide = x.to(is_inexact(x.dtype()) ? accumulation_dtype(dtype) : float64);
  Tensor deviation = wide - total("var", wide, over.kept(), true);
  if (is_complex(dtype)) deviation = square(real(deviation)) + square(imag(deviation));
  const double freedom = std::max(static_cast<double>(over.count(x.shape())) - correction, 0.0);
  const Tensor squares = is_complex(dtype) ? deviation : square(std::move(deviation));
  return (total("var", squares, over, false) / freedom).to(real_dtype(dtype));
}

Tensor extreme(const char* name, Reduction reduction, const Tensor& x, Over over) {
  Op op(name, x);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  op.record(
      [](Backward& pass, const Tensor& values, const Tensor& result, Over axes) {
        const Tensor is_winner = (values == axes.restore(result, values.shape())) | isnan(values);
        const Tensor winners = total("sum", is_winner, axes.kept(), false);
        pass.pass(0, where(is_winner, axes.restore(pass.grad(), values.shape()) / winners, 0));
      },
      x, Result{}, over);
  return reduce(op, reduction, x, over, x.dtype(), std::nullopt);
}

Tensor position(const char* name, Reduction reduction, const Tensor& x, Over over) {
  Op op(name, x);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  return reduce(op, reduction, x, over, int64, std::nullopt);
}

Tensor truth(const char* name, Reduction reduction, const Tensor& x, Over over) {
  Op op(name, x);
  return reduce(op, reduction, x.to(bool_), over, bool_, reduction == Reduction::min ? 1 : 0);
}

Tensor running_sum(const Tensor& x, Axis axis, bool reverse) {
  Op op("cumsum", x);
  const int along = op.lane_axis(axis, x);
  op.record(
      [](Backward& pass, int summed, bool from_end) { pass.pass(0, running_sum(pass.grad(), summed, !from_end)); },
      along, reverse);
  Tensor out = op.output(x.shape(), is_inexact(x.dtype()) ? x.dtype() : int64);
  if (has_data(out)) {
    op.launch(ScanCall{out.address(), Packed(op, x, out.dtype()).data(), out.dtype(), lanes_of(op, x.shape(), along),
                       reverse});
  }
  return op.finish(std::move(out));
}

}  // namespace

Tensor sum(const Tensor& x) {
  REEL_DEFER(sum, x);
  if (const autocast::Wide cast; cast) return sum(cast(x));
  return total("sum", x, {}, false);
}
Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(sum, x, axes, keepdims);
  if (const autocast::Wide cast; cast) return sum(cast(x), axes, keepdims);
  return total("sum", x, {"sum", x, axes, keepdims}, false);
}

Tensor mean(const Tensor& x) {
  REEL_DEFER(mean, x);
  return total("mean", x, {}, true);
}
Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(mean, x, axes, keepdims);
  return total("mean", x, {"mean", x, axes, keepdims}, true);
}

Tensor prod(const Tensor& x) {
  REEL_DEFER(prod, x);
  if (const autocast::Wide cast; cast) return prod(cast(x));
  return product(x, {});
}
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(prod, x, axes, keepdims);
  if (const autocast::Wide cast; cast) return prod(cast(x), axes, keepdims);
  return product(x, {"prod", x, axes, keepdims});
}

Tensor var(const Tensor& x) {
  REEL_DEFER(var, x);
  return variance(x, {}, VarianceOptions{}.correction);
}
Tensor var(const Tensor& x, const Axes& axes, VarianceOptions options) {
  REEL_DEFER(var, x, axes, options);
  return variance(x, {"var", x, axes, options.keepdims}, options.correction);
}

Tensor max(const Tensor& x) {
  REEL_DEFER(max, x);
  return extreme("max", Reduction::max, x, {});
}
Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(max, x, axes, keepdims);
  return extreme("max", Reduction::max, x, {"max", x, axes, keepdims});
}

Tensor min(const Tensor& x) {
  REEL_DEFER(min, x);
  return extreme("min", Reduction::min, x, {});
}
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(min, x, axes, keepdims);
  return extreme("min", Reduction::min, x, {"min", x, axes, keepdims});
}

Tensor argmax(const Tensor& x) {
  REEL_DEFER(argmax, x);
  return position("argmax", Reduction::argmax, x, {});
}
Tensor argmax(const Tensor& x, Axis axis, bool keepdims) {
  REEL_DEFER(argmax, x, axis, keepdims);
  return position("argmax", Reduction::argmax, x, {"argmax", x, axis, keepdims});
}

Tensor argmin(const Tensor& x) {
  REEL_DEFER(argmin, x);
  return position("argmin", Reduction::argmin, x, {});
}
Tensor argmin(const Tensor& x, Axis axis, bool keepdims) {
  REEL_DEFER(argmin, x, axis, keepdims);
  return position("argmin", Reduction::argmin, x, {"argmin", x, axis, keepdims});
}

Tensor any(const Tensor& x) {
  REEL_DEFER(any, x);
  return truth("any", Reduction::max, x, {});
}
Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(any, x, axes, keepdims);
  return truth("any", Reduction::max, x, {"any", x, axes, keepdims});
}

Tensor all(const Tensor& x) {
  REEL_DEFER(all, x);
  return truth("all", Reduction::min, x, {});
}
Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  REEL_DEFER(all, x, axes, keepdims);
  return truth("all", Reduction::min, x, {"all", x, axes, keepdims});
}

Tensor cumsum(const Tensor& x, Axis axis) {
  REEL_DEFER(cumsum, x, axis);
  if (const autocast::Wide cast; cast) return cumsum(cast(x), axis);
  return running_sum(x, axis, false);
}

}  // namespace reel
