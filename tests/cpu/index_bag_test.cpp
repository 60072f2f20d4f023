// Inputs are small whole numbers, so that every sum is exact in any order, and only the last rounding is left.
#include <cpu/index_support.h>
#include <reel/core/backend.h>

#include <cmath>

namespace reel::test {
namespace {

constexpr std::array kDTypes{float16, bfloat16, float32, float64};
constexpr int64_t kRows = 23;

// The rows have gaps between them, which hold NaN.
Tensor make_table(int64_t width, DType dtype) {
  const Tensor table = full({kRows, width + 3}, kNaN, dtype).slice(1, 1, width + 1);
  table.copy_(randint(-9, 10, {kRows, width}));
  return table;
}

Indices indices_of(const Tensor& ids, const Tensor& table, bool wraps) {
  return {ids.data_ptr(), ids.dtype(), {"test", table.size(0), 0, wraps}};
}

struct Bags {
  Tensor table, ids, weights;
  std::vector<int64_t> offsets;
  int64_t skipped = -1;

  Shape shape() const { return {std::ssize(offsets) - 1, table.size(1)}; }

  Tensor run(bool winners) const {
    Tensor out = full(shape(), 77, winners ? int64 : table.dtype());
    cpu_backend().run(BagCall{out.data_ptr(), table.data_ptr(), table.dtype(), table.strides()[0], table.size(1),
                              indices_of(ids, table, false), ids.numel(),
                              weights.defined() ? weights.data_ptr() : nullptr, offsets.data(), out.size(0), skipped,
                              winners});
    return out;
  }

  Tensor naive(bool winners) const {
    const std::vector<double> numbers = to_vector<double>(table);
    const std::vector<int64_t> rows = to_vector<int64_t>(ids);
    const std::vector<double> scales = to_vector<double>(weights.defined() ? weights : ones(ids.shape()));
    const int64_t width = table.size(1);
    std::vector<double> out;
    for (size_t bag = 0; bag + 1 < offsets.size(); ++bag) {
      for (int64_t i = 0; i < width; ++i) {
        double sum = 0;
        int64_t winner = -1;
        for (int64_t k = std::max<int64_t>(offsets[bag], 0); k < std::min(offsets[bag + 1], std::ssize(rows)); ++k) {
          if (rows[k] == skipped) continue;
          const double value = numbers[rows[k] * width + i];
          const double best = winner < 0 ? 0 : numbers[winner * width + i];
          sum += scales[k] * value;
          if (winner < 0 || value > best || (std::isnan(value) && !std::isnan(best))) winner = rows[k];
        }
        out.push_back(winners ? static_cast<double>(std::max<int64_t>(winner, 0)) : sum);
      }
    }
    return from_vector(out, shape()).to(winners ? int64 : table.dtype());
  }

  void check() const {
    for (const bool winners : {false, true}) {
      CAPTURE(to_string(shape()), table.dtype(), weights.defined(), skipped, winners);
      const Tensor expected = naive(winners);
      on_threads({1, 3}, [&] { CHECK_THAT(run(winners), IsEqual(expected)); });
    }
  }
};

TEST_CASE("bags reduce rows of every width and dtype", "[cpu]") {
  for (const DType dtype : kDTypes) {
    for (int64_t width = 1; width < 300; width += width < 34 ? 1 : 15) {
      const Tensor weights = width % 2 == 0 ? randint(-3, 4, {30}).to(dtype) : Tensor();
      const Tensor ids = randint(0, kRows, {30}, width % 3 == 0 ? int32 : int64);
      Bags{make_table(width, dtype), ids, weights, {0, 0, 1, 4, 4, 30, 30}}.check();
    }
  }
}

TEST_CASE("bags leave out the skipped id, and meet NaN and infinity in the others", "[cpu]") {
  for (const DType dtype : kDTypes) {
    const Tensor table = make_table(37, dtype);
    table[2].fill_(kNaN);
    table[3].fill_(-kInf);
    table[4].slice(0, 5, 20).fill_(kNaN);
    table[5].slice(0, 10, 30).fill_(kNaN);
    Bags{table, tensor<int64_t>({2, 2, 3, 2, 0, 1, 2, 1, 5, 4, 0}), {}, {0, 1, 3, 7, 11}, 2}.check();
  }
}

TEST_CASE("bags clamp their offsets, and are the same however threads share them", "[cpu]") {
  const Tensor table = make_table(130, float32);
  Bags{table, zeros({0}, int64), {}, {0, 0, 5}}.check();
  Bags{table, randint(0, kRows, {1600}), {}, {INT64_MIN, 7, 900, 300, 301, INT64_MAX, 1500, 1600, -4, 2}}.check();
  Bags{table, randint(0, kRows, {1600}), {}, to_vector<int64_t>(sort(randint(0, 1600, {200})).values)}.check();
}

TEST_CASE("bags prefetch from a large table without reading past their ids", "[cpu]") {
  for (const int64_t width : {3, 200}) {
    const Tensor table = randint(-9, 10, {140000 / width, width}).to(float32);
    Bags{table, randint(0, table.size(0), {300}), {}, {0, 5, 250, 298, 300}}.check();
  }
}

TEST_CASE("bags of 16-bit floats are summed in float32", "[cpu]") {
  const Bags bags{ones({kRows, 5}, bfloat16), zeros({600}, int64), {}, {0, 600}};
  CHECK_THAT(bags.run(false), IsEqual(full({1, 5}, 600, bfloat16)));
}

Tensor row_dot(const Tensor& a, const Tensor& lefts, const Tensor& b, const Tensor& rights) {
  Tensor out = empty(lefts.shape(), a.dtype());
  const RowDotCall::Side left{a.data_ptr(), a.strides()[0], indices_of(lefts, a, true)};
  const RowDotCall::Side right{b.data_ptr(), b.strides()[0], indices_of(rights, b, false)};
  cpu_backend().run(RowDotCall{out.data_ptr(), a.dtype(), left, right, out.numel(), a.size(1)});
  return out;
}

TEST_CASE("row products pair rows of every width and dtype", "[cpu]") {
  for (const DType dtype : kDTypes) {
    for (int64_t width = 1; width < 200; width += width < 34 ? 1 : 55) {
      const Tensor a = make_table(width, dtype);
      const Tensor b = make_table(width, dtype).contiguous();
      const Tensor lefts = randint(-kRows, kRows, {width < 100 ? 9 : 1500}, width % 2 == 0 ? int32 : int64);
      const Tensor rights = randint(0, kRows, lefts.shape());
      const Tensor expected = sum(index_select(a, lefts).to(float64) * index_select(b, rights), 1).to(dtype);
      CAPTURE(dtype, width);
      on_threads({1, 3}, [&] { CHECK_THAT(row_dot(a, lefts, b, rights), IsEqual(expected)); });
    }
  }
}

TEST_CASE("bags and row products report an invalid index", "[cpu]") {
  const Tensor table = make_table(4, float32);
  const Tensor bad = tensor<int64_t>({0, -1, kRows});
  CHECK_ERROR(IndexError, "position 1", Bags{table, bad, {}, {0, 3}}.run(false));
  CHECK_ERROR(IndexError, "position 2", row_dot(table, bad, table, zeros({3}, int64)));
  CHECK_ERROR(IndexError, "position 1", row_dot(table, zeros({3}, int64), table, bad.to(int32)));
}

}  // namespace
}  // namespace reel::test
