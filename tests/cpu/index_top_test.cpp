// Top-k and search share the order of the sort, which has tests of its own and serves as the reference here.
#include <cpu/index_support.h>
#include <reel/core/backend.h>

#include <cmath>

namespace reel::test {
namespace {

// `x` is contiguous.
void check_top(const Tensor& x, int axis, std::initializer_list<int64_t> keeps) {
  const AroundAxis around(x.shape(), axis);
  const Lanes lanes{around.outer, around.length, around.inner};
  for (const bool descending : {false, true}) {
    const Sorted sorted = sort(x, axis, descending);
    for (const int64_t keep : keeps) {
      CAPTURE(to_string(x.shape()), x.dtype(), axis, descending, keep);
      on_threads({1, 3}, [&] {
        const Tensor values = zeros(x.shape().with(axis, keep), x.dtype());
        const Tensor indices = full(values.shape(), -1);
        auto* const order = static_cast<int64_t*>(indices.data_ptr());
        cpu_backend().run(TopCall{{{x.data_ptr(), x.dtype()}, values.data_ptr(), order, lanes, descending}, keep});
        CHECK(same_bits(indices, sorted.indices.slice(axis, 0, keep)));
        CHECK(same_bits(values, sorted.values.slice(axis, 0, keep)));
      });
    }
  }
}

Tensor extremes(DType dtype, const Shape& shape) {
  const Tensor few = is_floating(dtype) ? tensor<double>({-kInf, -1.1, -0.0, 0.0, 5e-324, kInf, kNaN, -kNaN})
                                        : tensor<int64_t>({INT64_MIN, INT32_MIN, -128, -1, 0, 127, INT64_MAX});
  return index_select(few.to(dtype), randint(0, few.numel(), {empty(shape).numel()})).reshape(shape);
}

TEST_CASE("top-k keeps any number of places of lanes of any length", "[cpu]") {
  for (int64_t length = 2; length < 600; length += length < 140 ? 9 : 37) {
    check_top(randn({20, length}), 1, {1, length / 9 + 1, length / 2, length - 1});
  }
  check_top(randn({3, 9001}), 1, {1, 2, 10, 100, 1000, 2500, 4500, 4501, 9000});
}

TEST_CASE("top-k orders every bit pattern of every dtype, and breaks ties by position", "[cpu]") {
  for (const DType dtype : kRealDTypes) {
    for (const int64_t length : {50, 333, 5003}) {
      check_top(random_bits({3, length}, dtype), 1, {1, 7, length / 3});
      check_top(extremes(dtype, {3, length}), 1, {1, 7, length / 3});
    }
  }
}

TEST_CASE("top-k takes input that is in order, constant, periodic or nearly all tied", "[cpu]") {
  const Tensor rising = arange(7000, float32);
  for (const Tensor& x : {rising, zeros({7000}), full({7000}, kNaN), floor(rising / 500), remainder(rising, 16),
                          where(rand({7000}) < 0.002, randn({7000}), 0.0), abs(rising - 6999) < 3}) {
    check_top(x, 0, {1, 5, 40, 900});
  }
}

TEST_CASE("top-k works along any axis, and shares long lanes among threads", "[cpu]") {
  for (const Shape& shape : {Shape{2, 9, 7}, Shape{3, 300, 70}, Shape{2, 2100, 19}, Shape{1, 17000, 4}}) {
    check_top(randn(shape), 1, {3, shape[1] - 2});
  }
  check_top(randint(0, 50000, {400001}, int32), 0, {1, 30, 20000});
}

template <class Number>
Tensor naive_search(const Tensor& sorted, const Tensor& values, bool right) {
  const std::vector<Number> elements = to_vector<Number>(sorted);
  const std::vector<Number> wanted = to_vector<Number>(values);
  const auto less = [](Number a, Number b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  const int64_t length = sorted.size(1);
  const int64_t count = values.size(1);
  std::vector<int64_t> places;
  for (int64_t k = 0; k < std::ssize(wanted); ++k) {
    const Number* const lane = elements.data() + k / count * length;
    places.push_back((right ? std::upper_bound(lane, lane + length, wanted[k], less)
                            : std::lower_bound(lane, lane + length, wanted[k], less)) -
                     lane);
  }
  return from_vector(places, values.shape());
}

Tensor search(const Tensor& sorted, const Tensor& values, bool right) {
  Tensor out = full(values.shape(), -1);
  cpu_backend().run(SearchCall{static_cast<int64_t*>(out.data_ptr()), sorted.data_ptr(), values.data_ptr(),
                               sorted.dtype(), sorted.size(0), sorted.size(1), values.size(1), right});
  return out;
}

void check_search(const Tensor& x, const Tensor& values) {
  const Tensor sorted = sort(x, 1).values;
  for (const bool right : {false, true}) {
    CAPTURE(to_string(x.shape()), to_string(values.shape()), x.dtype(), right);
    const auto naive = is_floating(x.dtype()) ? naive_search<double> : naive_search<int64_t>;
    const Tensor expected = naive(sorted, values, right);
    on_threads({1, 3}, [&] { CHECK(same_bits(search(sorted, values, right), expected)); });
  }
}

TEST_CASE("search finds places in lanes of every short length, for any number of values", "[cpu]") {
  for (int64_t length = 0; length <= 35; ++length) {
    check_search(randint(0, 20, {5, length}), randint(-1, 21, {5, 36 - length}));
  }
  check_search(randn({2, 3000}), randn({2, 4001}));
  check_search(randn({7000, 9}), randn({7000, 3}));
}

TEST_CASE("search follows the order of the sort for every dtype", "[cpu]") {
  for (const DType dtype : kRealDTypes) {
    check_search(random_bits({2, 700}, dtype), random_bits({2, 301}, dtype));
    check_search(extremes(dtype, {3, 40}), extremes(dtype, {3, 41}));
  }
}

TEST_CASE("search stays within a lane that is not sorted", "[cpu]") {
  const Tensor places = search(random_bits({4, 100}, float32), random_bits({4, 500}, float32), true);
  CHECK(nonzero(logical_or(places < 0, places > 100)).size(0) == 0);
}

}  // namespace
}  // namespace reel::test
