// The arithmetic of shape rules. A size is a number or a symbol, and one rule serves both through these functions.
#pragma once
#include <reel/core/shape.h>

#include <limits>

namespace REEL_PUBLIC reel {
namespace sizes {

/// Symbols take the most negative integers, so a number pays for them with one sign test.
constexpr int64_t symbol(uint32_t id) { return std::numeric_limits<int64_t>::min() + id; }
constexpr bool is_symbol(int64_t size) { return size <= symbol(std::numeric_limits<uint32_t>::max()); }

/// Gives symbols their meaning on the thread that made it, for as long as it lives. Without one they are refused.
class Solver {
 public:
  Solver();
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver();

  /// False if the two can never be equal; otherwise they are bound to be from now on.
  virtual bool unify(int64_t a, int64_t b) = 0;
  virtual int64_t add(int64_t a, int64_t b) = 0;
  virtual int64_t multiply(int64_t a, int64_t b) = 0;
  virtual std::string name(int64_t symbol) const = 0;

  static bool is_active();
  static Solver& current();

 private:
  Solver* outer_;
};

[[noreturn]] void throw_overflow(const char* op);

/// Whether two sizes that must be equal are, or can be.
inline bool match(int64_t a, int64_t b) { return a == b || ((a | b) < 0 && Solver::current().unify(a, b)); }

inline int64_t add(const char* op, int64_t a, int64_t b) {
  if ((a | b) < 0) return Solver::current().add(a, b);
  if (__builtin_add_overflow(a, b, &a)) throw_overflow(op);
  return a;
}

inline int64_t multiply(const char* op, int64_t a, int64_t b) {
  if ((a | b) < 0) return Solver::current().multiply(a, b);
  if (__builtin_mul_overflow(a, b, &a)) throw_overflow(op);
  return a;
}

/// The product of the sizes of axes [begin, end).
inline int64_t product(const char* op, const Shape& shape, int begin, int end) {
  int64_t result = 1;
  for (int axis = begin; axis < end; ++axis) result = multiply(op, result, shape[axis]);
  return result;
}

/// Widens `shape` to what it and `other` broadcast to, by NumPy's rule. False if they do not.
bool broadcast(Shape& shape, const Shape& other);

/// Whether `shape` broadcasts to exactly `target`.
bool fits(const Shape& shape, const Shape& target);

}  // namespace sizes
}  // namespace reel
