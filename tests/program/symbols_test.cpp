// The algebra of symbolic sizes.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

struct Sizes {
  Program program;
  Shape shape = program.input("x", {-1, -1, -1}).shape();
  int64_t a = shape[0], b = shape[1], c = shape[2];
};

int64_t plus(int64_t a, int64_t b) { return sizes::add("test", a, b); }
int64_t minus(int64_t a, int64_t b) { return sizes::subtract("test", a, b); }
int64_t times(int64_t a, int64_t b) { return sizes::multiply("test", a, b); }

}  // namespace

TEST_CASE("Symbolic sizes simplify, and print as expressions", "[program]") {
  const auto [program, shape, a, b, c] = Sizes();
  CHECK(to_string(shape) == "[s0, s1, s2]");
  CHECK(plus(a, b) == plus(b, a));
  CHECK(minus(plus(a, 3), a) == 3);
  CHECK(times(a, 0) == 0);
  CHECK(sizes::floor_divide(times(times(a, 6), plus(b, 1)), plus(times(b, 2), 2)) == times(a, 3));
  CHECK(sizes::max(a, 0) == a);
  CHECK(sizes::min(sizes::min(a, 3), a) == sizes::min(a, 3));
  CHECK(sizes::text(minus(times(plus(a, 1), times(b, 2)), plus(c, 4))) == "2 * s0 * s1 + 2 * s1 - s2 - 4");
  CHECK(sizes::text(plus(sizes::floor_divide(minus(a, 3), 2), 1)) == "(s0 + 1) // 2 - 1");
  CHECK(sizes::text(sizes::max(minus(a, 1), 0)) == "max(s0 - 1, 0)");
}

TEST_CASE("What is unified stays so, and what cannot be is refused", "[program]") {
  const auto [program, shape, a, b, c] = Sizes();
  CHECK_FALSE(sizes::match(plus(a, 1), a));
  CHECK_FALSE(sizes::match(plus(a, 3), 2));
  CHECK_FALSE(sizes::match(times(a, 2), 7));
  CHECK(sizes::match(b, a));
  CHECK(sizes::match(times(a, c), 12));
  CHECK(to_string(shape) == "[s0, s0, s2]");
  CHECK_FALSE(sizes::match(b, 5));
  CHECK(sizes::match(b, 4));
  CHECK_FALSE(sizes::match(a, 5));
  CHECK_FALSE(sizes::at_most(5, a));
  CHECK(sizes::at_most(5, c));
}

TEST_CASE("A random expression has the value that numbers give", "[program]") {
  Random random;
  for (int trial = 0; trial < 300; ++trial) {
    Sizes symbols;
    const Ints given{random.integer(0, 6), random.integer(0, 6), random.integer(0, 6)};
    std::vector<std::pair<int64_t, int64_t>> made{{symbols.a, given[0]}, {symbols.b, given[1]}, {symbols.c, given[2]}};
    for (const int64_t number : {-2, 0, 1, 2, 3}) made.emplace_back(number, number);
    for (int step = 0; step < 6; ++step) {
      const auto [x, x_value] = made[random.integer(0, std::ssize(made))];
      const auto [y, y_value] = made[random.integer(0, std::ssize(made))];
      const std::array<int64_t (*)(int64_t, int64_t), 6> operations{plus,       minus,      times,
                                                                    sizes::min, sizes::max, sizes::floor_divide};
      const auto operation = operations[random.integer(0, y_value > 0 ? 6 : 5)];
      made.emplace_back(operation(x, y), operation(x_value, y_value));
    }
    const Tensor zero = symbols.program.read(tensor(int64_t{0}));
    for (const auto& [expression, value] : made) {
      CAPTURE(sizes::text(expression), given);
      CHECK(symbols.program.run({{"x", zeros(given)}}, {zero + expression})[0].item<int64_t>() == value);
    }
  }
}

TEST_CASE("A symbol is no size outside its program, or after plain arithmetic", "[program]") {
  std::optional<Sizes> first(std::in_place);
  const Sizes second;
  const int64_t a = first->a;
  CHECK_ERROR(ValueError, "two different programs", plus(a, second.a));
  for (const int64_t garbled : {a + 1, a * 2, a / 2}) CHECK_ERROR(ValueError, "negative", zeros({garbled}));
  first.reset();
  CHECK_ERROR(ValueError, "negative", plus(a, 1));
}

}  // namespace reel::test
