// A naive reference for general indices, a source of random ones, and what each is held to.
#pragma once
#include <support/array.h>

namespace reel::test {

using Items = std::vector<Index>;

/// What an index takes from a tensor.
struct Picked {
  Ints shape;
  Ints positions;  ///< The row-major position in the tensor of each element of the result.
  bool is_view = true;
};

/// NumPy's rules, with integers applied first. The index must be valid.
Picked naive_index(const Ints& shape, const Items& items);

/// A valid index with items of every kind. Its tensors are on the test device, in any layout.
Items random_index(const Ints& shape, Random& random);

std::string describe(const Items& items);

/// Checks the values, the aliasing and the gradient of a read, and then plain and accumulating writes with theirs.
void check_index(const Ints& shape, const Items& items, const Picked& expected, Arrangement arrangement);

}  // namespace reel::test
