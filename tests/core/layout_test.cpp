// Layout's shortcuts, against a list of every element's offset.
#include <support/array.h>
#include <support/test.h>

#include <algorithm>

namespace reel::test {
namespace {

Ints offsets(const Layout& layout) {
  Ints result;
  for_each_position(layout.shape, [&](const Ints& at) {
    result.push_back(layout.offset);
    for (int axis = 0; axis < layout.rank(); ++axis) result.back() += at[axis] * layout.strides[axis];
  });
  return result;
}

bool is_run(const Ints& list) {
  return std::ranges::adjacent_find(list, [](int64_t a, int64_t b) { return b != a + 1; }) == list.end();
}

// What a few view ops can make of a [4, 3, 4] array.
Layout random_view(Random& random) {
  Layout layout = Layout::row_major({4, 3, 4});
  for (int64_t left = random.integer(0, 4); left > 0 && layout.rank() > 0 && layout.numel() > 0; --left) {
    const auto axis = static_cast<int>(random.integer(0, layout.rank()));
    const int64_t size = layout.shape[axis];
    const int64_t start = random.integer(0, size);
    const int64_t step = random.integer(1, 3);
    switch (random.integer(0, 5)) {
      case 0: layout = layout.selected(axis, start); break;
      case 1: layout = layout.sliced(axis, start, random.integer(0, (size - start - 1) / step + 2), step); break;
      case 2: layout = layout.sliced(axis, start, start / step + 1, -step); break;
      case 3: layout = layout.permuted(random.permutation(layout.rank())); break;
      default: layout = layout.sliced(axis, start, 1).expanded(layout.shape.with(axis, step + 1));
    }
  }
  return layout;
}

Shape random_factors(int64_t product, Random& random) {
  Shape shape;
  while (product > 1) {
    const int64_t factor = random.integer(shape.rank() < 3 ? 1 : 2, product + 1);
    if (product % factor != 0) continue;
    shape.push_back(factor);
    product /= factor;
  }
  return shape;
}

// The only strides that could give `shape` these offsets are the distances to the first neighbours.
bool has_strides(const Ints& list, const Shape& shape) {
  Layout guess = Layout::row_major(shape);
  guess.offset = list[0];
  for (int axis = 0; axis < shape.rank(); ++axis) {
    guess.strides[axis] = shape[axis] == 1 ? 0 : list[guess.strides[axis]] - list[0];
  }
  return offsets(guess) == list;
}

}  // namespace

TEST_CASE("Views of a layout visit the expected offsets", "[core]") {
  const Layout layout = Layout::row_major({2, 3});
  CHECK(offsets(layout) == Ints{0, 1, 2, 3, 4, 5});
  CHECK(offsets(layout.selected(1, 2)) == Ints{2, 5});
  CHECK(offsets(layout.sliced(1, 2, 2, -2)) == Ints{2, 0, 5, 3});
  CHECK(offsets(layout.sliced(0, 1, 1, INT64_MAX)) == Ints{3, 4, 5});
  CHECK(offsets(layout.permuted({1, 0})) == Ints{0, 3, 1, 4, 2, 5});
  CHECK(offsets(layout.selected(0, 1).expanded({2, 3})) == Ints{3, 4, 5, 3, 4, 5});
}

TEST_CASE("A layout knows its own properties", "[core]") {
  Random random;
  for (int trial = 0; trial < 1500; ++trial) {
    const Layout layout = random_view(random);
    CAPTURE(layout.shape, layout.strides, layout.offset);
    const Ints list = offsets(layout);
    Ints sorted = list;
    std::ranges::sort(sorted);
    REQUIRE(layout.numel() == std::ssize(list));
    REQUIRE(layout.is_contiguous() == is_run(list));
    REQUIRE(layout.repeats() == (std::ranges::adjacent_find(sorted) != sorted.end()));
    REQUIRE(layout.is_dense() == (list.empty() || (is_run(sorted) && list[0] == sorted[0])));
    if (list.empty()) continue;
    REQUIRE(layout.extent().first == sorted.front());
    REQUIRE(layout.extent().last == sorted.back());
  }
}

TEST_CASE("A reshape is a view exactly when strides can express it", "[core]") {
  Random random;
  int views = 0;
  int copies = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Layout layout = random_view(random);
    if (layout.numel() == 0) continue;
    const Shape shape = random_factors(layout.numel(), random);
    CAPTURE(layout.shape, layout.strides, shape);
    const std::optional<Layout> view = layout.reshaped(shape);
    REQUIRE(view.has_value() == has_strides(offsets(layout), shape));
    if (view) REQUIRE(offsets(*view) == offsets(layout));
    ++(view ? views : copies);
  }
  CHECK(std::min(views, copies) > 300);
}

TEST_CASE("The overlap test never misses a shared element", "[core]") {
  Random random;
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout a = random_view(random);
    const Layout b = random_view(random);
    CAPTURE(a.shape, a.strides, a.offset, b.shape, b.strides, b.offset);
    const Ints ours = offsets(a);
    const Ints theirs = offsets(b);
    if (std::ranges::find_first_of(ours, theirs) != ours.end()) REQUIRE(a.may_overlap(b));
    if (!ours.empty()) REQUIRE(a.same_elements(b) == (a.shape == b.shape && ours == theirs));
  }
  const Layout matrix = Layout::row_major({4, 3});
  CHECK_FALSE(matrix.selected(0, 0).may_overlap(matrix.selected(0, 1)));
  CHECK_FALSE(matrix.selected(1, 0).may_overlap(matrix.selected(1, 2)));
}

}  // namespace reel::test
