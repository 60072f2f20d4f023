// Elementwise ops. A row gives the op, its dtypes, its value as a plain C++ expression, and where to sample it.
#include <ops/table/row.h>

#include <cmath>

namespace reel::test {
namespace {

using Formula = std::function<Value(const Values&)>;

Case elementwise_case(const std::vector<Ints>& shapes, std::vector<Argument> arguments,
                      const std::function<Tensor(Tensors)>& call, const Formula& formula) {
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i].shape = shapes[i % shapes.size()];
  return {"", arguments, call, [formula](const Arrays& inputs) {
            Ints shape;
            for (const Array& input : inputs) shape = broadcast(shape, input.shape);
            Values operands(inputs.size());
            return generate(shape, [&](const Ints& at) {
              for (size_t i = 0; i < inputs.size(); ++i) operands[i] = inputs[i](at);
              return formula(operands);
            });
          }};
}

struct Sampling {
  Range a{};
  Range b{};
  Accuracy accuracy = Accuracy::relative;
};
constexpr Sampling kExact{.accuracy = Accuracy::exact};
constexpr Sampling kCancelling{.accuracy = Accuracy::cancelling};

Row elementwise(const char* name, Typing typing, Accuracy accuracy, const std::vector<Argument>& arguments,
                const std::function<Tensor(Tensors)>& call, const Formula& formula) {
  // 67 is a whole number of vectors of any width, and a tail.
  std::vector<std::vector<Ints>> shape_lists{{{2, 3}}, {{}}, {{0, 3}}, {{3, 67}}};
  if (arguments.size() > 1) {
    shape_lists.insert(shape_lists.end(), {{{2, 1, 3}, {2, 1}, {3}}, {{}, {5}}, {{2, 35}, {2, 1}}, {{1}, {2, 0}}});
  }
  Row row{name, typing, accuracy, {}, true};
  for (const auto& shapes : shape_lists) row.cases.push_back(elementwise_case(shapes, arguments, call, formula));
  return row;
}

// Real operands go through real functions, so that sqrt(-1) is NaN. Only the harness knows which they are meant to be,
// but it never draws a complex operand whose imaginary part is zero.
template <bool kTakesComplex, class Expression>
Formula formula_of(Expression expression) {
  return [expression](const Values& x) -> Value {
    if constexpr (kTakesComplex) {
      if (x.front().imag() != 0 || x.back().imag() != 0) return expression(x.front(), x.back());
    }
    return expression(x.front().real(), x.back().real());
  };
}

Row unary(const char* name, Typing typing, Tensor (*op)(Tensor), const Formula& formula, Sampling sampling) {
  return elementwise(
      name, typing, sampling.accuracy, {{{}, sampling.a}}, [op](Tensors x) { return op(std::move(x[0])); }, formula);
}

Row binary(const char* name, Typing typing, Tensor (*op)(const Operand&, const Operand&), const Formula& formula,
           Sampling sampling) {
  Row row = elementwise(
      name, typing, sampling.accuracy, {{{}, sampling.a}, {{}, sampling.b}},
      [op](Tensors x) { return op(std::move(x[0]), std::move(x[1])); }, formula);
  row.binary = op;
  return row;
}

Row logical(const char* name, Tensor (*op)(const Tensor&, const Tensor&), bool (*truth)(bool, bool)) {
  return elementwise(
      name, kToBool, Accuracy::exact, {{{}, kSparse}, {{}, kSparse}}, [op](Tensors x) { return op(x[0], x[1]); },
      [truth](const Values& x) { return Value(truth(x[0] != Value{}, x[1] != Value{})); });
}

#define FORMULA(typing, first, expression)             \
  formula_of<(typing).complexes != Gives::type_error>( \
      [](auto first, [[maybe_unused]] auto b) -> Value { return Value(expression); })
#define UNARY(op, typing, expression, ...)                                                          \
  unary(                                                                                            \
      #op, typing, [](Tensor x) { return reel::op(std::move(x)); }, FORMULA(typing, x, expression), \
      Sampling{__VA_ARGS__})
#define BINARY(op, typing, expression, ...) \
  binary(#op, typing, reel::op, FORMULA(typing, a, expression), Sampling{__VA_ARGS__})

constexpr Real kOne = 1;
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

bool has_nan(Value x) { return std::isnan(x.real()) || std::isnan(x.imag()); }
bool has_infinity(Value x) { return std::isinf(x.real()) || std::isinf(x.imag()); }
int64_t bits(Real x) { return static_cast<int64_t>(x); }

Real sign_of(Real x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
Value sign_of(Value x) { return x / std::abs(x); }
Real larger(Real a, Real b) { return std::isunordered(a, b) ? kNan : std::max(a, b); }
Real smaller(Real a, Real b) { return std::isunordered(a, b) ? kNan : std::min(a, b); }

Real python_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest * sign_of(b) < 0 ? rest + b : rest;
}

Real python_quotient(Real a, Real b) {
  if (b == 0) return a / b;
  if (std::isinf(a)) return kNan;
  return std::isinf(b) && a * sign_of(b) < 0 ? -1 : std::floor(a / b);
}

Real log_add_exp(Real a, Real b) {
  const Real top = larger(a, b);
  return std::isinf(top) ? top : top + std::log1p(std::exp(smaller(a, b) - top));
}

constexpr Typing kToReal{.complexes = Gives::real_part};
constexpr Typing kComparison = kToBool.without_complex();
constexpr Typing kBitwise{.floats = Gives::type_error, .complexes = Gives::type_error};

std::vector<Row> elementwise_rows() {
  return {
      UNARY(neg, kNumbers, -x, kExact),
      UNARY(abs, kToReal, std::abs(x)),
      UNARY(sign, kAnyDType, sign_of(x)),
      UNARY(square, kAnyDType, x * x),
      UNARY(conj, kAnyDType, std::conj(x), kExact),
      UNARY(real, kToReal, std::real(x), kExact),
      UNARY(imag, kToReal, std::imag(x), kExact),
      UNARY(floor, kOrdered, std::floor(x), kExact),
      UNARY(ceil, kOrdered, std::ceil(x), kExact),
      UNARY(round, kOrdered, std::nearbyint(x), kExact),
      UNARY(trunc, kOrdered, std::trunc(x), kExact),
      UNARY(relu, kOrdered, larger(x, 0), kExact),
      UNARY(reciprocal, kToInexact, kOne / x, kNonzero),
      UNARY(sqrt, kToInexact, std::sqrt(x), kPositive),
      UNARY(rsqrt, kToInexact, kOne / std::sqrt(x), kPositive),
      UNARY(exp, kToInexact, std::exp(x)),
      UNARY(expm1, kToFloat, std::expm1(x)),
      UNARY(log, kToInexact, std::log(x), kPositive),
      UNARY(log1p, kToFloat, std::log1p(x), kPositive),
      UNARY(log2, kToFloat, std::log2(x), kPositive),
      UNARY(log10, kToFloat, std::log10(x), kPositive),
      UNARY(sin, kToInexact, std::sin(x)),
      UNARY(cos, kToInexact, std::cos(x)),
      UNARY(tan, kToInexact, std::tan(x), kInsideUnit),
      UNARY(asin, kToFloat, std::asin(x), kInsideUnit),
      UNARY(acos, kToFloat, std::acos(x), kInsideUnit),
      UNARY(atan, kToFloat, std::atan(x)),
      UNARY(sinh, kToInexact, std::sinh(x)),
      UNARY(cosh, kToInexact, std::cosh(x)),
      UNARY(tanh, kToInexact, std::tanh(x)),
      UNARY(erf, kToFloat, std::erf(x)),
      UNARY(sigmoid, kToInexact, kOne / (kOne + std::exp(-x))),
      UNARY(log_sigmoid, kToFloat, -log_add_exp(0, -x)),
      UNARY(softplus, kToFloat, log_add_exp(0, x)),
      UNARY(leaky_relu, kToFloat, x > 0 ? x : x / 100),
      UNARY(gelu, kToFloat, x * std::erfc(-x / std::sqrt(2 * kOne)) / 2, kCancelling),
      UNARY(gelu_tanh, kToFloat, x * (1 + std::tanh(std::sqrt(2 / std::acos(-kOne)) * (x + 0.044715L * x * x * x))) / 2,
            kCancelling),
      UNARY(elu, kToFloat, x > 0 ? x : std::expm1(x)),
      unary("elu", kToFloat, [](Tensor x) { return elu(std::move(x), 0.5); },
            FORMULA(kToFloat, x, x > 0 ? x : std::expm1(x) / 2), {}),
      UNARY(silu, kToFloat, x / (1 + std::exp(-x))),
      UNARY(isnan, kToBool, has_nan(x)),
      UNARY(isinf, kToBool, has_infinity(x)),
      UNARY(isfinite, kToBool, !has_nan(x) && !has_infinity(x)),
      UNARY(logical_not, kToBool, Value(x) == Value{}, kSparse),
      UNARY(bitwise_not, kBitwise, ~bits(x)),

      BINARY(add, kAnyDType, a + b),
      BINARY(sub, kNumbers, a - b),
      BINARY(mul, kAnyDType, a * b),
      BINARY(div, kToInexact, a / b, .b = kNonzero),
      BINARY(pow, kNumbers, std::pow(a, b), kPositive),
      BINARY(floor_divide, kRealNumbers, python_quotient(a, b), .b = kNonzero),
      BINARY(remainder, kRealNumbers, python_remainder(a, b), .b = kNonzero),
      BINARY(maximum, kOrdered, larger(a, b), kExact),
      BINARY(minimum, kOrdered, smaller(a, b), kExact),
      BINARY(atan2, kToFloat, std::atan2(a, b), .b = kNonzero),
      BINARY(logaddexp, kToFloat, log_add_exp(a, b), kCancelling),
      BINARY(eq, kToBool, a == b, kSparse, kSparse),
      BINARY(ne, kToBool, a != b, kSparse, kSparse),
      BINARY(lt, kComparison, a < b, kSparse, kSparse),
      BINARY(le, kComparison, a <= b, kSparse, kSparse),
      BINARY(gt, kComparison, a > b, kSparse, kSparse),
      BINARY(ge, kComparison, a >= b, kSparse, kSparse),
      BINARY(bitwise_and, kBitwise, bits(a) & bits(b)),
      BINARY(bitwise_or, kBitwise, bits(a) | bits(b)),
      BINARY(bitwise_xor, kBitwise, bits(a) ^ bits(b)),

      logical("logical_and", logical_and, [](bool a, bool b) { return a && b; }),
      logical("logical_or", logical_or, [](bool a, bool b) { return a || b; }),
      logical("logical_xor", logical_xor, [](bool a, bool b) { return a != b; }),
      elementwise(
          "clamp", kOrdered, Accuracy::exact, {{}, {{}, {-2, 0.5}}, {{}, {-0.5, 2}}},
          [](Tensors x) { return clamp(std::move(x[0]), std::move(x[1]), std::move(x[2])); },
          [](const Values& x) { return smaller(larger(x[0].real(), x[1].real()), x[2].real()); }),
      elementwise(
          "where", kAnyDType, Accuracy::exact, {mask({}), {}, {}},
          [](Tensors x) { return where(x[0], std::move(x[1]), std::move(x[2])); },
          [](const Values& x) { return x[0] != Value{} ? x[1] : x[2]; }),
  };
}

const InTable kFamily(elementwise_rows);

}  // namespace
}  // namespace reel::test
