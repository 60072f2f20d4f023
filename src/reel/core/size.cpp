#include <reel/core/fail.h>
#include <reel/core/make_tensor.h>
#include <reel/core/size.h>

#include <mutex>
#include <unordered_map>

namespace reel::sizes {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<int64_t, Solver*> solvers;
  int64_t made = 0;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

int64_t Solver::new_symbol() {
  // A prime, so that adding a usual number to a symbol does not give another.
  constexpr int64_t kSpacing = 100'003;
  const std::lock_guard lock(registry().mutex);
  symbols_.push_back(-kSymbolBand - (1 + registry().made++ % (kSymbolBand / kSpacing - 1)) * kSpacing);
  registry().solvers[symbols_.back()] = this;
  return symbols_.back();
}

Solver::~Solver() {
  const std::lock_guard lock(registry().mutex);
  for (const int64_t symbol : symbols_) registry().solvers.erase(symbol);
}

Solver* Solver::find(int64_t symbol) {
  if (!is_symbol(symbol)) return nullptr;
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().solvers.find(symbol);
  return found != registry().solvers.end() ? found->second : nullptr;
}

Solver& Solver::of(int64_t a, int64_t b) {
  Solver* const first = find(is_symbol(a) ? a : b);
  Solver* const second = find(is_symbol(b) ? b : a);
  if (first == nullptr || second == nullptr) {
    fail<ValueError>(
        "shape",
        "the size {} is negative; if it comes from a symbol, compute with reel::sizes, while the Program lives",
        first == nullptr && is_symbol(a) ? a : b);
  }
  if (first != second) fail<ValueError>("shape", "the sizes are symbols of two different programs");
  return *first;
}

std::string text(int64_t size) {
  Solver* const solver = Solver::find(size);
  return solver != nullptr ? solver->name(size) : std::to_string(size);
}

bool match(const Shape& a, const Shape& b) {
  bool is_equal = a.rank() == b.rank();
  for (int axis = 0; is_equal && axis < a.rank(); ++axis) is_equal = match(a[axis], b[axis]);
  return is_equal;
}

void throw_overflow(const char* op) { fail<ValueError>(op, "the shape is too large: its size overflows 64 bits"); }

int64_t count(const char* op, const Shape& shape) {
  Shape numbers = shape;
  int64_t symbols = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (is_symbol(shape[axis])) symbols = multiply(op, symbols, std::exchange(numbers[axis], 1));
  }
  Strides unused;
  return multiply(op, symbols, lay_out(op, numbers, unused));
}

bool broadcast(Shape& shape, const Shape& other) {
  while (shape.rank() < other.rank()) shape = shape.with_new(0, 1);
  for (int axis = other.rank(); axis-- > 0;) {
    int64_t& size = shape[shape.rank() - other.rank() + axis];
    if (size == 1) {
      size = other[axis];
    } else if (other[axis] != 1) {
      if (!match(size, other[axis])) return false;
      if (other[axis] >= 0) size = other[axis];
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
