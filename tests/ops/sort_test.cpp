// sort and argsort: their rules, and the cases of PaddlePaddle's tests for them.
#include <support/array.h>
#include <support/test.h>

#include <algorithm>
#include <numeric>

namespace reel::test {
namespace {

Values stable_order(const Values& line, bool descending) {
  std::vector<double> keys;
  for (const Value& value : line) keys.push_back(static_cast<double>(value.real()));
  std::vector<size_t> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.data(), order.data() + order.size(), [descending, key = keys.data()](size_t a, size_t b) {
    if (descending) std::swap(a, b);
    return key[a] < key[b] || (std::isnan(key[b]) && !std::isnan(key[a]));
  });
  return {order.begin(), order.end()};
}

// Checks both ops, and that a seed goes back to where each value came from.
void check_sort(const Tensor& input, int64_t axis, bool descending) {
  CAPTURE(input.shape(), input.dtype(), axis, descending);
  const Tensor x = input.detach().requires_grad_(is_floating(input.dtype()));
  const Array values = to_array(x);
  const Array order = map_lines(values, axis, [&](const Values& line) { return stable_order(line, descending); });
  const Tensor seed = Random().integers(x.shape(), -100, 100, x.dtype());
  const Array weights = to_array(seed);

  Array sorted = values;
  Array gradient = values;
  const int64_t stride = x.dim() == 0 ? 1 : Layout::row_major(x.shape()).strides[values.resolve(axis)];
  const int64_t size = x.dim() == 0 ? 1 : x.size(axis);
  for (int64_t to = 0; to < x.numel(); ++to) {
    const int64_t from = to + (static_cast<int64_t>(order.values[to].real()) - to / stride % size) * stride;
    sorted.values[to] = values.values[from];
    gradient.values[from] = weights.values[to];
  }

  const Sorted result = sort(x, axis, descending);
  const IsClose is_order = IsEqual(to_tensor(order, int64));
  CHECK_THAT(result.indices, is_order);
  CHECK_THAT(argsort(x, axis, descending), is_order);
  CHECK_THAT(result.values, IsEqual(to_tensor(sorted, x.dtype())));
  if (!x.requires_grad()) return;
  result.values.backward(seed);
  CHECK_THAT(x.grad(), IsEqual(to_tensor(gradient, x.dtype())));
}

constexpr std::array kSortable{bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64};

}  // namespace

TEST_CASE("Sorting along each axis, in both directions", "[ops][sort]") {
  for (const DType dtype : kSortable) {
    const double bound = size_of(dtype) == 1 ? 120 : 1000;
    const Tensor x = Random().distinct({2, 2, 2, 3, 3}, dtype, dtype == uint8 ? 0 : -bound, bound);
    for (const int64_t axis : {0, 1, 2, -1, -2}) {
      for (const bool descending : {false, true}) check_sort(x, axis, descending);
    }
    for (const Ints& shape : std::vector<Ints>{{}, {0}, {1}, {3, 0}, {0, 3}}) {
      check_sort(ones(shape, dtype, test_device()), -1, false);
      check_sort(ones(shape, dtype, test_device()), 0, true);
    }
  }
}

TEST_CASE("Sorting long rows", "[ops][sort]") {
  for (const int64_t length : {8732, 10241}) {
    for (const DType dtype : {float32, int32, int64}) {
      const Tensor x = Random().distinct({2, length}, dtype, 0, dtype == float32 ? 1 : 1e6);
      check_sort(x, -1, false);
      check_sort(x.unsqueeze(2), 1, dtype == int32);
    }
  }
  check_sort(Random().distinct({2, 8732}, float16), 1, true);
  check_sort(Random().distinct({10241, 2}, float64), 0, true);
}

TEST_CASE("Ties keep their input order, descending too", "[ops][sort]") {
  const Tensor triples = doubles({100, 50, 10}).expand({10, 3}).reshape({30});
  const Tensor pair = doubles({100, 50,  -10, 1,   0, 0, 1, 1, 100, 50, -10, 1,  //
                               70,  -30, 60,  100, 0, 0, 1, 1, 100, 50, -10, 1});
  for (const DType dtype : kSortable) {
    check_sort(triples.to(dtype), -1, false);
    check_sort(triples.to(dtype).reshape({30, 1}), 0, false);
    check_sort(triples.to(dtype).reshape({1, 30}), 1, true);
    check_sort(pair.to(dtype).expand({20, 24}).reshape({40, 3, 4}), 0, true);
    check_sort(Random().integers({700}, 0, 3, dtype), 0, true);
  }
  CHECK_THAT(argsort(longs({1, 2, 1, 2}), 0, true), IsEqual(longs({1, 3, 0, 2})));
}

TEST_CASE("Every NaN is the largest value, in a row of any length", "[ops][sort]") {
  const std::vector<double> specials{1, -kNaN, -kInf, kNaN, kInf};
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    CAPTURE(dtype);
    const Tensor five = on_device(from_vector(specials), dtype);
    CHECK_THAT(argsort(five), IsEqual(longs({2, 0, 4, 1, 3})));
    CHECK_THAT(argsort(five, 0, true), IsEqual(longs({1, 3, 4, 0, 2})));
    for (const int64_t length : {200, 20000}) {
      const Tensor row = zeros({length}, dtype, test_device());
      row.narrow(0, 100, 5).copy_(five);
      const Tensor order = argsort(row) - 100;
      CHECK_THAT(cat({order.narrow(0, 0, 1), order.narrow(0, -4, 4)}), IsEqual(longs({2, 0, 4, 1, 3})));
      CHECK_THAT(argsort(row, 0, true).narrow(0, 0, 4) - 100, IsEqual(longs({1, 3, 4, 0})));
    }
  }
}

TEST_CASE("-0.0 ties with 0.0, and sorted values keep their bits", "[ops][sort]") {
  const std::vector<uint32_t> patterns{0x00000000, 0xFFC00001, 0x80000000, 0x7F800123, 0x00000000, 0x80000001};
  for (const int64_t repeats : {1, 100}) {
    const Tensor x = from_data(patterns.data(), 6, float32, {6}, test_device()).expand({repeats, 6}).flatten();
    for (const bool descending : {false, true}) {
      check_sort(x, 0, descending);
      const auto [values, indices] = sort(x, 0, descending);
      CHECK((bytes_of(values) == bytes_of(index_select(x, indices))));
    }
  }
}

TEST_CASE("Sorting tells apart neighbours at the ends of 64-bit ranges", "[ops][sort]") {
  CHECK_THAT(argsort(longs({INT64_MAX, INT64_MIN + 1, INT64_MAX - 1, INT64_MIN, 0})), IsEqual(longs({3, 1, 4, 2, 0})));
  CHECK_THAT(argsort(longs({INT64_MIN, INT64_MAX, INT64_MIN + 1}), 0, true), IsEqual(longs({1, 2, 0})));
  const Tensor steps = longs(Random().permutation(3000));
  CHECK_THAT(argsort(1 + steps.to(float64) * 0x1p-52), IsEqual(argsort(steps)));
  CHECK_THAT(sort(steps + (INT64_MAX - 3000)).values, IsEqual(counting({3000}, int64) + (INT64_MAX - 3000)));
}

TEST_CASE("Indices have no gradient, and keep no graph alive", "[ops][sort]") {
  const Tensor x = leaf({3, 1, 2});
  sum(argsort(x)).backward();
  mean(sort(x).indices.to(float32)).backward();
  CHECK_FALSE(x.has_grad());
  sum(index_select(x, argsort(x)) * doubles({1, 10, 100})).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({100, 1, 10})));

  const auto bytes_held = [](const Tensor& input) {
    const int64_t before = live_bytes();
    const Tensor order = argsort(exp(input));
    return live_bytes() - before;
  };
  CHECK(bytes_held(x) == bytes_held(x.detach()));
}

TEST_CASE("Sorting refuses complex numbers and missing axes", "[ops][sort]") {
  CHECK_ERROR(TypeError, "argsort*complex64", argsort(zeros({0}, complex64, test_device())));
  CHECK_ERROR(IndexError, "sort*axis 2", sort(counting({2, 2}), 2));
  CHECK_ERROR(IndexError, "argsort*axis -3", argsort(counting({0, 2}), -3));
  CHECK_ERROR(IndexError, "argsort*axis 1", argsort(counting({}), 1));
}

}  // namespace reel::test
