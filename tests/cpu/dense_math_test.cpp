// The vectorized math functions, against the C library's in long double.
#include <cpu/dense_support.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

namespace reel::test {
namespace {

// Every kind of edge, then random bit patterns, which reach every exponent, then the ranges that people use.
template <class T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  const T overflow = std::log(Limits::max());
  std::vector<T> values;
  for (const T x : {T(0), Limits::denorm_min(), Limits::min(), Limits::epsilon(), T(0.5), std::nextafter(T(1), T(0)),
                    T(1), std::nextafter(T(1), T(2)), T(1.5707963267948966), T(2), T(3), T(3.141592653589793),
                    overflow - T(0.01), overflow + T(0.5), overflow + 12, 1 / Limits::epsilon() + 1, Limits::max(),
                    Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

template <class T>
std::vector<T> random_values(uint64_t seed) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr int kEach = 1000;
  std::mt19937_64 engine(seed);
  std::vector<T> values;
  for (int i = 0; i < kEach; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Bits>(engine())));
    for (const double limit : {0.01, 1.0, 2.0, 7.0, 110.0, 750.0, 2e5}) {
      values.push_back(static_cast<T>(std::uniform_real_distribution(-limit, limit)(engine)));
    }
  }
  return values;
}

// Infinite if a NaN, an infinity or the sign of a zero is wrong.
template <class T>
long double ulps(T actual, long double exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : Limits::infinity();
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(rounded)) return Limits::infinity();
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : Limits::infinity();
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::fabs(actual - exact) / std::ldexp(1.0L, exponent - Limits::digits + 1);
}

template <class T, class Exact>
void check_ulps(const Tensor& result, double bound, const std::vector<T>& a, const std::vector<T>& b,
                const Exact& exact) {
  const std::vector<T> actual = to_vector<T>(result);
  long double worst = 0;
  size_t at = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const long double error = ulps(actual[i], exact(a[i], b[i]));
    if (error > worst) at = i;
    worst = std::max(worst, error);
  }
  CAPTURE(result.dtype(), a[at], b[at], actual[at]);
  CHECK(worst <= bound);
}

using Unary = Tensor (*)(const Input&);

template <class T>
void check_unary(Unary function, long double (*exact)(long double), double bound) {
  static const std::vector<T> values = [] {
    std::vector<T> all = random_values<T>(1);
    for (const T x : edge_values<T>()) all.push_back(x);
    return all;
  }();
  const Tensor x = from_vector(values);
  const Tensor y = function(x);
  check_ulps(y, bound, values, values, [&](long double a, long double /*unused*/) { return exact(a); });
  // Reversed and shifted by one, each element has another lane and other neighbours.
  CHECK_THAT(function(x.slice(0, -2, None, -1)), IsEqual(y.slice(0, -2, None, -1)));
}

template <class T, class Exact>
void check_binary(Tensor (*function)(const Operand&, const Operand&), const Exact& exact, double bound) {
  std::vector<T> a = random_values<T>(2);
  std::vector<T> b = random_values<T>(3);
  for (size_t i = 0, count = a.size(); i < count; ++i) {
    // Powers that span the whole range of results, whole powers, and operands of unlike size.
    a.push_back(i % 3 == 0 ? std::fabs(a[i]) : a[i]);
    const T spanning = std::log(std::fabs(b[i - i % 8])) / std::log(std::fabs(a[i]));
    b.push_back(i % 3 == 0 ? spanning : i % 3 == 1 ? std::rint(spanning) : b[(i + 3) % count]);
  }
  for (const T x : edge_values<T>()) {
    for (const T y : edge_values<T>()) {
      a.push_back(x);
      b.push_back(y);
    }
  }
  // Whether a signalling NaN to the power 0 is 1 is up to the C library.
  for (T& x : a) x = std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;
  check_ulps(function(from_vector(a), from_vector(b)), bound, a, b, exact);
}

}  // namespace

TEST_CASE("Each math function is within a few ulp over its whole range", "[cpu]") {
  struct Row {
    const char* name;
    Unary function;
    long double (*exact)(long double);
    double ulps;
  };
  const Row row = GENERATE(values<Row>({
      {"exp", exp, expl, 1.5},       {"expm1", expm1, expm1l, 2.5}, {"sinh", sinh, sinhl, 2.5},
      {"cosh", cosh, coshl, 2.5},    {"tanh", tanh, tanhl, 3},      {"erf", erf, erfl, 2.5},
      {"log", log, logl, 1.5},       {"log1p", log1p, log1pl, 2},   {"log2", log2, log2l, 2},
      {"log10", log10, log10l, 2.5}, {"sin", sin, sinl, 2},         {"cos", cos, cosl, 2},
      {"tan", tan, tanl, 3.5},       {"asin", asin, asinl, 3},      {"acos", acos, acosl, 3},
      {"atan", atan, atanl, 2.5},    {"sqrt", sqrt, sqrtl, 0.501},  {"floor", floor, floorl, 0},
      {"ceil", ceil, ceill, 0},      {"round", round, rintl, 0},    {"trunc", trunc, truncl, 0},
      {"abs", abs, fabsl, 0},
  }));
  CAPTURE(row.name);
  check_unary<float>(row.function, row.exact, row.ulps);
  check_unary<double>(row.function, row.exact, row.ulps);
}

TEMPLATE_TEST_CASE("pow, atan2 and remainder are within a few ulp over their whole range", "[cpu]", float, double) {
  check_binary<TestType>(pow, powl, 2);
  check_binary<TestType>(atan2, atan2l, 2.5);
  const auto python_remainder = [](long double a, long double b) {
    const long double rest = fmodl(a, b);
    return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  };
  check_binary<TestType>(remainder, python_remainder, 0.501);
}

TEST_CASE("Logarithms and powers that have an exact answer give it", "[cpu]") {
  for (const DType dtype : {float32, float64}) {
    const Tensor n = arange(0, 11, dtype);
    const Tensor tens = tensor({1., 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10}).to(dtype);
    const Tensor twos = tensor({1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}).to(dtype);
    CHECK_THAT(log10(tens), IsEqual(n));
    CHECK_THAT(log2(twos), IsEqual(n));
    CHECK_THAT(pow(full_like(n, 10), n), IsEqual(tens));
    CHECK_THAT(pow(full_like(n, 2), n), IsEqual(twos));
    const Tensor bases = arange(-200, 200, dtype);
    CHECK_THAT(pow(bases, full_like(bases, 3)), IsEqual(bases * bases * bases));
  }
}

}  // namespace reel::test
