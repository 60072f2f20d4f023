// The op table. A row says what one public op should give, and table_test.cpp holds it to that for every dtype, layout
// and order of derivative. To run one row: reel_tests "[table]" -c NAME.
#pragma once
#include <support/array.h>

#include <optional>
#include <string>

namespace reel::test {

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<Array>;

/// What an op makes of one category of dtype.
enum class Gives : uint8_t { same, real_part, as_bool, as_int64, as_float32, type_error };

struct Typing {
  Gives bools = Gives::same;
  Gives integers = Gives::same;
  Gives floats = Gives::same;
  Gives complexes = Gives::same;

  /// The result's dtype, or nothing if `dtype` is refused.
  std::optional<DType> result(DType dtype) const;

  constexpr Typing without_bools() const { return {Gives::type_error, integers, floats, complexes}; }
  constexpr Typing without_complex() const { return {bools, integers, floats, Gives::type_error}; }
};

inline constexpr Typing kAnyDType{};
inline constexpr Typing kNumbers = kAnyDType.without_bools();
inline constexpr Typing kOrdered = kAnyDType.without_complex();
inline constexpr Typing kRealNumbers = kNumbers.without_complex();
inline constexpr Typing kToInexact{Gives::as_float32, Gives::as_float32};
inline constexpr Typing kToFloat = kToInexact.without_complex();
inline constexpr Typing kToBool{Gives::as_bool, Gives::as_bool, Gives::as_bool, Gives::as_bool};
inline constexpr Typing kToPositions{Gives::as_int64, Gives::as_int64, Gives::as_int64, Gives::type_error};

/// Where an argument's values lie. Integers lie in a range four times as wide.
struct Range {
  double low = -2;
  double high = 2;
  bool either_sign = false;  ///< Half of the values are negated, which keeps a divisor away from zero.
  bool with_zeros = false;   ///< A third of the values are zero.
};
inline constexpr Range kPositive{0.25, 3};
inline constexpr Range kNonzero{.low = 0.5, .high = 2, .either_sign = true};
inline constexpr Range kInsideUnit{-0.9, 0.9};
inline constexpr Range kSparse{.with_zeros = true};

struct Argument {
  enum class Kind : uint8_t { data, index, mask };

  Ints shape;
  Range range{};
  Kind kind = Kind::data;
};

/// Integers in [low, high). They are int64 or int32, by turns.
inline Argument indices(Ints shape, int64_t low, int64_t high) {
  return {std::move(shape), {static_cast<double>(low), static_cast<double>(high)}, Argument::Kind::index};
}
inline Argument mask(Ints shape) { return {std::move(shape), {}, Argument::Kind::mask}; }

/// One way of calling an op. The call owns its tensors, and should move them into an op that can reuse their memory.
struct Case {
  std::string label;
  std::vector<Argument> arguments;
  std::function<Tensor(Tensors)> call;
  std::function<Array(const Arrays&)> reference;
};

/// How far a float result may be from the reference.
enum class Accuracy : uint8_t {
  exact,       ///< The op only moves or selects values.
  relative,    ///< A few roundings of the result.
  cancelling,  ///< A few roundings of the result or of 1, whichever is larger.
  averaging    ///< The same, for a mean of values up to 2 whose weights a GPU's tensor cores take in 16 bits.
};

struct Row {
  std::string name;  ///< As the op's errors give it.
  Typing typing;
  Accuracy accuracy;
  std::vector<Case> cases;  ///< The first must be small, not empty, and smooth where there is a gradient.

  /// Elementwise ops also get every special value, and those of two operands every pair of dtypes, and scalars.
  bool is_elementwise = false;
  Tensor (*binary)(const Operand&, const Operand&) = nullptr;

  bool takes_cpu_operands = false;  ///< Beside a first operand on a GPU.
};

using Family = std::vector<Row> (*)();

inline std::vector<Family>& families() {
  static std::vector<Family> all;
  return all;
}

/// Each file of the table ends with `const InTable kFamily(its_rows);`.
struct InTable {
  explicit InTable(Family family) { families().push_back(family); }
};

}  // namespace reel::test
