// A naive host array for references. It shares no code with Reel's layouts, loops or formulas.
#pragma once
#include <reel/reel.h>

#include <complex>
#include <functional>
#include <random>
#include <vector>

namespace reel::test {

/// Wide enough for every int64, and more precise than float64.
using Real = long double;
using Value = std::complex<Real>;
using Values = std::vector<Value>;
/// Sizes, or the coordinates of one element.
using Ints = std::vector<int64_t>;

struct Array {
  Ints shape;
  Values values;  ///< In row-major order.

  int64_t rank() const { return std::ssize(shape); }
  /// `axis`, counted from the front.
  size_t resolve(int64_t axis) const { return static_cast<size_t>(axis < 0 ? axis + rank() : axis); }
  /// The element that broadcasting puts at `at`, which may have more axes.
  Value operator()(const Ints& at) const;
};

int64_t count(const Ints& shape);
Ints broadcast(const Ints& a, const Ints& b);

/// Visits every position of `shape` in row-major order.
void for_each_position(const Ints& shape, const std::function<void(const Ints&)>& visit);
Array generate(const Ints& shape, const std::function<Value(Ints)>& element);

/// Replaces each group of elements that differ only along `axes` with one value.
Array reduce(const Array& x, const Ints& axes, bool keepdims, const std::function<Value(const Values&)>& combine);
/// Replaces each line along `axis` with one of the same length. A 0-D array is one line.
Array map_lines(const Array& x, int64_t axis, const std::function<Values(const Values&)>& transform);

Array to_array(const Tensor& x);
/// Rounds floats, truncates and wraps integers, and drops the imaginary parts of real dtypes.
Tensor to_tensor(const Array& x, DType dtype, Device device = {});

/// The same draws with every standard library, which its distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed = 1) : bits_(seed) {}

  /// In [low, high).
  int64_t integer(int64_t low, int64_t high);
  double uniform(double low, double high);
  Ints permutation(int64_t size);
  /// One value from the middle of each of `size` equal parts of the range, shuffled: none is close to another.
  std::vector<double> spread(int64_t size, double low, double high);

  /// Such values on the test device. A complex dtype gets two sets of them.
  Tensor distinct(const Ints& shape, DType dtype = float64, double low = -2, double high = 2);
  /// Integers in [low, high) on the test device.
  Tensor integers(const Ints& shape, int64_t low, int64_t high, DType dtype = int64);

 private:
  std::mt19937_64 bits_;
};

enum class Arrangement : uint8_t { contiguous, transposed, stepped, reversed, misaligned };
inline constexpr std::array kArrangements{Arrangement::contiguous, Arrangement::transposed, Arrangement::stepped,
                                          Arrangement::reversed, Arrangement::misaligned};
std::ostream& operator<<(std::ostream& stream, Arrangement arrangement);

/// An untracked copy of `x` that lies differently in memory. Its gaps hold a value that no test expects.
Tensor arranged(const Tensor& x, Arrangement arrangement);

}  // namespace reel::test
