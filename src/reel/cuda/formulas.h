// The formulas of formulas.def, chosen at run time inside a kernel. All threads take the same branch, so the choice
// costs one jump, and a formula is compiled once per type instead of once per kind of kernel.
#pragma once
#include <reel/core/element.h>
#include <reel/core/formula.h>
#include <reel/core/scalar_math.h>
#include <reel/cuda/pack.h>

namespace reel::math {

template <Formula kFormula, class V>
struct Body;

#define REEL_FORMULA(name, inputs, domain, ...) \
  template <class V>                            \
  struct Body<Formula::name, V> {               \
    static REEL_DEVICE auto apply __VA_ARGS__   \
  };
#include <reel/core/formulas.def>
#undef REEL_FORMULA

}  // namespace reel::math

namespace reel::cuda {

/// Not one of the formulas: it leaves the first input as it is, which makes a map a cast.
inline constexpr auto kIdentity = static_cast<Formula>(kFormulaTraits.size());

template <class V>
inline constexpr Domain kDomainOf = kIsComplex<V>                 ? kComplex
                                    : std::is_floating_point_v<V> ? kFloats
                                                                  : kIntegers;

template <Formula kFormula, int kArity, class V, int kCount, int kInputs>
REEL_DEVICE void apply_formula(Pack<V, kCount> (&inputs)[kInputs]) {
  using Body = math::Body<kFormula, V>;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kArity == 1) {
      inputs[0][i] = static_cast<V>(Body::apply(inputs[0][i]));
    } else if constexpr (kArity == 2) {
      inputs[0][i] = static_cast<V>(Body::apply(inputs[0][i], inputs[1][i]));
    } else {
      inputs[0][i] = static_cast<V>(Body::apply(inputs[0][i], inputs[1][i], inputs[2][i]));
    }
  }
}

/// Replaces `inputs[0]` with the results, a predicate's as 0 or 1. The formula takes from `kFewest` to `kInputs`
/// inputs.
template <int kFewest, class V, int kCount, int kInputs>
REEL_DEVICE void evaluate(Formula formula, Pack<V, kCount> (&inputs)[kInputs]) {
  switch (formula) {
#define REEL_FORMULA(name, arity, domain, ...)                                             \
  case Formula::name:                                                                      \
    if constexpr ((arity) >= kFewest && (arity) <= kInputs && ((domain) & kDomainOf<V>)) { \
      apply_formula<Formula::name, arity>(inputs);                                         \
    }                                                                                      \
    break;
#include <reel/core/formulas.def>
#undef REEL_FORMULA
  }
}

}  // namespace reel::cuda
