#include "index_support.h"

#include <numeric>

namespace reel::test {
namespace {

constexpr int64_t kRows = 50;

/// Checks the result and the gradients, which take bags of their own and the products of rows.
void check_bags(const std::vector<int64_t>& lengths, int64_t width, DType dtype = float32) {
  CAPTURE(lengths.size(), lengths.front(), width, dtype);
  std::vector<int64_t> starts(lengths.size() + 1);
  std::inclusive_scan(lengths.begin(), lengths.end(), starts.begin() + 1);
  const auto bags = static_cast<int64_t>(lengths.size());
  const Tensor bounds = from_vector(starts, {bags + 1});
  const Tensor picks = positions({starts.back()}, kRows, Skew::heavy_head);
  const Tensor all_ids = where(picks < 0, picks + kRows, picks).to(width % 2 == 0 ? int64 : int32);

  for (const Reduce mode : {Reduce::sum, Reduce::max}) {
    CAPTURE(mode);
    const auto op = [&](const Tensor& rows, const Tensor& factors, const Tensor& ids, const Tensor& offsets,
                        const Tensor& seed) {
      std::vector<Tensor> leaves{rows.clone().requires_grad_()};
      if (mode == Reduce::sum) leaves.push_back(factors.clone().requires_grad_());
      const Tensor out = embedding_bag(leaves[0], ids, offsets,
                                       {.mode = mode,
                                        .per_sample_weights = mode == Reduce::sum ? leaves[1] : Tensor(),
                                        .include_last_offset = true,
                                        .padding_idx = 1});
      std::vector<Tensor> results{out.reshape({-1})};
      for (const Tensor& gradient : grad(out, leaves, {.seed = seed})) results.push_back(gradient.reshape({-1}));
      return cat(results) + 0;  // The sign of a zero depends on the order.
    };
    CHECK(difference_of(op, addends({kRows, width}, dtype), addends({starts.back()}, dtype), all_ids, bounds,
                        addends({bags, width}, dtype)) == "");
  }
}

std::vector<int64_t> short_lengths(int64_t bags, int64_t longest) {
  std::vector<int64_t> lengths(bags);
  for (int64_t bag = 0; bag < bags; ++bag) lengths[bag] = bag * 7 % (longest + 1);
  return lengths;
}

}  // namespace

TEST_CASE("GPU bags cross every size of team", "[cuda][index]") {
  const int64_t width = GENERATE(1, 3, 8, 33, 132);
  check_bags(short_lengths(width < 33 ? 300 : 20, 2), width);
  check_bags(short_lengths(10, 40), width);
}

TEST_CASE("GPU bags that are long go to a block, and huge ones to many", "[cuda][index]") {
  check_bags({300, 0, 100}, 128);                 // A block to a bag.
  check_bags({5, 900, 0, 119, 512, 3, 600}, 33);  // Ends within chunks and between them.
  check_bags({2, 17000}, 1);
  std::vector<int64_t> lengths = short_lengths(600, 1);
  lengths[1] = lengths[11] = 70;  // Long bags among the short ones of a block.
  lengths[400] = 2200;
  check_bags(lengths, 32);
}

TEST_CASE("GPU bags are right with a million entries", "[cuda][index][.large]") {
  std::vector<int64_t> lengths = short_lengths(70'000, 9);
  lengths[66'000] = 700'000;
  check_bags(lengths, GENERATE(5, 64));
}

TEST_CASE("GPU bags take every floating dtype", "[cuda][index]") {
  const DType dtype = GENERATE(float16, bfloat16, float64);
  const int64_t width = GENERATE(19, 136);
  check_bags({4, 0, 520, 9}, width, dtype);
}

TEST_CASE("GPU row products span several warps", "[cuda][index]") {
  const int64_t width = GENERATE(601, 1200);
  check_bags({2, 1}, width);
}

TEST_CASE("GPU bags give the same bits every time", "[cuda][index]") {
  const Tensor table = randn({kRows, 128}, test_device());
  const Tensor ids = randint(0, kRows, {2, 700}, int64, test_device());
  const Tensor first = embedding_bag(table, ids);
  for (int run = 0; run < 3; ++run) CHECK(difference(embedding_bag(table, ids), first) == "");
}

TEST_CASE("GPU bags report a bad id or offset, and stay within their arrays", "[cuda][index]") {
  const Tensor table = ones({kRows, 128}, test_device());
  const Tensor ids = zeros({1500}, int64, test_device());
  const auto sums = [&](const Tensor& offsets) {
    return embedding_bag(table, ids, on_device(offsets), {.mode = Reduce::sum});
  };
  sums(tensor({0, 1400, -7, 9000, 100}));
  CHECK_THROWS_AS(synchronize(), ValueError);

  ids[GENERATE(1, 700, 1499)].fill_(kRows);
  sums(tensor({0, 3}));
  CHECK_THROWS_AS(synchronize(), IndexError);
}

}  // namespace reel::test
