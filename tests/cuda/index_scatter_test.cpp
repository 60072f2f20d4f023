#include "index_support.h"

namespace reel::test {
namespace {

/// The gradient of `x` from `uses` calls of `pick`. The first fills a fresh table, and any others add to it.
template <class Pick>
Tensor gradient_through(Pick pick, const Shape& shape, const Tensor& index, const Tensor& seed, int uses) {
  const Tensor x = zeros(shape, seed.dtype(), seed.device()).requires_grad_();
  Tensor picked = pick(x, index);
  for (int use = 1; use < uses; ++use) picked = picked + pick(x, index);
  return grad(picked, {x}, {.seed = seed})[0];
}

template <class Pick>
void check_scatter(Pick pick, const Shape& shape, const Tensor& index, DType dtype) {
  const Tensor seed = addends(pick(zeros(shape, bool_), index).shape(), dtype);
  for (const int uses : {1, 2}) {
    CAPTURE(shape, index.shape(), dtype, uses);
    CHECK(difference(gradient_through(pick, shape, on_device(index), on_device(seed), uses),
                     gradient_through(pick, shape, index, seed, uses)) == "");
  }
}

void check_rows(const Shape& shape, int axis, int64_t count, Skew skew, DType dtype = float32) {
  CAPTURE(axis, skew);
  check_scatter([&](const Tensor& x, const Tensor& index) { return index_select(x, index, axis); }, shape,
                positions({count}, shape[axis], skew).to(count % 2 == 0 ? int64 : int32), dtype);
}

void check_samples(int64_t batch, int64_t size, int64_t picks, Skew skew, DType dtype = float32) {
  CAPTURE(skew);
  check_scatter(index_sample, {batch, size}, positions({batch, picks}, size, skew), dtype);
}

}  // namespace

TEST_CASE("GPU scatter-add builds windows for short lanes", "[cuda][index]") {
  const Skew skew = GENERATE(Skew::uniform, Skew::heavy_head, Skew::one_row);
  check_samples(9, 1, 5, skew);
  check_samples(70, 10, 3, skew);  // Many contiguous lanes to a warp.
  check_samples(13, 200, 25, skew);
  check_samples(11, 1000, 100, skew);
  check_samples(3, 2500, 700, skew);      // Several windows to a lane.
  check_rows({10, 40}, 1, 129, skew);     // One index for all lanes.
  check_rows({20, 37}, 0, 13, skew);      // A thread to a lane, and a partial last group of lanes.
  check_rows({2, 200, 3}, 1, 300, skew);  // Several threads to each of several lanes.
}

TEST_CASE("GPU scatter-add sorts few picks within the block", "[cuda][index]") {
  const Skew skew = GENERATE(Skew::uniform, Skew::heavy_head, Skew::one_row);
  const int64_t count = GENERATE(1, 3, 17, 128, 129, 600, 1021, 1024);
  check_rows({12000, 24}, 0, count, skew);
}

TEST_CASE("GPU scatter-add joins runs across teams, blocks and levels", "[cuda][index]") {
  const Skew skew = GENERATE(Skew::uniform, Skew::heavy_head, Skew::one_row);
  check_rows({100, 8}, 0, 1025, skew);     // One digit.
  check_rows({300, 9}, 0, 2000, skew);     // Two, and rows that are not whole packs.
  check_rows({70000, 8}, 0, 6000, skew);   // Three, over two tiles.
  check_rows({50, 31}, 0, 9000, skew);     // Three levels.
  check_rows({40, 132}, 0, 1100, skew);    // Several blocks along a row.
  check_rows({3, 50, 12}, 1, 1500, skew);  // Teams that span outer positions.
  check_rows({500}, 0, 9000, skew);        // Teams of one thread.
  check_samples(2, 700, 8300, skew);
  check_samples(40, 9000, 2, skew);
}

TEST_CASE("GPU scatter-add takes every inexact dtype on every route", "[cuda][index]") {
  const DType dtype = GENERATE(float16, bfloat16, float64, complex64, complex128);
  check_samples(5, 600, 70, Skew::heavy_head, dtype);
  check_rows({9000, 32}, 0, 90, Skew::uniform, dtype);
  check_rows({60, 16}, 0, 1300, Skew::heavy_head, dtype);
  check_rows({60, 17}, 0, 1300, Skew::heavy_head, dtype);
}

TEST_CASE("GPU scatter-add rounds 16-bit sums once", "[cuda][index]") {
  const int64_t count = GENERATE(600, 4096);
  const int64_t width = GENERATE(1, 16);
  const auto pick = [](const Tensor& x, const Tensor& index) { return index_select(x, index); };
  const Tensor sums = gradient_through(pick, {1, width}, zeros({count}, int64, test_device()),
                                       ones({count, width}, bfloat16, test_device()), 1);
  CHECK(difference(sums, full({1, width}, count, bfloat16)) == "");
}

TEST_CASE("GPU scatter-add gives the same bits every time", "[cuda][index]") {
  const auto pick = [](const Tensor& x, const Tensor& index) { return index_select(x, index); };
  const int64_t width = GENERATE(1, 16);
  const Tensor index = on_device(positions({7000}, 300, Skew::heavy_head));
  const Tensor seed = randn({7000, width}, test_device());
  const Tensor first = gradient_through(pick, {300, width}, index, seed, 1);
  for (int run = 0; run < 3; ++run)
    CHECK(difference(gradient_through(pick, {300, width}, index, seed, 1), first) == "");
}

TEST_CASE("GPU scatter-add skips and reports a bad index on every route", "[cuda][index]") {
  const auto pick = [](const Tensor& x, const Tensor& index) { return index_select(x, index); };
  const auto [rows, count] = GENERATE(table<int64_t, int64_t>({{10, 8}, {40000, 200}, {10, 3000}, {256, 3000}}));
  CAPTURE(rows, count);
  const Tensor index = positions({count}, rows);
  index.slice(0, count / 2, None).fill_(rows);
  const Tensor sums = gradient_through(pick, {rows, 8}, on_device(index), ones({count, 8}, test_device()), 1);
  CHECK_THROWS_AS(synchronize(), IndexError);
  CHECK(difference(sums, gradient_through(pick, {rows, 8}, index.slice(0, 0, count / 2), ones({count / 2, 8}), 1)) ==
        "");
}

TEST_CASE("The gradient of a GPU sort goes back through the permutation", "[cuda][index]") {
  const DType dtype = GENERATE(float16, float32, float64);
  const int axis = GENERATE(0, 1, 2);
  const auto sorted = [&](const Tensor& x, const Tensor& order) { return sort(x + order, axis).values; };
  manual_seed(2);
  check_scatter(sorted, {6, 50, 7}, randint(0, 40, {6, 50, 7}), dtype);
}

TEST_CASE("Long GPU permutations go through shared memory", "[cuda][index]") {
  const DType dtype = GENERATE(bfloat16, float64);
  const Shape shape = GENERATE(Shape{40, 1100, 1}, Shape{18, 1030, 3});
  const auto sorted = [](const Tensor& x, const Tensor& order) { return sort(x + order, 1).values; };
  check_scatter(sorted, shape, randint(0, 200, shape), dtype);
}

}  // namespace reel::test
