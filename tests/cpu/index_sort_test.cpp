#include <cpu/index_support.h>

#include <cmath>
#include <limits>

namespace reel::test {
namespace {

// The first fault, or "". Only one permutation of a lane has its values in order and its ties ascending.
template <class Number>
std::string fault_in(const Tensor& x, int axis, bool descending, const Sorted& sorted) {
  const auto [outer, length, inner] = AroundAxis(x.shape(), axis);
  const std::vector<Number> all_numbers = to_vector<Number>(x);
  const Number* const numbers = all_numbers.data();
  const auto* const order = static_cast<const int64_t*>(sorted.indices.data_ptr());
  const auto* const in = static_cast<const char*>(x.data_ptr());
  const auto* const out = static_cast<const char*>(sorted.values.data_ptr());
  const int64_t bytes = size_of(x.dtype());
  const auto less = [](Number a, Number b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  for (int64_t lane = 0; lane < outer * inner; ++lane) {
    const int64_t first = lane / inner * length * inner + lane % inner;
    for (int64_t k = 0, previous = 0; k < length; ++k) {
      const int64_t at = first + k * inner;
      if (order[at] < 0 || order[at] >= length) return "a position out of range at " + std::to_string(at);
      const int64_t from = first + order[at] * inner;
      if (std::memcmp(out + at * bytes, in + from * bytes, bytes) != 0) return "a wrong value at " + std::to_string(at);
      const Number low = numbers[descending ? from : previous];
      const Number high = numbers[descending ? previous : from];
      if (k > 0 && !less(low, high) && (less(high, low) || from <= previous)) {
        return "a wrong order at " + std::to_string(at);
      }
      previous = from;
    }
  }
  return "";
}

// `x` is contiguous.
void check_sort(const Tensor& x, int axis, bool descending) {
  CAPTURE(to_string(x.shape()), x.dtype(), axis, descending);
  Sorted sorted;
  on_threads({3}, [&] { sorted = sort(x, axis, descending); });
  CHECK((is_floating(x.dtype()) ? fault_in<double> : fault_in<int64_t>)(x, axis, descending, sorted) == "");
  on_threads({1}, [&] { CHECK(same_bits(argsort(x, axis, descending), sorted.indices)); });
}

void check_rows(const Tensor& x) {
  for (const bool descending : {false, true}) check_sort(x, x.shape().rank() - 1, descending);
}

TEST_CASE("sort handles every short length", "[cpu]") {
  for (int64_t length = 1; length <= 270; ++length)
    check_sort(randn({length < 20 ? 70 : 3, length}), 1, length % 2 == 0);
  for (const int64_t length : {2, 3, 17, 383, 385, 512, 513, 641, 1024, 1025, 1500, 2047, 2048, 2049}) {
    check_rows(randn({5000 / length + 1, length}));
  }
}

TEST_CASE("sort orders every bit pattern of every dtype", "[cpu]") {
  for (const DType dtype : kRealDTypes) {
    for (const Shape& shape : {Shape{40, 8}, Shape{5, 200}, Shape{2, 2048}, Shape{3000}, Shape{26000}}) {
      check_rows(random_bits(shape, dtype));
    }
  }
}

TEST_CASE("sort keeps ties in order among the extremes of each dtype", "[cpu]") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor floats = tensor<double>({-kInfinity, -1.1, -0.0, 0.0, 5e-324, 0.1, kInfinity, NAN, -NAN});
  const Tensor integers = tensor<int64_t>({INT64_MIN, INT32_MIN, -1, 0, 1, INT32_MAX, INT64_MAX - 1, INT64_MAX});
  for (const DType dtype : kRealDTypes) {
    const Tensor few = (is_floating(dtype) ? floats : integers).to(dtype);
    for (const int64_t length : {4, 16, 200, 2048, 20000}) {
      check_rows(index_select(few, randint(0, few.numel(), {(500 / length + 1) * length})).reshape({-1, length}));
    }
  }
}

TEST_CASE("sort tells apart keys that differ only in bits that do not fit beside a position", "[cpu]") {
  for (const int64_t length : {6, 30, 500, 2048, 5000, 40000}) {
    const Shape shape{1000 / length + 1, length};
    // Clusters within clusters, so that each digit leaves ties for the next.
    const Tensor nested = randint(-2, 2, shape) * (int64_t{1} << 61) + randint(0, 3, shape) * (int64_t{1} << 33);
    check_rows(nested + randint(0, 1000, shape));
    check_rows(randint(0, length, shape) * (INT64_MAX / length - 3) + randint(0, 3, shape));
    const Tensor outlier = rand(shape) * 1e-4 + 1;
    outlier.select(1, 2).fill_(NAN);
    check_rows(outlier);
    check_rows(where(outlier > 0, randint(0, 100000, shape), INT64_MIN));
  }
}

TEST_CASE("sort counts keys that have few possible values", "[cpu]") {
  for (const int64_t values : {2, 300, 30000, 120000}) {
    check_rows(randint(-values / 2, values / 2, {30000}, int32));
    check_rows(randint(0, values, {30000}) * 4096 + 77);
  }
}

TEST_CASE("sort is stable on input that is already in order, or nearly", "[cpu]") {
  for (const int64_t length : {100, 5000}) {
    const Tensor rising = arange(length, float32);
    check_rows(rising);
    check_rows(zeros({length}));
    check_rows((rising * 0.5).to(int32));
    for (const int64_t at : {int64_t{1}, int64_t{15}, int64_t{16}, 527 % length, length - 1}) {
      for (const int64_t value : {int64_t{-1}, at - 1}) {
        const Tensor nearly = rising.clone();
        nearly[at].fill_(value);
        check_rows(nearly);
      }
    }
  }
}

TEST_CASE("sort works along any axis", "[cpu]") {
  for (const Shape& shape : {Shape{1, 5, 7}, Shape{300, 20, 3}, Shape{3, 4, 5000}, Shape{2, 2100, 19},
                             Shape{1, 17000, 4}, Shape{7, 300, 37}, Shape{4, 17000, 1}}) {
    check_sort(randn(shape), 1, false);
    check_sort(random_bits(shape, int8), 1, true);
  }
}

TEST_CASE("sort splits a long lane more than once", "[cpu]") {
  check_sort(randn({150000}, float64), 0, false);
  check_sort(exp(randn({150000}) * 3).to(int64), 0, true);
}

TEST_CASE("sort handles millions of elements", "[cpu][.large]") {
  check_rows(randn({5000000}));
  check_rows(randint(0, 3000000, {5000000}));
  check_rows(random_bits({5000000}, int64));
}

}  // namespace
}  // namespace reel::test
