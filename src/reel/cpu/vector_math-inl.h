// The algebraic words of scalar_math.h's vocabulary, for vectors of float and double.
#if defined(REEL_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_VECTOR_MATH_INL_H
#undef REEL_CPU_VECTOR_MATH_INL_H
#else
#define REEL_CPU_VECTOR_MATH_INL_H
#endif

#include <reel/cpu/vector-inl.h>

#include <cmath>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

/// Evaluates a function of <cmath> one lane at a time.
template <class T>
HWY_NOINLINE Vector<T> lanewise(T (*function)(T), Vector<T> x) {
  std::array<T, Vector<T>::kLanes> lanes;
  store(x, lanes.data());
  for (T& lane : lanes) lane = function(lane);
  return load(lanes.data());
}
template <class T>
HWY_NOINLINE Vector<T> lanewise(T (*function)(T, T), Vector<T> a, Vector<T> b) {
  std::array<T, Vector<T>::kLanes> first, second;
  store(a, first.data());
  store(b, second.data());
  for (size_t i = 0; i < first.size(); ++i) first[i] = function(first[i], second[i]);
  return load(first.data());
}

/// `name(x, ...)` by way of the standard library.
#define REEL_LANEWISE(name, ...) lanewise<T>([](auto... lanes) { return std::name(lanes...); }, __VA_ARGS__)

#define REEL_UNARY(name, expression)       \
  template <class T>                       \
  HWY_INLINE Vector<T> name(Vector<T> x) { \
    return expression;                     \
  }
#define REEL_BINARY(name, expression)                   \
  template <class T>                                    \
  HWY_INLINE Vector<T> name(Vector<T> a, Vector<T> b) { \
    return expression;                                  \
  }
REEL_BINARY(plus, a + b)
REEL_BINARY(minus, a - b)
REEL_BINARY(times, a* b)
REEL_BINARY(copysign, hn::CopySign(a.raw, b.raw))
REEL_UNARY(negate, -x)
REEL_UNARY(conj, x)
REEL_UNARY(abs, hn::AndNot(hn::SignBit(hn::ScalableTag<T>()), x.raw))
REEL_UNARY(sign, select(abs(x) > Vector<T>(0), copysign(Vector<T>(1), x), Vector<T>(0)))
REEL_UNARY(sqrt, kEmulated ? REEL_LANEWISE(sqrt, x) : hn::Sqrt(x.raw))
REEL_UNARY(floor, kEmulated ? REEL_LANEWISE(floor, x) : hn::Floor(x.raw))
REEL_UNARY(ceil, kEmulated ? REEL_LANEWISE(ceil, x) : hn::Ceil(x.raw))
REEL_UNARY(rint, kEmulated ? REEL_LANEWISE(rint, x) : hn::Round(x.raw))
REEL_UNARY(trunc, kEmulated ? REEL_LANEWISE(trunc, x) : hn::Trunc(x.raw))
// Each gives `a` if it is NaN, as x86's instructions do with their operands in this order.
REEL_BINARY(at_most, HWY_ARCH_X86 && !kEmulated ? hn::Min(b.raw, a.raw) : select(a > b, b, a))
REEL_BINARY(at_least, HWY_ARCH_X86 && !kEmulated ? hn::Max(b.raw, a.raw) : select(a < b, b, a))
// `a`, negated where the sign bit of `b` is set.
REEL_BINARY(flip_sign, hn::Xor(a.raw, hn::And(b.raw, hn::SignBit(hn::ScalableTag<T>()))))
#undef REEL_UNARY
#undef REEL_BINARY

template <class T>
HWY_INLINE Mask<T> is_inf(Vector<T> x) {
  return abs(x) == Vector<T>(kInfinity<T>);
}
template <class T>
HWY_INLINE Mask<T> is_finite(Vector<T> x) {
  return abs(x) < Vector<T>(kInfinity<T>);
}

template <class T>
HWY_INLINE Vector<T> fmod(Vector<T> a, Vector<T> b) {
  using V = Vector<T>;
  if constexpr (!HWY_NATIVE_FMA) return REEL_LANEWISE(fmod, a, b);
  // While the quotient is a whole number that T holds, it is at most one too large and the fma is exact.
  const V quotient = trunc(abs(a) / abs(b));
  const V rest = fma(-quotient, abs(b), abs(a));
  const V result = copysign(select(rest < V(0), rest + abs(b), rest), a);
  const Mask<T> hard = !(quotient < V(1 / std::numeric_limits<T>::epsilon()) && is_finite(b));
  return any(hard) ? select(hard, REEL_LANEWISE(fmod, a, b), result) : result;
}

template <class T>
HWY_INLINE Vector<T> whole_quotient(Vector<T> a, Vector<T> b, Vector<T> rest) {
  return rint(select(b == Vector<T>(0), a, a - rest) / b);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
