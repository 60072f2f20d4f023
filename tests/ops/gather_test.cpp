// index_select, index_sample and select: their rules, and the cases of PaddlePaddle's tests for them.
#include <support/array.h>
#include <support/test.h>

#include <numeric>

namespace reel::test {
namespace {

// Small whole numbers, so that every dtype holds them and their sums exactly.
Tensor small_values(const Ints& shape, DType dtype, uint64_t seed) {
  const Tensor x = Random(seed).integers(shape, 0, dtype == bool_ ? 2 : 5, dtype);
  return is_complex(dtype) ? x + Random(seed + 1).integers(shape, 0, 5, dtype) * std::complex(0.0, 1.0) : x;
}

// Checks the result and the exact gradient of a gather that reads its element `at` from `source(at)`.
void check_gather(const Ints& shape, DType dtype, const std::function<Tensor(const Tensor&)>& gather,
                  const Ints& result_shape, const std::function<Ints(Ints)>& source) {
  const Tensor x = small_values(shape, dtype, 1).requires_grad_(is_inexact(dtype));
  const Tensor seed = small_values(result_shape, dtype, 3);
  const Array values = to_array(x);
  const Array weights = to_array(seed);
  const Layout layout = Layout::row_major(shape);
  Array gradient{shape, Values(values.values.size())};
  const Array expected = generate(result_shape, [&](const Ints& at) {
    const Ints from = source(at);
    const auto flat = static_cast<size_t>(std::inner_product(from.begin(), from.end(), layout.strides.begin(), 0L));
    gradient.values[flat] += weights(at);
    return values.values[flat];
  });

  const Tensor y = gather(x);
  CHECK_THAT(y, IsEqual(to_tensor(expected, dtype)));
  if (!is_inexact(dtype)) return;
  y.backward(seed);
  CHECK_THAT(x.grad(), IsEqual(to_tensor(gradient, dtype)));
}

}  // namespace

TEST_CASE("index_select gives the documented results", "[ops][gather]") {
  const Tensor x = on_device(counting({3, 4}) + 1, float32);
  const Tensor index = on_device(tensor({0, 1, 1}));
  CHECK_THAT(index_select(x, index, 1), IsEqual(tensor({{1.F, 2.F, 2.F}, {5.F, 6.F, 6.F}, {9.F, 10.F, 10.F}})));
  CHECK_THAT(index_select(x, index),
             IsEqual(tensor({{1.F, 2.F, 3.F, 4.F}, {5.F, 6.F, 7.F, 8.F}, {5.F, 6.F, 7.F, 8.F}})));
  CHECK_THAT(index_select(x, index.reshape({3, 1}), -1), IsEqual(index_select(x, index, 1)));
  CHECK_FALSE(index_select(x, longs({0, 1, 2})).shares_memory(x));
}

TEST_CASE("index_select and its gradient, over shapes, axes and dtypes", "[ops][gather]") {
  struct Setting {
    Ints shape;
    int64_t axis, picks;
    std::vector<DType> dtypes;
  };
  const std::vector<DType> all(kAllDTypes.begin(), kAllDTypes.end());
  const std::vector<Setting> settings{{{100, 4, 5}, 1, 100, {float64, float16, complex64, complex128}},
                                      {{10, 10, 4, 10}, -2, 10, {float32, int32}},
                                      {{20, 4, 5}, 1, 100, {bfloat16, int64}},
                                      {{10, 1, 4}, -2, 10, all},
                                      {{7, 33}, 0, 40, all},
                                      {{33, 7}, 1, 9, all},
                                      {{50}, 0, 300, all}};
  for (const Setting& setting : settings) {
    const size_t axis = Array{setting.shape, {}}.resolve(setting.axis);
    const int64_t size = setting.shape[axis];
    Ints result_shape = setting.shape;
    result_shape[axis] = setting.picks;
    for (const DType dtype : setting.dtypes) {
      for (const DType index_dtype : {int32, int64}) {
        CAPTURE(setting.shape, setting.axis, dtype, index_dtype);
        const Tensor index = Random().integers({setting.picks}, -size, size, index_dtype);
        const Ints picks = to_vector<int64_t>(index);
        check_gather(
            setting.shape, dtype, [&](const Tensor& x) { return index_select(x, index, setting.axis); }, result_shape,
            [&](Ints at) {
              at[axis] = (picks[static_cast<size_t>(at[axis])] + size) % size;
              return at;
            });
      }
    }
  }
}

TEST_CASE("index_sample and its gradient, over shapes and dtypes", "[ops][gather]") {
  for (const auto& sizes : std::vector<Ints>{{10, 20, 10}, {10, 100, 1}, {10, 128, 64}, {2, 5, 3}, {1, 1, 9}}) {
    for (const DType dtype : kAllDTypes) {
      for (const DType index_dtype : {int32, int64}) {
        CAPTURE(sizes, dtype, index_dtype);
        const Tensor index = Random().integers({sizes[0], sizes[2]}, -sizes[1], sizes[1], index_dtype);
        const Array picks = to_array(index);
        check_gather(
            {sizes[0], sizes[1]}, dtype, [&](const Tensor& x) { return index_sample(x, index); }, picks.shape,
            [&](const Ints& at) {
              return Ints{at[0], (static_cast<int64_t>(picks(at).real()) + sizes[1]) % sizes[1]};
            });
      }
    }
  }
}

TEST_CASE("index_sample gives the documented result", "[ops][gather]") {
  const Tensor x = on_device(counting({3, 4}) + 1, float32);
  const Tensor index = on_device(tensor({{0, 1, 2}, {1, 2, 3}, {0, 0, 0}}));
  CHECK_THAT(index_sample(x, index), IsEqual(tensor({{1.F, 2.F, 3.F}, {6.F, 7.F, 8.F}, {9.F, 9.F, 9.F}})));
}

TEST_CASE("Repeated indices add their gradients", "[ops][gather]") {
  const Tensor x = leaf({5, 6, 7});
  sum(index_select(x, longs({2, 0, 2, 2})) * doubles({1, 10, 100, 1000})).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({10, 0, 1101})));
}

TEST_CASE("The gradient of a gather accumulates 16-bit floats in float32", "[ops][gather]") {
  const Tensor first = zeros({3000}, int64, test_device());
  for (const auto& [dtype, repeats] : {std::pair{bfloat16, 600}, {float16, 3000}}) {
    for (const int64_t width : {1, 40}) {
      CAPTURE(dtype, width);
      const Tensor table = zeros({2, width}, dtype, test_device()).requires_grad_();
      sum(index_select(table, first.narrow(0, 0, repeats))).backward();
      CHECK_THAT(table.grad()[0], IsEqual(full({width}, repeats, dtype)));
    }
    const Tensor row = zeros({1, 2}, dtype, test_device()).requires_grad_();
    sum(index_sample(row, first.narrow(0, 0, repeats).unsqueeze(0))).backward();
    CHECK_THAT(row.grad(), IsEqual(tensor({{repeats, 0}}).to(dtype)));
  }
}

TEST_CASE("The gradient of a gather has the same bits on every run and thread count", "[ops][gather]") {
  const int64_t picks = is_simulated() ? 2000 : 40000;
  manual_seed(1);
  const Tensor table = randn({50, 16}, test_device()).requires_grad_();
  const Tensor ids = randint(0, 50, {picks}, test_device());
  const Tensor columns = randint(0, 16, {50, picks / 10}, test_device());
  const Tensor row_seed = randn({picks, 16}, test_device());
  const Tensor column_seed = randn(columns.shape(), test_device());
  const auto run = [&](int threads) {
    const ThreadCount guard(threads);
    return bytes_of(stack({grad(index_select(table, ids), {table}, {.seed = row_seed})[0],
                           grad(index_sample(table, columns), {table}, {.seed = column_seed})[0]}));
  };
  const auto expected = run(1);
  for (const int threads : {1, 2, 3}) CHECK((run(threads) == expected));
}

TEST_CASE("A gather copies bits", "[ops][gather]") {
  const std::vector<uint32_t> patterns{0x80000000, 0x7FC01234, 0xFF800001, 0x00000001};
  const Tensor x = from_data(patterns.data(), 4, float32, {1, 4}, test_device());
  CHECK(bytes_of(index_select(x, longs({0, 1, 2, 3}), 1)) == bytes_of(x));
  CHECK(bytes_of(index_sample(x, longs({0, 1, 2, 3}, {1, 4}))) == bytes_of(x));
}

TEST_CASE("An index out of range is an IndexError, and the device stays usable", "[ops][gather]") {
  const Tensor x = counting({10, 3});
  CHECK_ERROR(IndexError, "index_select: index 12 (at position 3) is out of range for axis 0 of size 10",
              index_select(x, longs({0, 1, 2, 12})));
  CHECK_ERROR(IndexError, "index_select*index 10*size 10", index_select(x, longs({10})));
  CHECK_ERROR(IndexError, "index_select*index -11*size 10", index_select(x, on_device(tensor({-11}))));
  CHECK_ERROR(IndexError, "index_select*index 3*axis 1*size 3", index_select(x, longs({3}), -1));
  CHECK_ERROR(IndexError, "index_select*4294967296", index_select(x, longs({int64_t{1} << 32})));
  CHECK_ERROR(IndexError, "index_select*-9223372036854775808", index_select(x, longs({INT64_MIN})));
  CHECK_ERROR(IndexError, "index_select*9223372036854775807", index_select(x, longs({INT64_MAX})));
  CHECK_ERROR(IndexError, "index_sample*index 3*size 3", index_sample(x.narrow(0, 0, 2), longs({0, 3}, {2, 1})));
  CHECK_ERROR(IndexError, "index_sample*index -4*size 3", index_sample(x.narrow(0, 0, 1), longs({-4}, {1, 1})));
  CHECK_THAT(index_select(x, longs({-10})), IsEqual(doubles({0, 1, 2}, {1, 3})));
}

TEST_CASE("An index out of range is an IndexError even when the result is empty", "[ops][gather]") {
  CHECK_ERROR(IndexError, "index_select*index 3*size 3", index_select(counting({3, 0}), longs({3})));
  CHECK_ERROR(IndexError, "index_select*index 5*size 3", index_select(counting({0, 3}), longs({5}), 1));
  CHECK_ERROR(IndexError, "index_select*index 0*size 0", index_select(counting({0, 3}), longs({0})));
  CHECK_ERROR(IndexError, "index_sample*index 0*size 0", index_sample(counting({1, 0}), longs({0}, {1, 1})));
  CHECK_ERROR(IndexError, "select*3", select(counting({3, 0}), 0, 3));
  CHECK(index_select(counting({0, 3}), longs({})).shape() == Shape{0, 3});
}

TEST_CASE("Gathers refuse indices of the wrong dtype or shape", "[ops][gather]") {
  const Tensor x = counting({2, 5});
  for (const DType dtype : kAllDTypes) {
    if (dtype == int32 || dtype == int64) continue;
    const Tensor index = zeros({2, 1}, dtype, test_device());
    CHECK_ERROR(TypeError, std::string("index_select*") + name_of(dtype), index_select(x, index));
    CHECK_ERROR(TypeError, std::string("index_sample*") + name_of(dtype), index_sample(x, index));
  }
  CHECK_ERROR(ValueError, "index_select*[2, 2]", index_select(x, longs({0, 0, 0, 0}, {2, 2})));
  CHECK_ERROR(ValueError, "index_select*[1, 2]", index_select(x, longs({0, 0}, {1, 2})));
  CHECK_ERROR(IndexError, "index_select*axis 2", index_select(x, longs({0}), 2));
  CHECK_ERROR(IndexError, "index_select*axis -3", index_select(x, longs({0}), -3));
  CHECK_ERROR(ValueError, "index_sample*[2, 5]*[3, 1]", index_sample(x, longs({0, 0, 0}, {3, 1})));
  CHECK_ERROR(ValueError, "index_sample*[2, 5]*[1, 1]", index_sample(x, longs({0}, {1, 1})));
  CHECK_ERROR(ValueError, "index_sample*[2]", index_sample(x, longs({0, 0})));
  CHECK_ERROR(ValueError, "index_sample*[2, 5, 1]", index_sample(x.unsqueeze(2), longs({0, 0}, {2, 1})));
}

TEST_CASE("Changing an index before backward is an error", "[ops][gather]") {
  const Tensor x = leaf({1, 2, 3}, {1, 3});
  const Tensor index = longs({0}, {1, 1});
  const Tensor selected = index_select(x, index, 1);
  const Tensor sampled = index_sample(x, index);
  index.fill_(2);
  CHECK_ERROR(Error, "index_select", sum(selected).backward());
  CHECK_ERROR(Error, "index_sample", sum(sampled).backward());
}

TEST_CASE("select removes its axis, and is a view", "[ops][gather]") {
  for (const DType dtype : kAllDTypes) {
    for (const int64_t axis : {0, 1, 2, -1, -3}) {
      CAPTURE(dtype, axis);
      const Shape shape{3, 4, 5};
      const auto front = static_cast<int>((axis + 3) % 3);
      check_gather(
          shape, dtype, [&](const Tensor& x) { return index_select_strided(x, -2, axis); }, shape.without(front),
          [&](const Ints& at) -> Ints { return Shape(at).with_new(front, shape[front] - 2); });
    }
  }
  const Tensor x = counting({2, 3});
  CHECK(x[1].shares_memory(x));
  CHECK(x[1][2].shape() == Shape{});
  index_select_strided(x, 1, 1).fill_(-1);
  CHECK_THAT(x, IsEqual(doubles({0, -1, 2, 3, -1, 5}, {2, 3})));

  CHECK_ERROR(IndexError, "select*2*size 2", x[2]);
  CHECK_ERROR(IndexError, "select*-4*size 3", select(x, 1, -4));
  CHECK_ERROR(IndexError, "select*axis 2", select(x, 2, 0));
  CHECK_ERROR(IndexError, "select", x[0][0][0]);
  CHECK_ERROR(IndexError, "index_select_strided*3", index_select_strided(x, 3, 1));
}

}  // namespace reel::test
