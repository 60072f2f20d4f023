#include <reel/core/size.h>
#include <support/test.h>

#include <map>

namespace reel::test {
namespace {

// Names each symbol by the expression that made it, and remembers what it was bound to.
class ToySolver : public sizes::Solver {
 public:
  int64_t make(const std::string& name) {
    const int64_t symbol = sizes::symbol(static_cast<uint32_t>(names_.size()));
    names_[symbol] = name;
    return symbol;
  }

  bool unify(int64_t a, int64_t b) override {
    if (!sizes::is_symbol(a)) std::swap(a, b);
    return bound.try_emplace(a, b).first->second == b;
  }
  int64_t add(int64_t a, int64_t b) override { return make("(" + name(a) + " + " + name(b) + ")"); }
  int64_t multiply(int64_t a, int64_t b) override { return make(name(a) + " * " + name(b)); }
  std::string name(int64_t size) const override {
    return sizes::is_symbol(size) ? names_.at(size) : std::to_string(size);
  }

  std::map<int64_t, int64_t> bound;

 private:
  std::map<int64_t, std::string> names_;
};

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

TEST_CASE("Shape rules pass symbols to the solver, and numbers never", "[core]") {
  ToySolver solver;
  const int64_t batch = solver.make("batch");
  CHECK(sizes::is_symbol(batch));
  CHECK_FALSE(sizes::is_symbol(-1));
  CHECK(sizes::product("op", {2, 3, batch}, 0, 2) == 6);
  CHECK_FALSE(sizes::match(2, 3));
  CHECK(to_string(Shape{sizes::add("op", batch, 2), sizes::multiply("op", 3, batch), 5}) ==
        "[(batch + 2), 3 * batch, 5]");

  CHECK(broadcast({batch, 1}, {1, 4}) == Shape{batch, 4});
  CHECK(broadcast({batch}, {batch}) == Shape{batch});
  CHECK(solver.bound.empty());
  CHECK(sizes::fits({batch}, {2, 8}));
  CHECK(solver.bound.at(batch) == 8);
  CHECK_FALSE(broadcast({batch}, {9}).has_value());
}

TEST_CASE("Solvers nest, and without one a symbol is refused", "[core]") {
  {
    const ToySolver outer;
    {
      const ToySolver inner;
      CHECK(&sizes::Solver::current() == &inner);
    }
    CHECK(&sizes::Solver::current() == &outer);
  }
  CHECK_FALSE(sizes::Solver::is_active());
  CHECK_ERROR(ValueError, "negative", sizes::match(sizes::symbol(0), 2));
  CHECK_ERROR(ValueError, "negative", zeros({sizes::symbol(0)}));
}

}  // namespace reel::test
