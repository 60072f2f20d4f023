#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/precision.h>
#include <reel/ops/unary.h>

#include <numbers>

namespace reel {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;

// An op saves either this or its `Result`.
struct Argument {};
const Input& to_save(Argument /*which*/, const Input& x) { return x; }
Result to_save(Result which, const Input& /*x*/) { return which; }

// An op of one input. `slope(gradient, saved)` is its chain rule.
template <class Saved, class Slope>
Tensor unary(const char* name, Formula formula, const Input& x, Saved saved, Slope slope) {
  REEL_DEFER(unary, name, formula, x, saved, slope);
  Op op(name, x);
  op.record([](Backward& pass, const Tensor& value) { pass.pass(0, Slope{}(pass.last_grad(), value)); },
            to_save(saved, x));
  const bool keeps_integers = (traits_of(formula).domain & kIntegers) != 0;
  return elementwise(op, formula, keeps_integers ? x.dtype() : inexact(x.dtype()), x);
}

// The fused chain rule of an activation: gradient * conj(f(value)). `Curvature{}(value)` is the derivative of f.
template <Formula kFormula, class Curvature>
Tensor fused_gradient(const char* name, const Input& gradient, const Input& value) {
  Op op(name, gradient, value);
  op.record(
      [](Backward& pass, const Operand& earlier, const Tensor& at) {
        if (pass.wants(1)) pass.pass(1, chain(chain(earlier, pass.grad()), Curvature{}(at)));
        if (pass.wants(0))
          pass.pass(0, fused_gradient<kFormula, Curvature>(pass.node().name(), pass.last_grad(), conj(at)));
      },
      op.saved_for(1, gradient), value);
  return elementwise(op, kFormula, gradient.dtype(), gradient, value);
}

template <Formula kFormula, Formula kGradient, class Saved, class Curvature>
Tensor activation(const char* name, const Input& x, Saved saved, Curvature curvature) {
  REEL_DEFER((activation<kFormula, kGradient>), name, x, saved, curvature);
  Op op(name, x);
  op.record(
      [](Backward& pass, const Tensor& value) {
        pass.pass(0, fused_gradient<kGradient, Curvature>(pass.node().name(), pass.last_grad(), value));
      },
      to_save(saved, x));
  return elementwise(op, kFormula, inexact(x.dtype()), x);
}

Tensor rounding(const char* name, Formula formula, const Input& x) {
  REEL_DEFER(rounding, name, formula, x);
  Op op(name, x);
  if (!is_inexact(x.dtype())) return op.finish(copy_of(op, x.tensor(), x.dtype()));
  op.record_zero_gradient();
  return elementwise(op, formula, x.dtype(), x);
}

// The gradient where `y` is positive, and zero elsewhere.
Tensor relu_gradient(const Input& gradient, const Tensor& y) {
  const Input output(y);
  Op op("relu", gradient, output);
  op.record(
      [](Backward& pass, const Tensor& at) {
        if (pass.wants(0)) pass.pass(0, relu_gradient(pass.last_grad(), at));
      },
      y);
  return elementwise(op, Formula::relu_gradient, y.dtype(), gradient, output);
}

// `values` where `x` is positive, and `values * slope` elsewhere.
Tensor leak(const Input& values, const Input& x, double slope) {
  Op op("leaky_relu", values, x);
  op.record(
      [](Backward& pass, const Tensor& at, double factor) {
        if (pass.wants(0)) pass.pass(0, leak(pass.last_grad(), at, factor));
      },
      x, slope);
  return elementwise(op, Formula::leaky_relu_gradient, inexact(values.dtype()), values, x, Operand(slope));
}

Tensor elu_gradient(const Input& gradient, const Input& x, double alpha) {
  Op op("elu", gradient, x);
  op.record(
      [](Backward& pass, const Operand& earlier, const Tensor& at, double depth) {
        Tensor scaled = elu_gradient(pass.last_grad(), at, depth);
        if (pass.wants(1)) pass.pass(1, where(at > 0, 0, scaled * earlier));
        if (pass.wants(0)) pass.pass(0, std::move(scaled));
      },
      op.saved_for(1, gradient), x, alpha);
  return elementwise(op, Formula::elu_gradient, gradient.dtype(), gradient, x, Operand(alpha));
}

}  // namespace

Tensor neg(const Input& x) {
  REEL_DEFER(neg, x);
  Op op("neg", x);
  if (x.dtype() == bool_) op.fail<TypeError>("not defined for bool; use logical_not, or cast");
  op.record([](Backward& pass) { pass.pass(0, -pass.last_grad()); });
  return elementwise(op, Formula::negative, x.dtype(), x);
}

Tensor abs(const Input& x) {
  REEL_DEFER(abs, x);
  Op op("abs", x);
  op.record([](Backward& pass, const Tensor& value) { pass.pass(0, pass.last_grad() * sign(value)); }, x);
  return apply_formula<1>(op, Formula::abs, x.dtype(), real_dtype(x.dtype()), {&x});
}

Tensor sign(const Input& x) {
  REEL_DEFER(sign, x);
  Op op("sign", x);
  if (is_complex(x.dtype())) {
    // Only the part of the gradient along the circle moves a unit number.
    op.record(
        [](Backward& pass, const Tensor& z, const Tensor& unit) {
          const Tensor radius = abs(z);
          const Tensor along = imag(chain(pass.last_grad(), unit)) / where(radius == 0, 1, radius);
          pass.pass(0, unit * along * std::complex<double>(0, 1));
        },
        x, Result{});
  } else {
    op.record_zero_gradient();
  }
  return elementwise(op, Formula::sign, x.dtype(), x);
}

Tensor conj(const Tensor& x) {
  REEL_DEFER(conj, x);
  Op op("conj", x);
  if (!is_complex(x.dtype())) return x;
  op.record([](Backward& pass) { pass.pass(0, conj(pass.grad())); });
  return elementwise(op, Formula::conj, x.dtype(), Input(x));
}

Tensor real(const Tensor& x) {
  REEL_DEFER(real, x);
  const Op op("real", x);
  return x.to(real_dtype(x.dtype()));
}

Tensor imag(const Tensor& x) {
  REEL_DEFER(imag, x);
  Op op("imag", x);
  if (!is_complex(x.dtype())) {
    op.record_zero_gradient();
    return op.finish(zeros_like(x));
  }
  op.record([](Backward& pass) { pass.pass(0, pass.grad() * std::complex<double>(0, 1)); });
  const Input input(x);
  return apply_formula<1>(op, Formula::imag, x.dtype(), real_dtype(x.dtype()), {&input});
}

Tensor floor(const Input& x) { return rounding("floor", Formula::floor, x); }
Tensor ceil(const Input& x) { return rounding("ceil", Formula::ceil, x); }
Tensor round(const Input& x) { return rounding("round", Formula::round, x); }
Tensor trunc(const Input& x) { return rounding("trunc", Formula::trunc, x); }

Tensor square(const Input& x) {
  if (const autocast::Wide cast; cast) return square(cast(x));
  return unary("square", Formula::square, x, Argument{},
               [](const Input& g, const Tensor& v) { return chain(g, v) * 2; });
}

Tensor reciprocal(const Input& x) {
  REEL_DEFER(reciprocal, x);
  if (const autocast::Wide cast; cast) return reciprocal(cast(x));
  Op op("reciprocal", x);
  op.record([](Backward& pass, const Tensor& y) { pass.pass(0, -chain(pass.last_grad(), square(y))); }, Result{});
  return elementwise(op, Formula::divide, inexact(x.dtype()), Operand(1), x);
}

Tensor sqrt(const Input& x) {
  return unary("sqrt", Formula::sqrt, x, Result{}, [](const Input& g, const Tensor& y) { return g / conj(y) * 0.5; });
}

Tensor rsqrt(const Input& x) {
  if (const autocast::Wide cast; cast) return rsqrt(cast(x));
  return unary("rsqrt", Formula::rsqrt, x, Result{},
               [](const Input& g, const Tensor& y) { return chain(g, pow(y, 3)) * -0.5; });
}

Tensor exp(const Input& x) {
  if (const autocast::Wide cast; cast) return exp(cast(x));
  return unary("exp", Formula::exp, x, Result{}, [](const Input& g, const Tensor& y) { return chain(g, y); });
}

Tensor expm1(const Input& x) {
  if (const autocast::Wide cast; cast) return expm1(cast(x));
  return unary("expm1", Formula::expm1, x, Argument{}, [](const Input& g, const Tensor& v) { return g * exp(v); });
}

Tensor log(const Input& x) {
  if (const autocast::Wide cast; cast) return log(cast(x));
  return unary("log", Formula::log, x, Argument{}, [](const Input& g, const Tensor& v) { return g / conj(v); });
}

Tensor log1p(const Input& x) {
  if (const autocast::Wide cast; cast) return log1p(cast(x));
  return unary("log1p", Formula::log1p, x, Argument{}, [](const Input& g, const Tensor& v) { return g / (v + 1); });
}

Tensor log2(const Input& x) {
  if (const autocast::Wide cast; cast) return log2(cast(x));
  return unary("log2", Formula::log2, x, Argument{}, [](const Input& g, const Tensor& v) { return g / (v * ln2); });
}

Tensor log10(const Input& x) {
  if (const autocast::Wide cast; cast) return log10(cast(x));
  return unary("log10", Formula::log10, x, Argument{}, [](const Input& g, const Tensor& v) { return g / (v * ln10); });
}

Tensor sin(const Input& x) {
  return unary("sin", Formula::sin, x, Argument{}, [](const Input& g, const Tensor& v) { return chain(g, cos(v)); });
}

Tensor cos(const Input& x) {
  return unary("cos", Formula::cos, x, Argument{}, [](const Input& g, const Tensor& v) { return -chain(g, sin(v)); });
}

Tensor tan(const Input& x) {
  if (const autocast::Wide cast; cast) return tan(cast(x));
  return unary("tan", Formula::tan, x, Result{},
               [](const Input& g, const Tensor& y) { return chain(g, square(y) + 1); });
}

Tensor asin(const Input& x) {
  if (const autocast::Wide cast; cast) return asin(cast(x));
  return unary("asin", Formula::asin, x, Argument{},
               [](const Input& g, const Tensor& v) { return g * rsqrt(1 - square(v)); });
}

Tensor acos(const Input& x) {
  if (const autocast::Wide cast; cast) return acos(cast(x));
  return unary("acos", Formula::acos, x, Argument{},
               [](const Input& g, const Tensor& v) { return g * -rsqrt(1 - square(v)); });
}

Tensor atan(const Input& x) {
  return unary("atan", Formula::atan, x, Argument{},
               [](const Input& g, const Tensor& v) { return g / (square(v) + 1); });
}

Tensor sinh(const Input& x) {
  if (const autocast::Wide cast; cast) return sinh(cast(x));
  return unary("sinh", Formula::sinh, x, Argument{}, [](const Input& g, const Tensor& v) { return chain(g, cosh(v)); });
}

Tensor cosh(const Input& x) {
  if (const autocast::Wide cast; cast) return cosh(cast(x));
  return unary("cosh", Formula::cosh, x, Argument{}, [](const Input& g, const Tensor& v) { return chain(g, sinh(v)); });
}

Tensor erf(const Input& x) {
  return unary("erf", Formula::erf, x, Argument{},
               [](const Input& g, const Tensor& v) { return g * (exp(-square(v)) * (2 * inv_sqrtpi)); });
}

Tensor relu(const Input& x) {
  return unary("relu", Formula::relu, x, Result{}, [](const Input& g, const Tensor& y) { return relu_gradient(g, y); });
}

Tensor leaky_relu(const Input& x, double negative_slope) {
  REEL_DEFER(leaky_relu, x, negative_slope);
  return leak(x, x, negative_slope);
}

Tensor softplus(const Input& x) {
  if (const autocast::Wide cast; cast) return softplus(cast(x));
  return unary("softplus", Formula::softplus, x, Argument{},
               [](const Input& g, const Tensor& v) { return g * sigmoid(v); });
}

Tensor tanh(const Input& x) {
  return activation<Formula::tanh, Formula::tanh_gradient>("tanh", x, Result{}, [](const Tensor& y) { return y * -2; });
}

Tensor sigmoid(const Input& x) {
  return activation<Formula::sigmoid, Formula::sigmoid_gradient>("sigmoid", x, Result{},
                                                                 [](const Tensor& y) { return 1 - y * 2; });
}

Tensor log_sigmoid(const Input& x) {
  return activation<Formula::log_sigmoid, Formula::log_sigmoid_gradient>(
      "log_sigmoid", x, Argument{}, [](const Tensor& v) { return -(sigmoid(v) * sigmoid(-v)); });
}

Tensor gelu(const Input& x) {
  return activation<Formula::gelu, Formula::gelu_gradient>("gelu", x, Argument{}, [](const Tensor& v) {
    return exp(square(v) * -0.5) * (2 - square(v)) * (inv_sqrtpi / sqrt2);
  });
}

Tensor gelu_tanh(const Input& x) {
  return activation<Formula::gelu_tanh, Formula::gelu_tanh_gradient>("gelu_tanh", x, Argument{}, [](const Tensor& v) {
    // The function is v * sigmoid(z), with z = kLinear * v + kCubic * v^3.
    constexpr double kLinear = 2 * sqrt2 * inv_sqrtpi;
    constexpr double kCubic = kLinear * 0.044715;
    const Tensor squared = square(v);
    const Tensor gate = sigmoid(v * (squared * kCubic + kLinear));
    const Tensor rate = squared * (3 * kCubic) + kLinear;
    const Tensor bend = gate * (1 - gate);
    return bend * rate * (2 + v * rate * (1 - gate * 2)) + bend * squared * (6 * kCubic);
  });
}

Tensor elu(const Input& x, double alpha) {
  REEL_DEFER(elu, x, alpha);
  Op op("elu", x);
  op.record(
      [](Backward& pass, const Tensor& at, double depth) { pass.pass(0, elu_gradient(pass.last_grad(), at, depth)); },
      x, alpha);
  return elementwise(op, Formula::elu, inexact(x.dtype()), x, Operand(alpha));
}

Tensor silu(const Input& x) {
  return activation<Formula::silu, Formula::silu_gradient>("silu", x, Argument{}, [](const Tensor& v) {
    const Tensor gate = sigmoid(v);
    return gate * (1 - gate) * (2 + v * (1 - gate * 2));
  });
}

}  // namespace reel
