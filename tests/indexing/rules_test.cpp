// The rules of `index` and `index_put_` that the listed and the random cases do not reach.
#include <support/index.h>
#include <support/test.h>

namespace reel::test {
namespace {

Tensor flags(const std::vector<int64_t>& values, const Shape& shape = {-1}) { return longs(values, shape) != 0; }

}  // namespace

TEST_CASE("Masks come from comparisons, and a copy can be indexed again", "[indexing]") {
  const Tensor x = longs({0, 1, -1, -2, 2, 0, 5, 0, -3, 2});
  CHECK_THAT(x[x < 0], IsEqual(longs({-1, -2, -3})));
  CHECK_THAT(x[x != 0], IsEqual(longs({1, -1, -2, 2, 5, -3, 2})));
  CHECK_THAT(x[(x > 0) & (x < 2)], IsEqual(longs({1})));
  CHECK_THAT(counting({2, 2, 3}).index({flags({0, 1, 1, 0}, {2, 2}), 2}), IsEqual(doubles({5, 8})));
  CHECK_THAT(counting({2, 4, 3, 2}).index({Slice(), longs({0, 2, 3})}).index({Slice(), Slice(1, 3), 1}),
             IsEqual(doubles({14, 15, 20, 21, 38, 39, 44, 45}, {2, 2, 2})));
  CHECK_THAT(doubles({42}, {})[flags({1}, {})], IsEqual(doubles({42})));
  const Tensor none = counting({0, 3});
  CHECK(none[none > 1].shape() == Shape{0});
}

TEST_CASE("A 0-D integer tensor shapes the result as an integer does, but gives a copy", "[indexing]") {
  const Ints shape{2, 4, 3, 2};
  const Tensor ids = longs({1, 0, 1});
  const auto indices = [&](const Index& one) {
    return std::vector<Items>{{one},
                              {Slice(), one},
                              {one, one, one, one},
                              {Slice(), ids, Slice(), one},
                              {one, Slice(), ids},
                              {Slice(), ids, one, ids},
                              {Ellipsis, one, None},
                              {None, one, Slice(), flags({1, 0, 1})}};
  };
  const std::vector<Items> plain = indices(-1);
  const std::vector<Items> tensors = indices(longs({-1}, {}));
  for (size_t i = 0; i < plain.size(); ++i) {
    CAPTURE(i);
    Picked expected = naive_index(shape, plain[i]);
    expected.is_view = false;
    check_index(shape, tensors[i], expected, Arrangement::contiguous);
  }
  CHECK_THAT(counting({2, 5})[longs({1}, {})], IsEqual(doubles({5, 6, 7, 8, 9})));
}

TEST_CASE("Index tensors and values may be on the CPU", "[indexing]") {
  const Tensor x = counting({3, 2});
  CHECK_THAT(x.index({tensor({2, 0}), tensor(1)}), IsEqual(doubles({5, 1})));
  x[tensor({true, false, false})] = tensor({8.0, 9.0});
  x[x == 3] = tensor(7);
  x.index_put_({tensor({2})}, tensor(1.0), true);
  CHECK_THAT(x, IsEqual(doubles({8, 9, 2, 7, 5, 6}, {3, 2})));
}

TEST_CASE("Repeated positions add their gradients, and the last write to one wins", "[indexing]") {
  const Tensor x = leaf({5, 6, 7});
  sum(x[longs({2, 0, 2, 2})] * doubles({1, 10, 100, 1000})).backward();
  CHECK_THAT(x.grad(), IsEqual(doubles({10, 0, 1101})));

  const Tensor a = longs({9, 9, 9});
  a[longs({1, 1})] = longs({4, 0});
  CHECK_THAT(a, IsEqual(longs({9, 0, 9})));

  const Tensor v = leaf({3, 4});
  const Tensor y = doubles({0, 0});
  y[longs({1, 1})] = v;
  sum(y * doubles({2, 5})).backward();
  CHECK_THAT(v.grad(), IsEqual(doubles({0, 5})));

  // Enough writes for many threads or blocks.
  const int64_t count = is_simulated() ? 5'000 : 200'000;
  const Tensor turns = counting({count}).requires_grad_();
  const Tensor slots = zeros({10}, float64, test_device());
  slots[counting({count}, int64) % 10] = turns;
  sum(slots).backward();
  CHECK_THAT(slots, IsEqual(turns[Slice(-10)]));
  CHECK_THAT(turns.grad(), IsEqual((turns >= count - 10).to(float64)));
}

TEST_CASE("16-bit values accumulate in float32", "[indexing]") {
  const Tensor ids = zeros({600}, int64, test_device());
  const Tensor x = zeros({2, 3}, bfloat16, test_device());
  x.index_put_({ids}, 1, true);
  x.index_put_({ids + 1, ids}, ones({600}, bfloat16, test_device()), true);
  CHECK(to_vector<int>(x) == std::vector{600, 600, 600, 600, 0, 0});
  sum(x.requires_grad_().index({ids, ids - 1})).backward();
  CHECK(to_vector<int>(x.grad()) == std::vector{0, 0, 600, 0, 0, 0});
}

TEST_CASE("A value, an index or a mask that overlaps the target acts as if copied first", "[indexing]") {
  const Tensor a = longs({1, 2, 3, 4, 5, 6}, {3, 2});
  a.index({Slice(1), 0}) += a.index({Slice(None, -1), 0});
  CHECK_THAT(a, IsEqual(longs({1, 2, 4, 4, 8, 6}, {3, 2})));

  const Tensor order = longs({1, 2, 3, 0});
  order[order] = order * 10;
  CHECK_THAT(order, IsEqual(longs({0, 10, 20, 30})));
  order.index_put_({longs({1, 2, 3, 0})}, order, true);
  CHECK_THAT(order, IsEqual(longs({30, 10, 30, 50})));
  order[order > 10] = order[3];
  CHECK_THAT(order, IsEqual(longs({50, 10, 50, 50})));

  const Tensor mask = flags({1, 0, 0, 1, 1});
  mask[mask[Slice(None, None, -1)]] = false;
  CHECK_THAT(mask, IsEqual(flags({0, 0, 0, 1, 0})));
}

TEST_CASE("The value is broadcast and cast", "[indexing]") {
  const Tensor ids = longs({2, 0});
  for (const Index& rows : {Index(ids), Index(flags({1, 0, 1})), Index(Slice(None, None, 2))}) {
    INFO(describe({rows}));
    const Tensor x = zeros({3, 2}, int8, test_device());
    x[rows] = doubles({1.75, -2.5}, {1, 1, 1, 2});
    x.index_put_({rows}, 1.5, true);
    x.index_put_({rows}, doubles({1.5}), true);
    CHECK(to_vector<int>(x) == std::vector{3, 0, 0, 0, 3, 0});
    CHECK_ERROR(Error, "index_put_*300*int8", x.index_put_({rows}, 300));
    CHECK_ERROR(ValueError, "index_put_*[3]*[2, 2]", x.index_put_({rows}, doubles({1, 2, 3})));
    CHECK_ERROR(ValueError, "index_put_*empty handle", x.index_put_({rows}, Tensor()));
    CHECK(to_vector<int>(x) == std::vector{3, 0, 0, 0, 3, 0});

    const Tensor v = ones({1, 1, 2}, test_device()).requires_grad_();
    const Tensor y = counting({3, 2});
    y[rows] = v;
    y.backward(counting({3, 2}));
    CHECK_THAT(v.grad(), IsEqual(doubles({4, 6}, {1, 1, 2}).to(float32)));
  }
  const Tensor x = longs({1, 2, 3});
  x[x > 1] = -2.5;
  x[x > 0] = doubles({7.5}, {});
  CHECK_THAT(x, IsEqual(longs({7, -2, -2})));
  CHECK_ERROR(Error, "index_put_*300*uint8", x.to(uint8).index_put_({x > 0}, 300));
}

TEST_CASE("A bad index names op, value, axis and bound, changes nothing, and leaves the device usable", "[indexing]") {
  const Tensor good = longs({0, 1, 1});
  const std::vector<std::pair<Items, std::string>> cases{
      {{longs({0, 3, 1})}, "index 3*axis 0 of size 3"},
      {{longs({0, -4, 1}).to(int32)}, "index -4*axis 0 of size 3"},
      {{longs({INT64_MIN})}, "index -9223372036854775808*axis 0 of size 3"},
      {{1, None, Slice(), longs({0, 5})}, "index 5*axis 2 of size 5"},
      {{good, longs({0, 1, 4})}, "index 4*axis 1 of size 4"},
      {{good, Slice(), longs({-6})}, "index -6*axis 2 of size 5"},
      {{flags({1, 1, 1}), longs({7}, {})}, "index 7*axis 1 of size 4"},
      {{Slice(0, 0), longs({4})}, "index 4*axis 1 of size 4"},
      {{longs({}), longs({9})}, "index 9*axis 1 of size 4"},
      {{good, -5}, "index -5*axis 1 of size 4"}};
  for (const Arrangement arrangement : {Arrangement::contiguous, Arrangement::stepped}) {
    const Tensor x = arranged(counting({3, 4, 5}), arrangement);
    for (const auto& entry : cases) {
      const Items& items = entry.first;
      CAPTURE(arrangement, describe(items));
      CHECK_ERROR(IndexError, "index: " + entry.second, x.index(items));
      CHECK_ERROR(IndexError, "index_put_: " + entry.second, x.index_put_(items, -1));
      CHECK_ERROR(IndexError, "index_put_: " + entry.second, x.index_put_(items, -1, true));
      CHECK_ERROR(IndexError, entry.second, x.index(items) += 1);
      CHECK_THAT(x, IsEqual(counting({3, 4, 5})));
    }
    CHECK_THAT(x.index({good, good, 0}), IsEqual(doubles({0, 25, 25})));
  }
  for (const DType dtype : {bool_, complex128}) {
    const Tensor none = zeros({0, 5, 4, 3}, dtype, test_device());
    CHECK_ERROR(IndexError, "index*axis 0 of size 0", none[longs({2, -3, -4, -1, 2, 5}, {2, 3})]);
    CHECK_ERROR(IndexError, "index*axis 0 of size 0", none[longs({2, 3, 4, 1, 2, 5}, {2, 3})]);
  }
}

TEST_CASE("An index of the wrong form is refused", "[indexing]") {
  const Tensor x = counting({2, 3});
  CHECK_ERROR(TypeError, "index*float64", x[doubles({0})]);
  CHECK_ERROR(TypeError, "index*uint8", x[longs({0, 1}).to(uint8)]);
  CHECK_ERROR(ValueError, "index*empty handle", x[Tensor()]);
  CHECK_ERROR(ValueError, "index*step", x[Slice(None, None, 0)]);
  CHECK_ERROR(IndexError, "index*one Ellipsis", x.index({Ellipsis, 0, Ellipsis}));
  CHECK_ERROR(IndexError, "index*too many*3*[2, 3]", x.index({0, 0, 0}));
  CHECK_ERROR(ValueError, "index*too many*3*[2, 3]", x.index({0, 0, 0}));
  CHECK_ERROR(IndexError, "index*mask*[2]*axis 1 of size 3", x.index({Slice(), flags({1, 0})}));
  CHECK_ERROR(IndexError, "index*[2]*[3]*broadcast", x.index({longs({0, 1}), longs({0, 1, 2})}));
  CHECK_ERROR(ValueError, "16", x.index(Items(15, None)));
  CHECK_ERROR(ValueError, "16", x[longs({0}, Ints(16, 1))]);
  CHECK_THAT(x.index({Slice(INT64_MAX, INT64_MIN, INT64_MIN), Slice(INT64_MIN, INT64_MAX, INT64_MAX)}),
             IsEqual(doubles({3}, {1, 1})));
}

TEST_CASE("Writes through an index obey the rules of all writes", "[indexing]") {
  const Tensor ids = longs({1});
  const Tensor x = leaf({1, 2});
  CHECK_ERROR(Error, "index_put_*leaf", x[ids] = 0.0);
  CHECK_ERROR(Error, "index_put_*leaf", x[x > 1] += 1.0);
  CHECK_ERROR(ValueError, "index_put_*expanded", doubles({1}).expand({2}).index_put_({ids}, 0));
  CHECK_THAT(x, IsEqual(doubles({1, 2})));

  for (const Index& item : {Index(ids), Index(x > 1)}) {
    const Tensor y = exp(x);
    {
      const NoGrad guard;
      y[item] = 0.0;
    }
    CHECK_ERROR(Error, "exp*modified", sum(y).backward());
  }
  const Tensor picked = x[ids];
  ids.zero_();
  CHECK_ERROR(Error, "index*modified", picked.backward());
}

TEST_CASE("A few picks from a large view are right, checked and cheap", "[indexing]") {
  const Ints shape{300, 2, 70};
  const Tensor ids = longs({3, -1, 3}).to(int32);
  const Slice backwards(None, None, -1);
  for (const Items& items : std::vector<Items>{{ids, 1},
                                               {ids, None, backwards, Slice(5, None, 2)},
                                               {ids, Slice(), ids.unsqueeze(1)},
                                               {backwards, -1, ids[0]},
                                               {longs({}), backwards}}) {
    INFO(describe(items));
    check_index(shape, items, naive_index(shape, items), Arrangement::contiguous);
    check_index(shape, items, naive_index(shape, items), Arrangement::misaligned);
  }
  const Tensor x = counting(shape).requires_grad_().clone();
  CHECK_ERROR(IndexError, "index: index 300*axis 0 of size 300", x.index({longs({300}), 1}));
  CHECK_ERROR(IndexError, "index_put_: index -301*axis 0 of size 300", x.index_put_({longs({0, -301}), 1}, 7));
  CHECK_THAT(x, IsEqual(counting(shape)));

  // Neither makes anything of the view's size.
  const int64_t bytes = x.numel() * size_of(x.dtype());
  CHECK(peak_of([&] { x.index_put_({ids, backwards}, 7); }) < bytes / 4);
  const Tensor table = counting(shape).requires_grad_();
  CHECK(peak_of([&] { sum(table.index({ids, backwards})).backward(); }) < bytes * 5 / 4);
}

TEST_CASE("Reading or writing T rows through an index needs O(T) memory, backward included", "[indexing]") {
  constexpr int64_t kRows = 64;
  constexpr int64_t kWidth = 4096;
  constexpr int64_t kBytes = kRows * kWidth * sizeof(float);
  const Tensor steps = counting({kRows}, int64);
  const std::vector<std::function<Items(int64_t)>> forms{
      [](int64_t t) { return Items{t, Slice()}; }, [&](int64_t t) { return Items{steps[t]}; },
      [&](int64_t t) { return Items{steps.narrow(0, t, 1), Ellipsis}; }, [&](int64_t t) { return Items{steps == t}; }};
  for (const auto& row : forms) {
    INFO(describe(row(1)));
    const Tensor x = ones({kRows, kWidth}, test_device()).requires_grad_();
    const Tensor sums = zeros({kRows, kWidth}, test_device());
    Tensor loss;
    CHECK(peak_of([&] {
            sums.index(row(0)) = x.index(row(0));
            for (int64_t t = 1; t < kRows; ++t) sums.index(row(t)) = sums.index(row(t - 1)) + x.index(row(t));
            loss = sum(sums);
          }) < kBytes / 2);
    // The gradients of `sums` and of `x`, and no copy of either.
    CHECK(peak_of([&] { loss.backward(); }) < kBytes * 11 / 4);
    CHECK_THAT(x.grad(), IsEqual((kRows - steps).to(float32).unsqueeze(1).expand(x.shape())));
  }
}

}  // namespace reel::test
