#include <reel/core/size.h>
#include <support/test.h>

namespace reel::test {
namespace {

std::optional<Shape> broadcast(Shape a, const Shape& b) {
  return sizes::broadcast(a, b) ? std::optional(a) : std::nullopt;
}

}  // namespace

TEST_CASE("A shape is a value of up to 16 sizes", "[core]") {
  const Shape shape{2, 3, 4};
  CHECK(shape.with(1, 7) == Shape{2, 7, 4});
  CHECK(shape.with_new(3, 7) == Shape{2, 3, 4, 7});
  CHECK(shape.without(0) == Shape{3, 4});
  CHECK(shape != Shape{2, 3});
  CHECK(to_string(Shape{}) == "[]");

  std::vector<int64_t> sizes(kMaxRank, 1);
  sizes.back() = 3;
  const Tensor deepest = counting(sizes);
  CHECK(std::vector<int64_t>(deepest.shape()) == sizes);
  CHECK(sum(deepest + deepest.transpose(0, -1)).item<double>() == 18);
  CHECK_ERROR(ValueError, "at most 16 axes", deepest.unsqueeze(0));
}

TEST_CASE("Shapes broadcast by NumPy's rule", "[core]") {
  CHECK(broadcast({3, 1}, {2, 1, 4}) == Shape{2, 3, 4});
  CHECK(broadcast({}, {5}) == Shape{5});
  CHECK(broadcast({1, 0}, {3, 1}) == Shape{3, 0});
  CHECK_FALSE(broadcast({2}, {3}).has_value());
  CHECK_FALSE(broadcast({0}, {2}).has_value());
  CHECK(sizes::fits({3, 1}, {2, 3, 4}));
  CHECK_FALSE(sizes::fits({3, 4}, {3, 1}));
  CHECK_FALSE(sizes::fits({1, 3}, {3}));
}

TEST_CASE("Negative and overflowing shapes are refused", "[core]") {
  constexpr int64_t kHuge = int64_t{1} << 40;
  CHECK_ERROR(ValueError, "zeros*[2, -1]*negative", zeros({2, -1}, test_device()));
  CHECK_ERROR(ValueError, "empty*too large", empty({kHuge, kHuge}, test_device()));
  CHECK_ERROR(ValueError, "empty*too large", empty({int64_t{1} << 61}, float64, test_device()));
  CHECK_ERROR(ValueError, "expand*too large", ones({}, test_device()).expand({kHuge, kHuge}));
  CHECK_ERROR(ValueError, "reshape", counting({0}).reshape({kHuge, kHuge}));
  CHECK_ERROR(ValueError, "op*overflows", sizes::add("op", INT64_MAX, 1));
}

}  // namespace reel::test
