// A Highway vector with operators, and with loads and stores that stop at the end of an array.
// Like Highway's own "-inl" headers, this is included once per target, inside <hwy/foreach_target.h>'s loop.
#if defined(REEL_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_VECTOR_INL_H
#undef REEL_CPU_VECTOR_INL_H
#else
#define REEL_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>
#include <reel/core/element.h>

#include <array>
#include <cstring>

/// Follows the parameters of a lambda that handles vectors.
#define REEL_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Whether this target only emulates vectors. Its rounding and 16-bit conversions are inexact, and it has no fma.
inline constexpr bool kEmulated = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;

template <class T>
struct Vector {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  hn::Vec<Tag> raw;

  Vector() = default;
  HWY_INLINE explicit Vector(T value) : raw(hn::Set(Tag(), value)) {}
  HWY_INLINE Vector(hn::Vec<Tag> lanes) : raw(lanes) {}  // NOLINT(google-explicit-constructor)
};

template <class T>
struct Mask {
  hn::Mask<hn::ScalableTag<T>> raw;
};

#define REEL_OPERATOR(Result, symbol, Operand, expression)               \
  template <class T>                                                     \
  HWY_INLINE Result<T> operator symbol(Operand<T> lhs, Operand<T> rhs) { \
    const auto a = lhs.raw;                                              \
    const auto b = rhs.raw;                                              \
    return {expression};                                                 \
  }
REEL_OPERATOR(Vector, +, Vector, hn::Add(a, b))
REEL_OPERATOR(Vector, -, Vector, hn::Sub(a, b))
REEL_OPERATOR(Vector, *, Vector, hn::Mul(a, b))
REEL_OPERATOR(Vector, /, Vector, hn::Div(a, b))
REEL_OPERATOR(Mask, ==, Vector, hn::Eq(a, b))
REEL_OPERATOR(Mask, !=, Vector, hn::Not(hn::Eq(a, b)))  // Highway's own is false for NaN on some targets.
REEL_OPERATOR(Mask, <, Vector, hn::Lt(a, b))
REEL_OPERATOR(Mask, <=, Vector, hn::Le(a, b))
REEL_OPERATOR(Mask, >, Vector, hn::Gt(a, b))
REEL_OPERATOR(Mask, >=, Vector, hn::Ge(a, b))
REEL_OPERATOR(Mask, &&, Mask, hn::And(a, b))
REEL_OPERATOR(Mask, ||, Mask, hn::Or(a, b))
REEL_OPERATOR(Mask, !=, Mask, hn::Xor(a, b))
#undef REEL_OPERATOR

template <class T>
HWY_INLINE Vector<T> operator-(Vector<T> x) {
  return hn::Neg(x.raw);
}
template <class T>
HWY_INLINE Mask<T> operator!(Mask<T> mask) {
  return {hn::Not(mask.raw)};
}
template <class T>
HWY_INLINE bool any(Mask<T> mask) {
  return !hn::AllFalse(hn::ScalableTag<T>(), mask.raw);
}
template <class T>
HWY_INLINE Vector<T> select(Mask<T> mask, Vector<T> if_true, Vector<T> if_false) {
  return hn::IfThenElse(mask.raw, if_true.raw, if_false.raw);
}
template <class T>
HWY_INLINE Mask<T> is_nan(Vector<T> x) {
  if constexpr (std::is_floating_point_v<T>) {
    return {hn::IsNaN(x.raw)};
  } else {
    return {hn::FirstN(hn::ScalableTag<T>(), 0)};
  }
}
template <class T>
HWY_INLINE Vector<T> fma(Vector<T> a, Vector<T> b, Vector<T> c) {
  if constexpr (std::is_floating_point_v<T>) {
    return hn::MulAdd(a.raw, b.raw, c.raw);
  } else {
    return a * b + c;
  }
}
template <class T>
HWY_INLINE T first_lane(Vector<T> x) {
  return hn::GetLane(x.raw);
}

/// Combines all the lanes, in a tree, with a commutative function of two vectors. Every lane holds the result.
template <class T, class Combine>
HWY_INLINE Vector<T> fold(Vector<T> x, [[maybe_unused]] const Combine& combine) {
#if HWY_TARGET != HWY_SCALAR
  const typename Vector<T>::Tag tag;
  if constexpr (Vector<T>::kLanes > 8) x = combine(x, Vector<T>(hn::Reverse(tag, x.raw)));
  if constexpr (Vector<T>::kLanes > 4) x = combine(x, Vector<T>(hn::Reverse8(tag, x.raw)));
  if constexpr (Vector<T>::kLanes > 2) x = combine(x, Vector<T>(hn::Reverse4(tag, x.raw)));
  x = combine(x, Vector<T>(hn::Reverse2(tag, x.raw)));
#endif
  return x;
}

struct Plus {
  template <class T>
  HWY_INLINE Vector<T> operator()(Vector<T> a, Vector<T> b) const {
    return a + b;
  }
};

/// Stands for a count of lanes where it is all of them. Any other count is an integer from 1 to all.
struct Whole {};

/// The cast spares Highway a test for a count of more than 255.
template <class Tag>
HWY_INLINE hn::Mask<Tag> first_lanes(Tag tag, int64_t count) {
  return hn::FirstN(tag, static_cast<uint8_t>(count));
}

/// `x` in the first `count` lanes and `rest` in the others.
template <class T>
HWY_INLINE Vector<T> pad(Vector<T> x, int64_t count, Vector<T> rest) {
  return hn::IfThenElse(first_lanes(hn::ScalableTag<T>(), count), x.raw, rest.raw);
}
template <class T>
HWY_INLINE Vector<T> pad(Vector<T> x, Whole /*count*/, Vector<T> /*rest*/) {
  return x;
}

/// Whether one instruction loads part of a vector of `T`.
template <class T>
inline constexpr bool kLoadsParts = !HWY_MEM_OPS_MIGHT_FAULT || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4);

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const hn::TFromD<Tag>* from, Whole /*count*/) {
  return hn::LoadU(tag, from);
}
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  using T = hn::TFromD<Tag>;
  if constexpr (kLoadsParts<T>) {
    return hn::MaskedLoad(first_lanes(tag, count), tag, from);
  } else {
    std::array<T, hn::MaxLanes(Tag())> lanes{};
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = static_cast<int64_t>(i) < count ? from[i] : T(0);
    return hn::LoadU(tag, lanes.data());
  }
}

template <class Tag>
HWY_INLINE void store_lanes(Tag tag, hn::Vec<Tag> x, hn::TFromD<Tag>* to, Whole /*count*/) {
  hn::StoreU(x, tag, to);
}
template <class Tag>
HWY_INLINE void store_lanes(Tag tag, hn::Vec<Tag> x, hn::TFromD<Tag>* to, int64_t count) {
#if !HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  hn::BlendedStore(x, first_lanes(tag, count), tag, to);
#else
  // By halves: AVX2's masked store is microcoded on AMD's processors.
  constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2;
  if (count > 2 * kHalf - 1) return hn::StoreU(x, tag, to);
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kHalf > 0) {
    const hn::Half<Tag> half;
    if (count <= kHalf) return store_lanes(half, hn::LowerHalf(half, x), to, count);
    hn::StoreU(hn::LowerHalf(half, x), half, to);
    store_lanes(half, hn::UpperHalf(half, x), to + kHalf, count - kHalf);
  }
#endif
#endif
}

/// The type in which elements stored as `S` are worked on.
template <class S>
using Wide = std::conditional_t<kIsHalf<S>, float, S>;

/// Reads `count` elements, and leaves zeros in the other lanes.
template <class S, class Count = Whole>
HWY_INLINE Vector<Wide<S>> load(const S* from, Count count = {}) {
  using Tag = hn::ScalableTag<Wide<S>>;
  if constexpr (kIsHalf<S>) {
    const hn::Rebind<uint16_t, Tag> narrow;
    const auto bits = load_lanes(narrow, &from->bits, count);
    if constexpr (kEmulated) {
      std::array<S, Vector<float>::kLanes> halves;
      std::array<float, Vector<float>::kLanes> floats;
      hn::StoreU(bits, narrow, &halves[0].bits);
      for (size_t i = 0; i < floats.size(); ++i) floats[i] = halves[i];
      return hn::LoadU(Tag(), floats.data());
    } else if constexpr (std::is_same_v<S, Float16>) {
      return hn::PromoteTo(Tag(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits));
    } else {
      return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), bits)));
    }
  } else {
    return load_lanes(Tag(), from, count);
  }
}

/// Writes `count` elements, rounded to nearest, ties to even.
template <class S, class Count = Whole>
HWY_INLINE void store(Vector<Wide<S>> x, S* to, Count count = {}) {
  using Tag = hn::ScalableTag<Wide<S>>;
  if constexpr (kIsHalf<S>) {
    const hn::Rebind<uint16_t, Tag> narrow;
    if constexpr (kEmulated) {
      std::array<S, Vector<float>::kLanes> halves;
      std::array<float, Vector<float>::kLanes> floats;
      hn::StoreU(x.raw, Tag(), floats.data());
      for (size_t i = 0; i < floats.size(); ++i) halves[i] = S(floats[i]);
      store_lanes(narrow, hn::LoadU(narrow, &halves[0].bits), &to->bits, count);
    } else if constexpr (std::is_same_v<S, Float16>) {
      store_lanes(narrow, hn::BitCast(narrow, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), x.raw)), &to->bits,
                  count);
    } else {  // Highway's own demotion truncates.
      const hn::RebindToUnsigned<Tag> words;
      const auto bits = hn::BitCast(words, x.raw);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7FFF)));
      const auto quiet = hn::Or(bits, hn::Set(words, 0x00400000));
      const auto chosen = hn::IfThenElse(hn::RebindMask(words, is_nan(x).raw), quiet, rounded);
      store_lanes(narrow, hn::TruncateTo(narrow, hn::ShiftRight<16>(chosen)), &to->bits, count);
    }
  } else {
    store_lanes(Tag(), x.raw, to, count);
  }
}

/// Writes `count` truth values as bytes of 0 or 1.
template <class T, class Count = Whole>
HWY_INLINE void store(Mask<T> mask, uint8_t* to, Count count = {}) {
  const hn::RebindToUnsigned<hn::ScalableTag<T>> words;
  const hn::Rebind<uint8_t, hn::ScalableTag<T>> bytes;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(words, mask.raw), hn::Set(words, 1));
  store_lanes(bytes, hn::TruncateTo(bytes, ones), to, count);
}

/// Calls `body(start, lanes)` for each vector of `T` in an array of `count`; `lanes` is `Whole` but for the tail.
template <class T, class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t start = 0;
  for (; start + Vector<T>::kLanes <= count; start += Vector<T>::kLanes) body(start, Whole{});
  if constexpr (Vector<T>::kLanes > 1) {
    if (start < count) body(start, count - start);
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
