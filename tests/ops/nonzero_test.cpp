// nonzero: its rules, and the cases of PaddlePaddle's tests for it.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

Tensor expected_nonzero(const Tensor& x) {
  const Array values = to_array(x);
  Ints coordinates;
  int64_t found = 0;
  for_each_position(values.shape, [&](const Ints& at) {
    if (values(at) == Value{}) return;
    coordinates.insert(coordinates.end(), at.begin(), at.end());
    ++found;
  });
  return from_vector(coordinates, {found, x.dim()});
}

Tensor checkerboard() { return on_device(doubles({1, 0, 3, 0, 5, 0, 7, 0, 9}, {3, 3}), float32); }
Tensor checkerboard_positions() { return longs({0, 0, 0, 2, 1, 1, 2, 0, 2, 2}, {5, 2}); }

}  // namespace

TEST_CASE("nonzero gives a matrix or a tuple", "[ops][nonzero]") {
  for (const DType dtype : {float32, bool_}) {
    const Tensor diagonal = on_device(tensor({{1, 0}, {0, 1}}), dtype);
    CHECK_THAT(nonzero(diagonal), IsEqual(longs({0, 0, 1, 1}, {2, 2})));
    CHECK_THAT(cat(nonzero_tuple(diagonal)), IsEqual(longs({0, 1, 0, 1})));
    const Tensor line = on_device(tensor({1, 1, 0}), dtype);
    CHECK_THAT(nonzero(line), IsEqual(longs({0, 1}, {2, 1})));
    CHECK_THAT(stack(nonzero_tuple(line)), IsEqual(longs({0, 1}, {1, 2})));
  }
  CHECK_THAT(nonzero(checkerboard()), IsEqual(checkerboard_positions()));
  CHECK_THAT(stack(nonzero_tuple(checkerboard()), 1), IsEqual(checkerboard_positions()));
}

TEST_CASE("nonzero over shapes, dtypes and layouts", "[ops][nonzero]") {
  for (const Ints& shape : std::vector<Ints>{{8, 8}, {1, 2, 3}, {2, 10, 2}, {3, 4, 7}, {12, 9}, {0, 10}, {1031}}) {
    for (const DType dtype : kAllDTypes) {
      const Tensor x = Random().integers(shape, 0, 5, dtype);
      const Tensor expected = expected_nonzero(x);
      for (const Arrangement arrangement : kArrangements) {
        CAPTURE(shape, dtype, arrangement);
        CHECK_THAT(nonzero(arranged(x, arrangement)), IsEqual(expected));
      }
      CHECK_THAT(stack(nonzero_tuple(x), 1), IsEqual(expected));
    }
  }
}

TEST_CASE("nonzero of empty, 0-D, all-zero and expanded tensors", "[ops][nonzero]") {
  const std::vector<Tensor> columns = nonzero_tuple(zeros({10, 3, 0}, test_device()));
  CHECK(columns.size() == 3);
  for (const Tensor& column : columns) CHECK_THAT(column, IsEqual(longs({})));
  CHECK(nonzero(zeros({10, 3, 0}, test_device())).shape() == Shape{0, 3});
  CHECK(nonzero(zeros({40, 5}, test_device())).shape() == Shape{0, 2});
  CHECK(nonzero(ones({}, test_device())).shape() == Shape{1, 0});
  CHECK(nonzero(zeros({}, test_device())).shape() == Shape{0, 0});
  CHECK(nonzero_tuple(ones({}, test_device())).empty());
  CHECK_THAT(nonzero(doubles({0, 1}).expand({2, 2})), IsEqual(longs({0, 1, 1, 1}, {2, 2})));
}

TEST_CASE("nonzero counts NaN, denormals and either complex part, but not -0.0", "[ops][nonzero]") {
  for (const auto& [dtype, denormal] :
       {std::pair{float16, 0x1p-24}, {bfloat16, 0x1p-133}, {float32, 0x1p-149}, {float64, 0x1p-1074}}) {
    CAPTURE(dtype);
    CHECK_THAT(nonzero(on_device(tensor({{0.0, -0.0, kNaN}, {2.0, 0.0, 0.0}}), dtype).transpose(0, 1)),
               IsEqual(longs({0, 1, 2, 0}, {2, 2})));
    std::vector<double> values(200, -0.0);
    values[3] = denormal;
    values[70] = -kNaN;
    values[130] = -kInf;
    values[199] = -denormal;
    CHECK_THAT(nonzero(on_device(from_vector(values), dtype)), IsEqual(longs({3, 70, 130, 199}, {4, 1})));
  }
  using Complex = std::complex<double>;
  const Tensor parts = tensor({Complex(0, 1), Complex(-0.0, -0.0), Complex(1, 0), Complex(0, kNaN), Complex(0, 0)});
  for (const DType dtype : {complex64, complex128}) {
    CHECK_THAT(nonzero(on_device(parts, dtype)), IsEqual(longs({0, 2, 3}, {3, 1})));
  }
  CHECK_THAT(nonzero(longs({0, INT64_MIN, int64_t{1} << 32})), IsEqual(longs({1, 2}, {2, 1})));
}

TEST_CASE("nonzero fills an out that fits, and resizes one that is empty", "[ops][nonzero]") {
  for (const Arrangement arrangement : kArrangements) {
    CAPTURE(arrangement);
    const Tensor out = arranged(zeros({5, 2}, int64, test_device()), arrangement);
    const Tensor alias = out.detach();
    CHECK(nonzero(checkerboard(), out).is_same(out));
    CHECK_THAT(alias, IsEqual(checkerboard_positions()));
  }
  const Tensor whole = counting({3}, int64);
  for (const Tensor& out : {longs({}), whole.narrow(0, 1, 0)}) {
    const Tensor view = out.unsqueeze(0);
    CHECK(nonzero(checkerboard(), out).is_same(out));
    CHECK_THAT(out, IsEqual(checkerboard_positions()));
    CHECK(view.fill_(1).shape() == Shape{1, 0});
  }
  CHECK_THAT(whole, IsEqual(counting({3}, int64)));

  const Tensor both = longs({7, 0, 8, 0}, {2, 2});
  CHECK_THAT(nonzero(both, both), IsEqual(longs({0, 0, 1, 0}, {2, 2})));
}

TEST_CASE("nonzero refuses any other out, and leaves it alone", "[ops][nonzero]") {
  const Tensor out = counting({4, 2}, int64);
  CHECK_ERROR(ValueError, "nonzero*[4, 2]", nonzero(checkerboard(), out));
  CHECK_THAT(out, IsEqual(counting({4, 2}, int64)));
  CHECK_ERROR(TypeError, "nonzero*int32", nonzero(checkerboard(), zeros({5, 2}, int32, test_device())));
  CHECK_ERROR(Error, "nonzero*expand", nonzero(checkerboard(), longs({0, 0}).expand({5, 2})));
  CHECK_ERROR(ValueError, "nonzero*empty handle", nonzero(checkerboard(), Tensor()));
}

TEST_CASE("backward through nonzero succeeds and adds nothing, in each of its forms", "[ops][nonzero]") {
  const Tensor x = checkerboard().requires_grad_();
  const Tensor filled = zeros({5, 2}, int64, test_device());
  nonzero(x, filled);
  for (const Tensor& result : {nonzero(x), filled, nonzero(x, longs({})), stack(nonzero_tuple(x), 1)}) {
    CHECK_THAT(result, IsEqual(checkerboard_positions()));
    CHECK_FALSE(result.requires_grad());
    CHECK_NOTHROW(result.sum().to(float32).backward());
  }
  CHECK_FALSE(x.has_grad());
  CHECK_THAT(x.grad(), IsEqual(zeros_like(x)));
}

TEST_CASE("nonzero of more than 2^31 elements", "[ops][nonzero][.large]") {
  constexpr int64_t kCount = (int64_t{1} << 31) + 1000;
  const Tensor x = zeros({kCount}, bool_, test_device());
  const Ints positions{5, INT32_MAX, int64_t{1} << 31, kCount - 1};
  for (const int64_t position : positions) x[position] = true;
  CHECK_THAT(nonzero(x), IsEqual(longs(positions, {4, 1})));
  CHECK_THAT(nonzero(x.reshape({2, -1}))[3], IsEqual(longs({1, kCount / 2 - 1})));
  CHECK_THAT(index_select(x, longs({kCount - 1, -2, int64_t{1} << 31})), IsEqual(tensor({true, false, true})));
}

}  // namespace reel::test
