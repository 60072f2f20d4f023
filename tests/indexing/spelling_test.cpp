// Each natural way of writing through an index does what it seems to, or is refused.
#include <support/test.h>

// `x` starts as [[0, 1], [2, 3], [4, 5]].
#define CHECK_LEAVES(statement, ...)                           \
  {                                                            \
    INFO(#statement);                                          \
    x.copy_(counting({3, 2}));                                 \
    statement;                                                 \
    CHECK(to_vector<int>(x) == std::vector<int>{__VA_ARGS__}); \
  }

namespace reel::test {
namespace {

struct Operands {
  const Tensor x = counting({3, 2});
  const Tensor y = counting({3, 2}) * 10;
  const Tensor row = doubles({8, 9});
  const Tensor ids = longs({2, 0});
  const Tensor mask = y > 25;
};

}  // namespace

TEST_CASE_METHOD(Operands, "Writing to x[...] writes to x", "[indexing]") {
  CHECK_LEAVES(x[1] = row, 0, 1, 8, 9, 4, 5);
  CHECK_LEAVES(x[mask] = 0.0, 0, 1, 2, 0, 0, 0);
  CHECK_LEAVES(x[x < 2] = doubles({7, 8}), 7, 8, 2, 3, 4, 5);
  CHECK_LEAVES(x[mask] += 1.0, 0, 1, 2, 4, 5, 6);
  CHECK_LEAVES(x[mask] -= y[mask], 0, 1, 2, -27, -36, -45);
  CHECK_LEAVES(x[ids] *= row, 0, 9, 2, 3, 32, 45);
  CHECK_LEAVES(x[ids] /= 0.5, 0, 2, 2, 3, 8, 10);
  CHECK_LEAVES(x[ids].fill_(7.0), 7, 7, 2, 3, 7, 7);
  CHECK_LEAVES(x[ids].zero_(), 0, 0, 2, 3, 0, 0);
  CHECK_LEAVES(x[ids].copy_(row), 8, 9, 2, 3, 8, 9);
  CHECK_LEAVES(x[ids].add_(1), 1, 2, 2, 3, 5, 6);
  CHECK_LEAVES(x[ids].sub_(1), -1, 0, 2, 3, 3, 4);
  CHECK_LEAVES(x[ids].mul_(2), 0, 2, 2, 3, 8, 10);
  CHECK_LEAVES(x[ids].div_(-1), 0, -1, 2, 3, -4, -5);
  CHECK_LEAVES(x[ids] = y[ids], 0, 10, 2, 3, 40, 50);
  CHECK_LEAVES(x[ids] = x[Slice(1)], 4, 5, 2, 3, 2, 3);
  CHECK_LEAVES(x[ids] = x[ids] * 2 + 1, 1, 3, 2, 3, 9, 11);
  CHECK_LEAVES(x[1] = y[ids][0], 0, 1, 40, 50, 4, 5);
  CHECK_LEAVES(x[ids[0]] = row, 0, 1, 2, 3, 8, 9);
  CHECK_LEAVES(x[Slice(1)] = y[Slice(None, 2)], 0, 1, 0, 10, 20, 30);
  CHECK_LEAVES(x[Slice(None, None, 2)] += 1, 1, 2, 2, 3, 5, 6);
  CHECK_LEAVES(x[Ellipsis] = 7, 7, 7, 7, 7, 7, 7);
  CHECK_LEAVES(x[true] = row, 8, 9, 8, 9, 8, 9);
  CHECK_LEAVES(x[false] = row, 0, 1, 2, 3, 4, 5);
  CHECK_LEAVES(x.index({ids, 1}) = row, 0, 9, 2, 3, 4, 8);
  CHECK_LEAVES(x.index({Slice(), 0}) = 7, 7, 1, 7, 3, 7, 5);
  // As in NumPy, a position that is named twice is changed once.
  CHECK_LEAVES(x[longs({1, 1})] += 1, 0, 1, 3, 4, 4, 5);
}

TEST_CASE_METHOD(Operands, "A chain of indices writes through views", "[indexing]") {
  CHECK_LEAVES(x[1][row > 8] = 7, 0, 1, 2, 7, 4, 5);
  CHECK_LEAVES(x[Slice(1)][0] = row, 0, 1, 8, 9, 4, 5);
  CHECK_LEAVES(x[Slice(1)][0][1] += 4, 0, 1, 2, 7, 4, 5);
  CHECK_LEAVES(x[Slice(None, None, -1)][longs({0})] = row, 0, 1, 2, 3, 8, 9);
  CHECK_LEAVES(x[Slice(1)].index_put_({0, 0}, 7), 0, 1, 7, 3, 4, 5);
  CHECK_LEAVES(x[Slice(1)].transpose(0, 1)[0].fill_(7), 0, 1, 7, 3, 7, 5);
  CHECK_LEAVES(x[Slice(1)].flatten()[3] = 7, 0, 1, 2, 3, 4, 7);
}

TEST_CASE_METHOD(Operands, "A write to part of a temporary copy is refused", "[indexing]") {
  const std::vector<std::function<void()>> writes{[&] { x[ids][0] = row; },
                                                  [&] { x[ids][0][1] = 7; },
                                                  [&] { x[ids][0] += 1; },
                                                  [&] { x[ids][0].fill_(7); },
                                                  [&] { x[ids][row > 8] = 7; },
                                                  [&] { x[ids][Slice(1)].copy_(row); },
                                                  [&] { x[mask][ids] *= 2; },
                                                  [&] { x[ids].index({0, 1}) = 7; },
                                                  [&] { x[ids].index_put_({0}, row); },
                                                  [&] { x[ids][0].index_put_({0}, 7, true); },
                                                  [&] { x[ids].select(1, 0) = 7; },
                                                  [&] { x[ids].slice(1, 1, None).zero_(); },
                                                  [&] { x[ids].narrow(1, 0, 1) -= 1; },
                                                  [&] { x[ids].reshape({-1})[0] = 7; },
                                                  [&] { x[ids].flatten().fill_(7); },
                                                  [&] { x[ids].unsqueeze(0).squeeze(0).squeeze() = 7; },
                                                  [&] { x[ids].transpose(0, 1) = row; },
                                                  [&] { x[ids].permute({1, 0}) = row; },
                                                  [&] { x[ids].detach().zero_(); },
                                                  [&] { x[ids].contiguous().zero_(); },
                                                  [&] { x[Slice(None, None, 2)].flatten() = 7; }};
  for (size_t i = 0; i < writes.size(); ++i) {
    CAPTURE(i);
    CHECK_ERROR(Error, "temporary copy", writes[i]());
  }
  CHECK_THAT(x, IsEqual(counting({3, 2})));
}

TEST_CASE_METHOD(Operands, "A result that has a name is a plain tensor", "[indexing]") {
  Tensor copy = x[ids];
  auto deduced = x[ids];
  const auto& bound = x[ids][0];
  copy.fill_(7);
  deduced += 1;
  deduced[0] = row;
  deduced.index_put_({1, 1}, 7).mul_(2);
  bound.zero_();
  CHECK_THAT(deduced, IsEqual(doubles({16, 18, 2, 14}, {2, 2})));
  CHECK_THAT(bound, IsEqual(doubles({0, 0})));
  copy = y[ids];
  deduced = y[ids];
  deduced = row;
  CHECK(deduced.is_same(row));
  CHECK_THAT(x, IsEqual(counting({3, 2})));

  auto view = x[Slice(1)];
  view += 1;
  view = y;
  CHECK_THAT(x, IsEqual(doubles({0, 1, 3, 4, 5, 6}, {3, 2})));
}

}  // namespace reel::test
