// The transcendental words of scalar_math.h's vocabulary, for vectors of float and double.
//
// Each is within a few ulp over the whole range, and treats zeros, denormals, infinities and NaN as <cmath> does.
// Highway's own cover only part of the range. No lane's result depends on another lane.
#if defined(REEL_CPU_TRANSCENDENTAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_TRANSCENDENTAL_INL_H
#undef REEL_CPU_TRANSCENDENTAL_INL_H
#else
#define REEL_CPU_TRANSCENDENTAL_INL_H
#endif

#include <reel/cpu/series.h>
#include <reel/cpu/vector_math-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

#if !HWY_NATIVE_FMA  // The range reductions below rely on exact products.

#define REEL_FROM_CMATH(name)                            \
  template <class T, class... More>                      \
  HWY_INLINE Vector<T> name(Vector<T> x, More... more) { \
    return REEL_LANEWISE(name, x, more...);              \
  }
// clang-format off
REEL_FROM_CMATH(exp) REEL_FROM_CMATH(expm1) REEL_FROM_CMATH(sinh) REEL_FROM_CMATH(cosh) REEL_FROM_CMATH(tanh)
REEL_FROM_CMATH(log) REEL_FROM_CMATH(log1p) REEL_FROM_CMATH(log2) REEL_FROM_CMATH(log10) REEL_FROM_CMATH(pow)
REEL_FROM_CMATH(sin) REEL_FROM_CMATH(cos) REEL_FROM_CMATH(tan) REEL_FROM_CMATH(erf)
REEL_FROM_CMATH(asin) REEL_FROM_CMATH(acos) REEL_FROM_CMATH(atan) REEL_FROM_CMATH(atan2)
// clang-format on
#undef REEL_FROM_CMATH

#else

template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
/// Adding this rounds a small number to an integer, which then fills the low bits of the sum.
template <class T>
inline constexpr T kRounder = T(1.5) / std::numeric_limits<T>::epsilon();

template <class T>
HWY_INLINE auto bits_of(Vector<T> x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::ScalableTag<T> >(), x.raw);
}
template <class T, class Bits>
HWY_INLINE Vector<T> from_bits(Bits bits) {
  return hn::BitCast(hn::ScalableTag<T>(), bits);
}

/// Horner's rule on every `kStep`th coefficient.
template <size_t kFirst, size_t kStep, class T, size_t N>
HWY_INLINE Vector<T> horner(Vector<T> x, const std::array<T, N>& coefficients) {
  if constexpr (kFirst + kStep >= N) {
    return Vector<T>(coefficients[kFirst]);
  } else {
    return fma(horner<kFirst + kStep, kStep>(x, coefficients), x, Vector<T>(coefficients[kFirst]));
  }
}

/// A long one runs as two chains, which keep the processor busier. The constant term comes last, for accuracy.
template <class T, size_t N>
HWY_INLINE Vector<T> polynomial(Vector<T> x, const std::array<T, N>& coefficients) {
  constexpr size_t kLongestChain = 8;
  if constexpr (N <= kLongestChain) return horner<0, 1>(x, coefficients);
  const Vector<T> rest = fma(horner<2, 2>(x * x, coefficients), x, horner<1, 2>(x * x, coefficients));
  return fma(rest, x, Vector<T>(coefficients[0]));
}

/// x * 2^n, rounded once, for x near 1 and a whole n within twice the range of exponents.
template <class T>
HWY_INLINE Vector<T> scale(Vector<T> x, Vector<T> n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == 4) {
    return hn::Vec512<T>{_mm512_maskz_scalef_ps(0xFFFF, x.raw.raw, n.raw.raw)};
  } else {
    return hn::Vec512<T>{_mm512_maskz_scalef_pd(0xFF, x.raw.raw, n.raw.raw)};
  }
#else
  const auto both = bits_of(n + Vector<T>(kRounder<T> + 2 * kExponentBias<T>));
  const auto half = hn::ShiftRight<1>(both);
  return x * from_bits<T>(hn::ShiftLeft<kFractionBits<T> >(half)) *
         from_bits<T>(hn::ShiftLeft<kFractionBits<T> >(hn::Sub(both, half)));
#endif
}

/// Splits x, which is within the limit of exp, into n ln(2) + r.
template <class T>
struct Exponential {
  using V = Vector<T>;
  V n, r;

  HWY_INLINE explicit Exponential(V x)
      : n(fma(x, V(std::numbers::log2e_v<T>), V(kRounder<T>)) - V(kRounder<T>)),
        r(fma(n, V(-Series<T>::kLn2[1]), fma(n, V(-Series<T>::kLn2[0]), x))) {}

  /// exp(x) / 2^n.
  HWY_INLINE V fraction() const { return fma(fma(polynomial(r, Series<T>::kExp), r, V(1)), r, V(1)); }
  HWY_INLINE V value() const { return scale(fraction(), n); }
  HWY_INLINE V half_value() const { return scale(fraction(), n - V(1)); }
  /// (exp(x) - 1) / 2. The half keeps 2^n finite wherever exp(x) is.
  HWY_INLINE V half_excess() const {
    const V power = from_bits<T>(hn::ShiftLeft<kFractionBits<T> >(bits_of(n + V(kRounder<T> + kExponentBias<T> - 1))));
    return fma(power, fma(polynomial(r, Series<T>::kExp), r * r, r), power - V(0.5));
  }
};

/// Beyond this, exp(-x) is lost beside 1 in either type.
inline constexpr int kNegligible = 40;

/// `result`, or x itself where it is so small that a function with slope 1 at 0 rounds to it.
template <class T>
HWY_INLINE Vector<T> unless_tiny(Vector<T> x, Vector<T> result) {
  return select(abs(x) < Vector<T>(std::numeric_limits<T>::epsilon() / 4), x, result);
}

template <class T>
HWY_INLINE Vector<T> within_exp_limit(Vector<T> x) {
  return at_least(at_most(x, Vector<T>(Series<T>::kExpLimit)), Vector<T>(-Series<T>::kExpLimit));
}

template <class T>
HWY_INLINE Vector<T> exp(Vector<T> x) {
  return Exponential<T>(within_exp_limit(x)).value();
}

template <class T, class V = Vector<T> >
HWY_INLINE V expm1(Vector<T> x) {
  const V half = Exponential<T>(at_least(at_most(x, V(Series<T>::kExpm1Limit)), V(-kNegligible))).half_excess();
  return unless_tiny(x, half + half);
}

template <class T, class V = Vector<T> >
HWY_INLINE V sinh(Vector<T> x) {
  const Exponential<T> e(at_most(abs(x), V(Series<T>::kExpLimit)));
  const V half = e.half_excess();
  const V magnitude = select(abs(x) > V(kNegligible), e.half_value(), half + half / fma(half, V(2), V(1)));
  return unless_tiny(x, flip_sign(magnitude, x));
}

template <class T, class V = Vector<T> >
HWY_INLINE V cosh(Vector<T> x) {
  const V half = Exponential<T>(at_most(abs(x), V(Series<T>::kExpLimit))).half_value();
  return half + V(0.25) / half;
}

template <class T, class V = Vector<T> >
HWY_INLINE V tanh(Vector<T> x) {
  const V half = Exponential<T>(at_most(abs(x + x), V(kNegligible))).half_excess();
  return unless_tiny(x, flip_sign(half / (half + V(1)), x));
}

template <class T, class V = Vector<T> >
HWY_INLINE V erf(Vector<T> x) {
  // Where one or two shuffles look up a coefficient of any of 16 pieces, that halves the work.
  if constexpr (sizeof(T) == 4 && V::kLanes >= 8) {
    constexpr T kWidth = Series<T>::kErfWidth;
    const V magnitude = at_most(abs(x), V(15 * kWidth));
    const V piece = fma(magnitude, V(1 / kWidth), V(kRounder<T>));
    const V t = fma(piece - V(kRounder<T>), V(-kWidth), magnitude);
    const hn::RebindToUnsigned<typename V::Tag> words;
    const auto lanes = hn::IndicesFromVec(typename V::Tag(), hn::And(bits_of(piece), hn::Set(words, V::kLanes - 1)));
    const auto coefficient = [&](int power) REEL_VECTOR_LAMBDA {
      const T* const table = Series<T>::kErfPieces[power].data();
      const V low = hn::TableLookupLanes(load(table).raw, lanes);
      if constexpr (V::kLanes == 16) {
        return low;
      } else {
        return select(piece < V(kRounder<T> + 8), low, V(hn::TableLookupLanes(load(table + 8).raw, lanes)));
      }
    };
    V sum = coefficient(5);
    for (int power = 4; power >= 0; --power) sum = fma(sum, t, coefficient(power));
    return flip_sign(sum, x);
  }
  const V inner = fma(polynomial(x * x, Series<T>::kErf), x, x);
  const V log_tail = polynomial(at_most(abs(x), V(Series<T>::kErfLimit)) - V(1), Series<T>::kLogErfc);
  return select(abs(x) < V(1), inner, flip_sign(V(1) - Exponential<T>(log_tail).value(), x));
}

/// Splits a positive, finite x into 2^exponent * m, with m between the roots of 1/2 and 2.
template <class T>
struct Logarithm {
  using V = Vector<T>;
  V exponent, m;

  HWY_INLINE explicit Logarithm(V x) {
    constexpr T kBoost = 1 / std::numeric_limits<T>::epsilon();
    const Mask<T> denormal = x < V(std::numeric_limits<T>::min());
    const auto bits = bits_of(select(denormal, x * V(kBoost), x));
    const auto lowest = bits_of(V(std::numbers::sqrt2_v<T> / 2));
    const auto field = hn::ShiftRight<kFractionBits<T> >(hn::Add(bits, hn::Sub(bits_of(V(1)), lowest)));
    exponent = from_bits<T>(hn::Or(field, bits_of(V(kBoost)))) -
               select(denormal, V(kBoost + kExponentBias<T> + kFractionBits<T>), V(kBoost + kExponentBias<T>));
    m = from_bits<T>(hn::Sub(hn::Add(bits, bits_of(V(1))), hn::ShiftLeft<kFractionBits<T> >(field)));
  }

  /// ln(m) = 2 atanh(s), with 2 s written as f - s f so that the leading term is exact.
  HWY_INLINE V of_m() const {
    const V f = m - V(1);
    const V s = f / (m + V(1));
    const V series = fma(polynomial(s * s, Series<T>::kAtanh), s * s, V(Series<T>::kTwoThirds[0]));
    return fma(s, fma(s * s, series, -f), f);
  }

  /// exponent * of_two + rest.
  HWY_INLINE V plus(const std::array<T, 2>& of_two, V rest) const {
    return fma(exponent, V(of_two[0]), fma(exponent, V(of_two[1]), rest));
  }
};

/// `result`, or what any logarithm gives where x is not positive and finite.
template <class T, class V = Vector<T> >
HWY_INLINE V in_log_domain(Vector<T> x, V result) {
  const V outside = select(x == V(0), V(-kInfinity<T>), V(std::numeric_limits<T>::quiet_NaN()));
  return select(x > V(0), select(x < V(kInfinity<T>), result, x), outside);
}

template <class T>
HWY_INLINE Vector<T> log(Vector<T> x) {
  const Logarithm<T> parts(x);
  return in_log_domain(x, parts.plus(Series<T>::kLn2, parts.of_m()));
}

template <class T, class V = Vector<T> >
HWY_INLINE V log2(Vector<T> x) {
  const Logarithm<T> parts(x);
  return in_log_domain(x, fma(parts.of_m(), V(std::numbers::log2e_v<T>), parts.exponent));
}

template <class T, class V = Vector<T> >
HWY_INLINE V log10(Vector<T> x) {
  const Logarithm<T> parts(x);
  return in_log_domain(x, parts.plus(Series<T>::kLog10Of2, parts.of_m() * V(std::numbers::log10e_v<T>)));
}

template <class T, class V = Vector<T> >
HWY_INLINE V log1p(Vector<T> x) {
  const V sum = V(1) + x;
  const V lost = (x - (sum - V(1))) / sum;
  const Logarithm<T> parts(sum);
  return unless_tiny(x, in_log_domain(sum, parts.plus(Series<T>::kLn2, parts.of_m() + lost)));
}

/// A number with twice the digits of T: `high` plus a much smaller `low`.
template <class T>
struct Precise {
  Vector<T> high, low;

  HWY_INLINE Precise operator*(Precise other) const {
    const Vector<T> product = high * other.high;
    return {product, fma(high, other.low, fma(low, other.high, fma(high, other.high, -product)))};
  }
  /// The left side must be zero or the larger in magnitude.
  HWY_INLINE Precise operator+(Precise smaller) const {
    const Vector<T> sum = high + smaller.high;
    return {sum, (high - sum) + smaller.high + (low + smaller.low)};
  }
};

template <class T, class V = Vector<T> >
HWY_INLINE Precise<T> precise_log(Vector<T> x) {
  using P = Precise<T>;
  const Logarithm<T> parts(x);
  const V f = parts.m - V(1);
  const P divisor = P{V(2), V(0)} + P{f, V(0)};
  const V inverse = V(1) / divisor.high;
  const V rough = f * inverse;
  const P s{rough, fma(-rough, divisor.low, fma(-rough, divisor.high, f)) * inverse};
  const P square = s * s;
  const P series = P{V(Series<T>::kTwoThirds[0]), V(Series<T>::kTwoThirds[1])} +
                   P{square.high * polynomial(square.high, Series<T>::kAtanh), V(0)};
  const P of_m = P{s.high + s.high, s.low + s.low} + s * square * series;
  return P{parts.exponent, V(0)} * P{V(Series<T>::kLn2[0]), V(Series<T>::kLn2[1])} + of_m;
}

template <class T, class V = Vector<T> >
HWY_INLINE V pow(Vector<T> base, Vector<T> power) {
  const Precise<T> product = precise_log(abs(base)) * Precise<T>{power, V(0)};
  Exponential<T> e(within_exp_limit(product.high));
  e.r = e.r + select(abs(product.high) < V(Series<T>::kExpLimit), product.low, V(0));
  const V of_zero = select(power == V(0), V(1), select(power > V(0), V(0), V(kInfinity<T>)));
  const V magnitude = select(base == V(0), of_zero, e.value());

  const Mask<T> whole = trunc(power) == power;
  const Mask<T> odd = whole && trunc(power * V(0.5)) != power * V(0.5);
  const V result = select(base < V(0) && !whole, V(std::numeric_limits<T>::quiet_NaN()),
                          select(odd, flip_sign(magnitude, base), magnitude));
  const Mask<T> hard = !(is_finite(base) && is_finite(power));
  return any(hard) ? select(hard, REEL_LANEWISE(pow, base, power), result) : result;
}

/// The sine and cosine of what is left of |x| after the nearest number of quarter turns.
template <class T>
struct Angle {
  using V = Vector<T>;
  V sine, cosine;
  V quarters;    ///< Plus `kRounder`.
  Mask<T> hard;  ///< Too large to reduce here.

  HWY_INLINE explicit Angle(V x)
      : quarters(fma(abs(x), V(2 * std::numbers::inv_pi_v<T>), V(kRounder<T>))),
        hard(abs(x) > V(Series<T>::kAngleLimit)) {
    const V back = V(kRounder<T>) - quarters;
    V r = abs(x);
    for (const T part : Series<T>::kHalfPi) r = fma(back, V(part), r);
    sine = fma(polynomial(r * r, Series<T>::kSin), r * r * r, r);
    cosine = fma(polynomial(r * r, Series<T>::kCos), r * r, V(1));
  }

  /// The sine of |x| plus `extra` quarter turns.
  HWY_INLINE V turned(T extra) const {
    constexpr int kSignBit = 8 * sizeof(T) - 1;
    const V turns = quarters + V(extra);
    return flip_sign(select(is_odd(turns), cosine, sine), from_bits<T>(hn::ShiftLeft<kSignBit - 1>(bits_of(turns))));
  }

  static HWY_INLINE Mask<T> is_odd(V turns) {
    const auto one = hn::Set(hn::RebindToUnsigned<typename V::Tag>(), 1);
    return {hn::RebindMask(typename V::Tag(), hn::TestBit(bits_of(turns), one))};
  }
};

template <class T>
HWY_INLINE Vector<T> sin(Vector<T> x) {
  const Angle<T> angle(x);
  const Vector<T> result = flip_sign(angle.turned(0), x);
  return any(angle.hard) ? select(angle.hard, REEL_LANEWISE(sin, x), result) : result;
}

template <class T>
HWY_INLINE Vector<T> cos(Vector<T> x) {
  const Angle<T> angle(x);
  return any(angle.hard) ? select(angle.hard, REEL_LANEWISE(cos, x), angle.turned(1)) : angle.turned(1);
}

template <class T>
HWY_INLINE Vector<T> tan(Vector<T> x) {
  const Angle<T> angle(x);
  const Mask<T> odd = Angle<T>::is_odd(angle.quarters);
  const Vector<T> result = flip_sign(select(odd, -angle.cosine, angle.sine) / select(odd, angle.sine, angle.cosine), x);
  return any(angle.hard) ? select(angle.hard, REEL_LANEWISE(tan, x), result) : result;
}

template <class T, class V = Vector<T> >
HWY_INLINE V atan2(Vector<T> y, Vector<T> x) {
  constexpr auto kHalfPi = Series<T>::kHalfPi;
  const Mask<T> steep = abs(y) > abs(x);
  const V ratio = select(steep, abs(x), abs(y)) / select(steep, abs(y), abs(x));
  const V t = select(abs(x) == abs(y), sign(abs(x)), ratio);  // Two zeros, or two infinities, have no ratio.
  const V octant = fma(polynomial(t * t, Series<T>::kAtan), t * t * t, t);
  const V quadrant = select(steep, V(kHalfPi[0]) - (octant - V(kHalfPi[1])), octant);
  const Mask<T> left = copysign(V(1), x) < V(0);
  return flip_sign(select(left, V(2 * kHalfPi[0]) - (quadrant - V(2 * kHalfPi[1])), quadrant), y);
}

template <class T, class V = Vector<T> >
HWY_INLINE V atan(Vector<T> x) {
  return atan2(x, V(1));
}

template <class T, class V = Vector<T> >
HWY_INLINE V asin(Vector<T> x) {
  return atan2(x, sqrt(fma(-x, x, V(1))));
}

template <class T, class V = Vector<T> >
HWY_INLINE V acos(Vector<T> x) {
  return atan2(sqrt(fma(-x, x, V(1))), x);
}

#endif

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
