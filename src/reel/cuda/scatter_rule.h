// How the values that meet in one element of a table combine. All threads take the same branch, so a kernel is compiled
// once per type instead of once per rule.
#pragma once
#include <reel/core/sort_key.h>
#include <reel/cuda/pack.h>
#include <reel/cuda/product.h>

namespace reel::cuda {

/// A `Combine` for elements of an inexact type, or for the integers as wide as an unsigned one. Kernels rely on its
/// being associative, and on no more.
template <class T>
class ScatterRule {
  static constexpr bool kIsInteger = std::is_integral_v<T>;

 public:
  using Element = T;
  /// Integers wrap, so a wider sum would end with the same bits.
  using Partial = std::conditional_t<kIsInteger, T, Accumulation<T>>;

  ScatterRule(Combine how, DType dtype) : how_(how) {
    if (dtype == bool_ && how == Combine::add) how_ = Combine::max;
    mirrored_ = how_ == Combine::min;
    if (how_ == Combine::product) {
      identity_ = Partial(1);
    } else if (how_ == Combine::add || how_ == Combine::assign) {
      identity_ = math::negate(Partial(0));  // Adding 0.0 would change -0.0.
    } else if constexpr (kIsInteger) {
      const auto lowest = static_cast<T>(dtype == bool_ || dtype == uint8 ? 0 : T{1} << (8 * sizeof(T) - 1));
      identity_ = mirrored_ ? static_cast<T>(~lowest) : lowest;
    } else if constexpr (!kIsComplex<T>) {
      identity_ = (mirrored_ ? 1 : -1) * std::numeric_limits<Partial>::infinity();
    }
  }

  /// An assignment needs no old element, and its `identity` is one only where a value follows it.
  REEL_PORTABLE bool assigns() const { return how_ == Combine::assign; }

  template <int N = 1>
  REEL_DEVICE Pack<Partial, N> identity() const {
    Pack<Partial, N> result;
#pragma unroll
    for (int n = 0; n < N; ++n) result[n] = identity_;
    return result;
  }

  /// Whether an update with `result` can be left out.
  REEL_DEVICE bool changes_nothing(Partial result) const { return !assigns() && same_bits(result, identity_); }

  template <int N, class Later>
  REEL_DEVICE Pack<Partial, N> combine(Pack<Partial, N> earlier, const Pack<Later, N>& later) const {
    const auto each = [&](auto operation) {
#pragma unroll
      for (int n = 0; n < N; ++n) earlier[n] = operation(earlier[n], convert<Partial>(later[n]));
    };
    if (how_ == Combine::add) {
      each([](Partial a, Partial b) { return math::plus(a, b); });
    } else if (how_ == Combine::product) {
      each([](Partial a, Partial b) { return multiply(a, b); });
    } else {
      each([&](Partial a, Partial b) { return !assigns() && prevails(a, b) ? a : b; });
    }
    return earlier;
  }

  REEL_DEVICE Partial combine(Partial earlier, Partial later) const {
    return combine(Pack<Partial, 1>{{earlier}}, Pack<Partial, 1>{{later}})[0];
  }

  /// Elements of the table, once combined with the results for their values.
  template <int N>
  REEL_DEVICE Pack<T, N> update(Pack<T, N> old, const Pack<Partial, N>& results) const {
    Pack<Partial, N> partials;
#pragma unroll
    for (int n = 0; n < N; ++n) partials[n] = convert<Partial>(old[n]);
    partials = combine(partials, results);
#pragma unroll
    for (int n = 0; n < N; ++n) old[n] = convert<T>(partials[n]);
    return old;
  }

  REEL_DEVICE T update(T old, Partial result) const { return update(Pack<T, 1>{{old}}, Pack<Partial, 1>{{result}})[0]; }

 private:
  /// Whether `earlier` is the maximum or minimum of the two.
  REEL_DEVICE bool prevails(Partial earlier, Partial later) const {
    if constexpr (kIsInteger) {
      // The identity, which never prevails, becomes zero.
      return (earlier ^ identity_) >= (later ^ identity_);
    } else if constexpr (kIsComplex<T>) {
      return false;
    } else {
      return math::is_nan(earlier) || (mirrored_ ? earlier < later : earlier > later);
    }
  }

  template <class Number>
  static REEL_DEVICE bool same_bits(Number a, Number b) {
    if constexpr (kIsComplex<Number>) {
      return same_bits(a.re, b.re) && same_bits(a.im, b.im);
    } else {
      return std::bit_cast<SortKey<Number>>(a) == std::bit_cast<SortKey<Number>>(b);
    }
  }

  Combine how_;
  bool mirrored_;
  Partial identity_{};
};

/// Calls `visitor` with the `ScatterRule` of `call`.
template <class Visitor>
void visit_rule(const ScatterCall& call, Visitor&& visitor) {
  visit_dtype(call.picks.dtype, [&]<class T>() {
    visitor(ScatterRule<std::conditional_t<std::is_integral_v<T>, SortKey<T>, T>>(call.combine, call.picks.dtype));
  });
}

}  // namespace reel::cuda
