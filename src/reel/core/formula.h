// The names and domains of the formulas in formulas.def.
#pragma once
#include <reel/core/dtype.h>

#include <array>

namespace reel {

enum class Formula : uint8_t {
#define REEL_FORMULA(name, ...) name,
#include <reel/core/formulas.def>
#undef REEL_FORMULA
};

/// The numbers that a formula takes, and whether it returns a truth value.
enum Domain : unsigned {
  kIntegers = 1,  ///< With bool.
  kFloats = 2,
  kComplex = 4,
  kPredicate = 8,
  kReals = kIntegers | kFloats,
  kInexact = kFloats | kComplex,
  kNumbers = kReals | kComplex,
};

struct FormulaTraits {
  int inputs;
  unsigned domain;

  constexpr bool is_predicate() const { return (domain & kPredicate) != 0; }
  constexpr bool takes(DType dtype) const {
    return (domain & (is_complex(dtype) ? kComplex : is_floating(dtype) ? kFloats : kIntegers)) != 0;
  }
};

inline constexpr std::array kFormulaTraits{
#define REEL_FORMULA(name, inputs, domain, ...) FormulaTraits{inputs, domain},
#include <reel/core/formulas.def>
#undef REEL_FORMULA
};

constexpr FormulaTraits traits_of(Formula formula) { return kFormulaTraits[static_cast<size_t>(formula)]; }

/// Formulas are compiled for six types: uint8, int32, int64, float32, float64 and complex128. This one serves `dtype`.
constexpr DType compute_dtype(DType dtype) {
  if (dtype <= uint8) return uint8;
  if (dtype <= int32) return int32;
  if (dtype == float16 || dtype == bfloat16) return float32;
  return dtype == complex64 ? complex128 : dtype;
}

}  // namespace reel
