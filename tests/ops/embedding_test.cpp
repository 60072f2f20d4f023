// embedding and embedding_bag: what the op table cannot show.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {

TEST_CASE("The gradient of a 16-bit table is summed in float32", "[ops][embedding]") {
  // The larger table keeps its gradient as rows.
  const int64_t rows = GENERATE(2, 2500);
  const Tensor ids = ones({600}, int64, test_device());
  const Tensor table = zeros({rows, 3}, bfloat16, test_device()).requires_grad_();
  sum(GENERATE(true, false) ? embedding(table, ids) : embedding_bag(table, ids.reshape({300, 2}), {Reduce::sum}))
      .backward();
  CHECK_THAT(table.grad(), IsEqual(index_fill(zeros_like(table), longs({1}), 600)));
}

TEST_CASE("The mean of a 16-bit bag does not overflow", "[ops][embedding]") {
  const Tensor table = full({1, 2}, 1024, GENERATE(float16, bfloat16), test_device());
  CHECK_THAT(embedding_bag(table, zeros({1, 600}, int32, test_device())), IsEqual(table));
}

TEST_CASE("The padding row is read by embedding, left out of bags, and gets no gradient", "[ops][embedding]") {
  const int64_t rows = GENERATE(3, 40);
  const Tensor table = index_fill(counting({rows, 1}), longs({1}), kNaN).requires_grad_();
  const Tensor ids = longs({2, 1, 1, 1, 0, 2}, {3, 2});
  const auto first_rows = [&](const Tensor& y) { return grad(sum(y), {table})[0].flatten().slice(0, 0, 3); };

  CHECK_THAT(embedding(table, ids, 1), IsEqual(doubles({2, kNaN, kNaN, kNaN, 0, 2}, {3, 2, 1})));
  CHECK_THAT(first_rows(embedding(table, ids, 1 - rows)), IsEqual(doubles({1, 0, 2})));
  const auto bags = [&](Reduce mode) { return embedding_bag(table, ids, {.mode = mode, .padding_idx = 1}); };
  CHECK_THAT(bags(Reduce::mean), IsEqual(doubles({2, 0, 1}, {3, 1})));
  CHECK_THAT(bags(Reduce::max), IsEqual(doubles({2, 0, 2}, {3, 1})));
  CHECK_THAT(first_rows(bags(Reduce::sum)), IsEqual(doubles({1, 0, 2})));
  CHECK_THAT(first_rows(bags(Reduce::mean)), IsEqual(doubles({0.5, 0, 1.5})));
  CHECK_THAT(first_rows(bags(Reduce::max)), IsEqual(doubles({0, 0, 2})));

  const Tensor weights = leaf({1, 2, 3, 4, 5, 6}, {3, 2});
  sum(embedding_bag(table, ids, {.mode = Reduce::sum, .per_sample_weights = weights, .padding_idx = 1})).backward();
  CHECK_THAT(weights.grad(), IsEqual(doubles({2, 0, 0, 0, 0, 2}, {3, 2})));
  CHECK_THAT(table.grad().flatten().slice(0, 0, 3), IsEqual(doubles({5, 0, 7})));
}

TEST_CASE("The gradient of a large table costs only the rows that were read", "[ops][embedding]") {
  const Tensor table = zeros({20000, 16}, test_device()).requires_grad_();
  const Tensor ids = longs({7, 19999, 7, 0}, {2, 2});
  const int64_t before = live_bytes();
  sum(embedding(table, ids)).backward();
  sum(embedding(table, ids, 0)).backward();
  sum(embedding_bag(table, ids, {Reduce::sum})).backward();
  CHECK(live_bytes() - before < table.numel() / 4);
  CHECK_THAT(index_select(table.grad(), longs({0, 1, 7, 19999})).select(1, 3), IsEqual(tensor({2.F, 0.F, 6.F, 3.F})));
}

TEST_CASE("The last bag runs to the end of the ids", "[ops][embedding]") {
  const Tensor offsets = longs({0, 2, 2}).to(GENERATE(int32, int64));
  CHECK_THAT(embedding_bag(counting({5, 1}), longs({1, 2, 4, 3, 2}), offsets), IsEqual(doubles({1.5, 0, 3}, {3, 1})));
}

TEST_CASE("Lookups refuse bad ids, offsets and options", "[ops][embedding]") {
  const Tensor table = counting({3, 2});
  const Tensor ids = longs({0, 1, 2});
  CHECK_ERROR(IndexError, "embedding*-1*size 3", embedding(table, longs({0, -1})));
  CHECK_ERROR(IndexError, "embedding*3*size 3", embedding(table, ids, 3));
  CHECK_ERROR(ValueError, "embedding*[3]", embedding(ids, ids));
  for (const Reduce mode : {Reduce::sum, Reduce::mean, Reduce::max}) {
    CHECK_ERROR(IndexError, "embedding_bag*-1*size 3", embedding_bag(table, longs({0, -1}, {1, 2}), {mode}));
    CHECK_ERROR(IndexError, "embedding_bag*3*size 3", embedding_bag(counting({3, 0}), longs({3}, {1, 1}), {mode}));
    for (const Ints& offsets : {Ints{1, 2}, Ints{0, 2, 1}, Ints{0, 4}, Ints{0, INT64_MIN}, Ints{}}) {
      CHECK_ERROR(Error, "embedding_bag*offsets",
                  embedding_bag(table, ids, longs(offsets, {std::ssize(offsets)}), {mode}));
    }
  }
  CHECK_ERROR(Error, "embedding_bag*offsets", embedding_bag(table, ids, longs({0, 2}), {.include_last_offset = true}));
  CHECK_ERROR(ValueError, "embedding_bag*[3]*offsets", embedding_bag(table, ids));
  CHECK_ERROR(ValueError, "embedding_bag*mode", embedding_bag(table, ids, longs({0}), {Reduce::prod}));
  CHECK_ERROR(ValueError, "embedding_bag*weights*sum", embedding_bag(table, ids, longs({0}), {Reduce::max, ids}));
  CHECK_ERROR(ValueError, "embedding_bag*[2]*[3]", embedding_bag(table, ids, longs({0}), {Reduce::sum, table[0]}));
}

}  // namespace reel::test
