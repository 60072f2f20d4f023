#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/unary.h>
#include <reel/ops/validate.h>

namespace reel {
namespace {

// An operand as a tensor of the gradient's dtype, for rules that compute with it before they meet the gradient.
Tensor like_gradient(const Backward& pass, const Operand& operand) {
  const Tensor& gradient = pass.grad();
  return operand.is_tensor() ? operand.tensor().to(gradient.device(), gradient.dtype())
                             : full({}, operand.scalar(), gradient.dtype(), gradient.device());
}

void check_divisor(const Op& op, DType dtype, const Operand& divisor) {
  op.refuse_dtype_unless(dtype != bool_, dtype);
  if (is_inexact(dtype) || (in_shape_pass() && divisor.is_tensor())) return;
  // The check is on what the kernel will see: a 0-D tensor is narrowed to the other operand's dtype.
  if (divisor.is_tensor() && recorder != nullptr) {
    return refuse_any(op, !divisor.tensor().to(dtype), "floor_divide or remainder: integer division by zero");
  }
  if (divisor.is_tensor() ? !all(divisor.tensor().to(dtype)).item<bool>() : divisor.scalar().integer() == 0) {
    op.fail<ValueError>("integer division by zero");
  }
}

// For maximum and minimum: the gradient goes to whichever operand is the result, or half to each.
Tensor extreme(const char* name, Formula formula, const Operand& a, const Operand& b) {
  REEL_DEFER(extreme, name, formula, a, b);
  Op op(name, a, b);
  op.record(
      [](Backward& pass, const Operand& x, const Operand& y, Formula kind) {
        const Tensor shared = where(x == y, pass.grad() * 0.5, pass.grad());
        if (pass.wants(0)) pass.pass(0, where(kind == Formula::maximum ? x < y : y < x, 0, shared));
        if (pass.wants(1)) pass.pass(1, where(kind == Formula::maximum ? y < x : x < y, 0, shared));
      },
      a, b, formula);
  return elementwise(op, formula, common_dtype(a, b), a, b);
}

// For a clamp with one bound: at the bound the whole gradient goes to x.
Tensor bounded(Formula formula, const Input& x, const Operand& bound) {
  Op op("clamp", x, bound);
  op.record(
      [](Backward& pass, const Tensor& value, const Operand& limit, Formula kind) {
        const Tensor is_inside = kind == Formula::maximum ? value >= limit : value <= limit;
        if (pass.wants(1)) pass.pass(1, where(is_inside, 0, pass.grad()));
        if (pass.wants(0)) pass.pass(0, where(is_inside, pass.last_grad(), 0));
      },
      x, bound, formula);
  return elementwise(op, formula, common_dtype(x, bound), x, bound);
}

}  // namespace

Tensor chain(const Operand& gradient, const Operand& slope) {
  if (!is_complex(slope.dtype())) return gradient * slope;
  return slope.is_tensor() ? gradient * conj(slope.tensor()) : gradient * std::conj(slope.scalar().complex());
}

Tensor add(const Operand& a, const Operand& b) {
  REEL_DEFER(add, a, b);
  Op op("add", a, b);
  op.record([](Backward& pass) {
    if (pass.wants(1)) pass.pass(1, pass.grad());
    if (pass.wants(0)) pass.pass(0, pass.last_grad());
  });
  return elementwise(op, Formula::add, common_dtype(a, b), a, b);
}

Tensor sub(const Operand& a, const Operand& b) {
  REEL_DEFER(sub, a, b);
  Op op("sub", a, b);
  const DType dtype = common_dtype(a, b);
  if (dtype == bool_) op.fail<TypeError>("not defined for bool; use logical_xor, or cast");
  op.record([](Backward& pass) {
    if (pass.wants(0)) pass.pass(0, pass.grad());
    if (pass.wants(1)) pass.pass(1, -pass.last_grad());
  });
  return elementwise(op, Formula::subtract, dtype, a, b);
}

Tensor mul(const Operand& a, const Operand& b) {
  REEL_DEFER(mul, a, b);
  Op op("mul", a, b);
  if (op.is_tracked()) {
    op.record(
        [](Backward& pass, const Operand& x, const Operand& y) {
          if (pass.wants(1)) pass.pass(1, pass.wants(0) ? chain(pass.grad(), x) : chain(pass.last_grad(), x));
          if (pass.wants(0)) pass.pass(0, chain(pass.last_grad(), y));
        },
        op.saved_for(1, a), op.saved_for(0, b));
  }
  return elementwise(op, Formula::multiply, common_dtype(a, b), a, b);
}

Tensor div(const Operand& a, const Operand& b) {
  REEL_DEFER(div, a, b);
  Op op("div", a, b);
  op.record(
      [](Backward& pass, const Operand& x, const Operand& y) {
        Tensor scaled = is_complex(y.dtype()) ? pass.grad() / conj(like_gradient(pass, y)) : pass.last_grad() / y;
        if (pass.wants(1)) pass.pass(1, -chain(scaled, x / y));
        if (pass.wants(0)) pass.pass(0, std::move(scaled));
      },
      op.saved_for(1, a), b);
  return elementwise(op, Formula::divide, inexact(common_dtype(a, b)), a, b);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  REEL_DEFER(pow, base, exponent);
  if (const autocast::Wide cast; cast) return pow(cast(base), cast(exponent));
  Op op("pow", base, exponent);
  const DType dtype = common_dtype(base, exponent);
  op.refuse_dtype_unless(dtype != bool_, dtype);
  const bool is_fixed_power = !exponent.is_tensor() && !is_complex(exponent.dtype());
  if (is_fixed_power && !is_inexact(dtype) && !sizes::at_most(0, exponent.scalar().integer())) {
    op.fail<ValueError>("an integer cannot be raised to the negative power {}; cast it to a float first",
                        exponent.scalar().integer());
  }
  if (is_fixed_power) {
    const double power = exponent.scalar().real();
    op.record(
        [](Backward& pass, const Operand& x, double p) {
          if (p != 0) pass.pass(0, chain(pass.last_grad(), pow(x, p - 1) * p));
        },
        base, power);
    if (power == 1) return elementwise(op, Formula::multiply, dtype, base, exponent);
    if (power == 2) return elementwise(op, Formula::square, dtype, base);
    if (power == 3) return elementwise(op, Formula::cube, dtype, base);
    if (power == 0.5) return elementwise(op, Formula::sqrt, dtype, base);
    if (power == -0.5) return elementwise(op, Formula::rsqrt, dtype, base);
    if (power == -1) return elementwise(op, Formula::divide, dtype, Operand(1), base);
    return elementwise(op, Formula::pow, dtype, base, exponent);
  }
  op.record(
      [](Backward& pass, const Operand& saved_base, const Operand& saved_power, const Tensor& y) {
        const Tensor x = like_gradient(pass, saved_base);
        const Tensor p = like_gradient(pass, saved_power);
        // At a base of zero the limits are taken, by keeping 0 * inf out of both slopes.
        if (pass.wants(0)) pass.pass(0, chain(pass.grad(), p * pow(where((x == 0) & (p == 0), 1, x), p - 1)));
        if (pass.wants(1)) pass.pass(1, chain(pass.grad(), y * log(where((x == 0) & (real(p) >= 0), 1, x))));
      },
      base, exponent, Result{});
  return elementwise(op, Formula::pow, dtype, base, exponent);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  REEL_DEFER(floor_divide, a, b);
  Op op("floor_divide", a, b);
  const DType dtype = common_dtype(a, b);
  check_divisor(op, dtype, b);
  op.record_zero_gradient();
  return elementwise(op, Formula::floor_divide, dtype, a, b);
}

Tensor remainder(const Operand& a, const Operand& b) {
  REEL_DEFER(remainder, a, b);
  Op op("remainder", a, b);
  const DType dtype = common_dtype(a, b);
  check_divisor(op, dtype, b);
  op.record(
      [](Backward& pass, const Operand& x, const Operand& y) {
        if (pass.wants(1)) pass.pass(1, -floor_divide(x, y) * pass.grad());
        if (pass.wants(0)) pass.pass(0, pass.last_grad());
      },
      op.saved_for(1, a), op.saved_for(1, b));
  return elementwise(op, Formula::remainder, dtype, a, b);
}

Tensor maximum(const Operand& a, const Operand& b) { return extreme("maximum", Formula::maximum, a, b); }

Tensor minimum(const Operand& a, const Operand& b) { return extreme("minimum", Formula::minimum, a, b); }

Tensor clamp(const Input& x, const Operand& low, const Operand& high) {
  REEL_DEFER(clamp, x, low, high);
  Op op("clamp", x, low, high);
  op.record(
      [](Backward& pass, const Tensor& value, const Operand& floor, const Operand& ceiling) {
        if (pass.wants(1)) pass.pass(1, where((value < floor) & (floor <= ceiling), pass.grad(), 0));
        if (pass.wants(2)) pass.pass(2, where((value > ceiling) | (floor > ceiling), pass.grad(), 0));
        if (pass.wants(0)) pass.pass(0, where((value >= floor) & (value <= ceiling), pass.last_grad(), 0));
      },
      x, low, high);
  return elementwise(op, Formula::clamp, common_dtype(x, low, high), x, low, high);
}

Tensor clamp(const Input& x, const Operand& low, std::nullopt_t /*high*/) {
  REEL_DEFER(clamp, x, low, None);
  return bounded(Formula::maximum, x, low);
}

Tensor clamp(const Input& x, std::nullopt_t /*low*/, const Operand& high) {
  REEL_DEFER(clamp, x, None, high);
  return bounded(Formula::minimum, x, high);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  REEL_DEFER(where, condition, a, b);
  const Operand mask(condition);
  Op op("where", mask, a, b);
  if (condition.dtype() != bool_) {
    op.fail<TypeError>("the condition is {}, not bool; compare it with something", name_of(condition.dtype()));
  }
  op.record(
      [](Backward& pass, const Tensor& holds) {
        if (pass.wants(2)) pass.pass(2, where(holds, 0, pass.grad()));
        if (pass.wants(1)) pass.pass(1, where(holds, pass.last_grad(), 0));
      },
      condition);
  return elementwise(op, Formula::where, common_dtype(a, b), mask, a, b);
}

Tensor atan2(const Operand& y, const Operand& x) {
  REEL_DEFER(atan2, y, x);
  Op op("atan2", y, x);
  op.record(
      [](Backward& pass, const Operand& saved_rise, const Operand& saved_run) {
        const Tensor rise = like_gradient(pass, saved_rise);
        const Tensor run = like_gradient(pass, saved_run);
        const Tensor radius_squared = square(rise) + square(run);
        const Tensor scaled = pass.last_grad() / where(radius_squared == 0, 1, radius_squared);
        if (pass.wants(0)) pass.pass(0, scaled * run);
        if (pass.wants(1)) pass.pass(1, -(scaled * rise));
      },
      y, x);
  return elementwise(op, Formula::atan2, inexact(common_dtype(y, x)), y, x);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  REEL_DEFER(logaddexp, a, b);
  Op op("logaddexp", a, b);
  op.record(
      [](Backward& pass, const Operand& x, const Operand& y) {
        // Not from the result, which has lost the digits that tell two large operands apart.
        const auto share = [](const Operand& own, const Operand& other) {
          const Tensor is_absent = own == -std::numeric_limits<double>::infinity();
          return where(is_absent, 0, sigmoid(where(isinf(own - 0.0) & (own == other), 0, own - other)));
        };
        if (pass.wants(0)) pass.pass(0, pass.grad() * share(x, y));
        if (pass.wants(1)) pass.pass(1, pass.grad() * share(y, x));
      },
      a, b);
  return elementwise(op, Formula::logaddexp, inexact(common_dtype(a, b)), a, b);
}

Tensor exp_share(const Operand& x, const Operand& total) {
  Op op("exp_share", x, total);
  op.record(
      [](Backward& pass, const Tensor& share) {
        Tensor scaled = pass.last_grad() * share;
        if (pass.wants(1)) pass.pass(1, -scaled);
        if (pass.wants(0)) pass.pass(0, std::move(scaled));
      },
      Result{});
  return elementwise(op, Formula::exp_share, common_dtype(x, total), x, total);
}

}  // namespace reel
