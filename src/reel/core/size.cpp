#include <reel/core/fail.h>
#include <reel/core/size.h>

#include <utility>

namespace reel::sizes {
namespace {

REEL_THREAD_LOCAL Solver* innermost = nullptr;

}  // namespace

Solver::Solver() : outer_(std::exchange(innermost, this)) {}

Solver::~Solver() { innermost = outer_; }

Solver& Solver::current() {
  if (innermost == nullptr) fail<ValueError>("shape", "a size is negative");
  return *innermost;
}

bool Solver::is_active() { return innermost != nullptr; }

void throw_overflow(const char* op) { fail<ValueError>(op, "the shape is too large: its size overflows 64 bits"); }

bool broadcast(Shape& shape, const Shape& other) {
  while (shape.rank() < other.rank()) shape = shape.with_new(0, 1);
  for (int axis = 0; axis < other.rank(); ++axis) {
    int64_t& size = shape[shape.rank() - other.rank() + axis];
    if (size == 1) {
      size = other[axis];
    } else if (other[axis] != 1 && !match(size, other[axis])) {
      return false;
    }
  }
  return true;
}

bool fits(const Shape& shape, const Shape& target) {
  const int added = target.rank() - shape.rank();
  if (added < 0) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && !match(shape[axis], target[added + axis])) return false;
  }
  return true;
}

}  // namespace reel::sizes
