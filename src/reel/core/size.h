// The arithmetic of shape rules. A size is a number or a symbol, and one rule serves both through these functions.
#pragma once
#include <reel/core/shape.h>

namespace REEL_PUBLIC reel {
namespace sizes {

/// Symbols lie thinly in one band of very negative integers, so that plain C++ arithmetic on one gives no valid size.
inline constexpr int64_t kSymbolBand = int64_t{1} << 50;
constexpr bool is_symbol(int64_t size) { return size <= -kSymbolBand && size > -2 * kSymbolBand; }

enum class Operation : uint8_t { add, multiply, floor_divide, min, max };

/// Gives the symbols that it has made their meaning, for as long as it lives.
class Solver {
 public:
  Solver() = default;
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver();

  /// False if the two can never be equal; otherwise they are bound to be from now on.
  virtual bool unify(int64_t a, int64_t b) = 0;
  virtual bool may_be_at_most(int64_t a, int64_t b) = 0;
  virtual int64_t combine(Operation operation, int64_t a, int64_t b) = 0;
  /// In its simplest form, given what has been unified: a number if it is known.
  virtual int64_t resolved(int64_t symbol) = 0;
  virtual std::string name(int64_t symbol) = 0;

  /// Null unless a living solver made it.
  static Solver* find(int64_t symbol);
  /// The solver of the symbols among the two. Throws if there is none, or if there are two.
  static Solver& of(int64_t a, int64_t b);

 protected:
  int64_t new_symbol();

 private:
  std::vector<int64_t> symbols_;
};

[[noreturn]] void throw_overflow(const char* op);

constexpr bool any_symbol(int64_t a, int64_t b) { return (a | b) < 0 && (is_symbol(a) || is_symbol(b)); }

/// Whether two sizes that must be equal are, or can be.
inline bool match(int64_t a, int64_t b) { return a == b || (any_symbol(a, b) && Solver::of(a, b).unify(a, b)); }
bool match(const Shape& a, const Shape& b);

/// Whether `a <= b` holds, or can. What cannot be told of symbols is checked when the op runs.
inline bool at_most(int64_t a, int64_t b) { return any_symbol(a, b) ? Solver::of(a, b).may_be_at_most(a, b) : a <= b; }

inline bool below(int64_t a, int64_t b) {
  return any_symbol(a, b) ? at_most(Solver::of(a, b).combine(Operation::add, a, 1), b) : a < b;
}

inline int64_t add(const char* op, int64_t a, int64_t b) {
  if (any_symbol(a, b)) return Solver::of(a, b).combine(Operation::add, a, b);
  if (__builtin_add_overflow(a, b, &a)) throw_overflow(op);
  return a;
}

inline int64_t multiply(const char* op, int64_t a, int64_t b) {
  if (any_symbol(a, b)) return Solver::of(a, b).combine(Operation::multiply, a, b);
  if (__builtin_mul_overflow(a, b, &a)) throw_overflow(op);
  return a;
}

inline int64_t subtract(const char* op, int64_t a, int64_t b) { return add(op, a, multiply(op, b, -1)); }

/// Rounds down. The divisor is positive.
inline int64_t floor_divide(int64_t a, int64_t b) {
  if (any_symbol(a, b)) return Solver::of(a, b).combine(Operation::floor_divide, a, b);
  return a / b - int64_t{a % b < 0};
}

/// Whether the positive `divisor` divides `size`, or can; then it is bound to.
inline bool divides(int64_t divisor, int64_t size) {
  return match(multiply("shape", floor_divide(size, divisor), divisor), size);
}

inline int64_t min(int64_t a, int64_t b) {
  return any_symbol(a, b) ? Solver::of(a, b).combine(Operation::min, a, b) : a < b ? a : b;
}

inline int64_t max(int64_t a, int64_t b) {
  return any_symbol(a, b) ? Solver::of(a, b).combine(Operation::max, a, b) : a < b ? b : a;
}

/// The product of the sizes of axes [begin, end).
inline int64_t product(const char* op, const Shape& shape, int begin, int end) {
  int64_t result = 1;
  for (int axis = begin; axis < end; ++axis) result = multiply(op, result, shape[axis]);
  return result;
}

/// The number of elements. Throws for a negative size, and for a product that comes near overflow.
int64_t count(const char* op, const Shape& shape);

/// A position on an axis of `size` that counts from the end if it is negative, counted from the front.
inline int64_t from_front(const char* op, int64_t position, int64_t size) {
  // No axis is longer than this, and no difference of two results overflows.
  constexpr int64_t kFarthest = int64_t{1} << 59;
  position = position < -kFarthest ? -kFarthest : position > kFarthest ? kFarthest : position;
  if (!any_symbol(position, size)) return position < 0 ? position + size : position;
  return add(op, position, multiply(op, size, min(max(subtract(op, 0, position), 0), 1)));
}

/// How many of 0, `step`, 2 * `step`, ... are less than `distance`. The step is positive.
inline int64_t steps(const char* op, int64_t distance, int64_t step) {
  constexpr int64_t kLongest = int64_t{1} << 61;  // Past any distance, and far from overflow in an expression.
  step = step < kLongest ? step : kLongest;
  return max(step == 1 ? distance : add(op, floor_divide(add(op, distance, -1), step), 1), 0);
}

/// Widens `shape` to what it and `other` broadcast to, by NumPy's rule. False if they do not. A symbol is never taken
/// for a 1 that stretches.
bool broadcast(Shape& shape, const Shape& other);

/// Whether `shape` broadcasts to exactly `target`.
bool fits(const Shape& shape, const Shape& target);

/// The number, or an expression such as "s0 + 1".
std::string text(int64_t size);

}  // namespace sizes
}  // namespace reel
