// What a captured step replays, what it notices, and what it refuses.
#include <support/test.h>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

// Calls a step often enough to have it replayed.
template <class Step, class... Arguments>
void warm_up(const Step& step, const Arguments&... arguments) {
  const int64_t before = step.stats().replayed;
  for (int call = 0; call < 3; ++call) step(arguments...);
  REQUIRE(step.stats().replayed > before);
}

}  // namespace

TEST_CASE("A step is recorded twice and then replayed, on each call's own arguments", "[program]") {
  int runs = 0;
  const auto step = capture([&](Tensor x, const Tensor& ids) {
    ++runs;
    return std::pair(exp(std::move(x) * 2)[ids], sum(ids));
  });
  std::vector<std::pair<Tensor, Tensor>> results;
  for (int call = 0; call < 5; ++call) results.push_back(step(doubles({0, 1.0 * call}), longs({call % 2, 1})));
  for (int call = 0; call < 5; ++call) {
    CHECK_THAT(results[call].first, IsEqual(exp(doubles({call % 2 * 2.0 * call, 2.0 * call}))));
    CHECK(results[call].second.item<int>() == call % 2 + 1);
  }
  CHECK(runs == 2);
  CHECK(step.stats().replayed == 3);
}

TEST_CASE("Shapes, strides, dtypes, numbers and modes each have their own recording", "[program]") {
  const auto eager = [](const Tensor& x, double scale) { return matmul(x, x) * (is_grad_enabled() ? scale : -scale); };
  const auto step = capture(eager);
  const Tensor x = counting({3, 3}, float32);
  for (int round = 0; round < 3; ++round) {
    for (const Tensor& given :
         {x, x.transpose(0, 1), x.to(float64), x.slice(0, 1, 3).slice(1, None, 0, -1), x[1].expand({3, 3})}) {
      CHECK_THAT(step(given, 1.0), IsEqual(eager(given, 1)));
    }
    CHECK_THAT(step(x, 2.0), IsEqual(eager(x, 2)));
    const NoGrad guard;
    CHECK_THAT(step(x, 1.0), IsEqual(eager(x, 1)));
    const Autocast narrow(bfloat16);
    CHECK_THAT(step(x, 1.0), IsEqual(eager(x, 1)));
  }
  CHECK(step.stats().replayed == 8);
}

TEST_CASE("The cache is bounded, and frees what it drops", "[program]") {
  const int64_t before = live_bytes();
  {
    const auto step = capture([](const Tensor& x) { return sum(exp(x)); }, {.max_recordings = 2});
    for (const int64_t size : {100, 200}) warm_up(step, counting({size}));
    const int64_t with_two = live_bytes();
    for (int64_t size = 1; size < 50; ++size) warm_up(step, counting({size}));
    CHECK(live_bytes() <= with_two);
  }
  CHECK(live_bytes() == before);
  CHECK_ERROR(ValueError, "max_recordings", capture([] {}, {.max_recordings = 0}));
}

TEST_CASE("Temporaries share memory, and a replay allocates only its result", "[program]") {
  const Tensor x = counting({4096});
  const int64_t bytes = x.numel() * 8;
  const auto step = capture([](Tensor y) {
    for (int i = 0; i < 20; ++i) y = sin(y) + cos(y);
    return y;
  });
  const int64_t before = live_bytes();
  warm_up(step, x);
  CHECK(live_bytes() - before < 7 * bytes);
  CHECK(peak_of([&] { step(x); }) < 2 * bytes);
}

TEST_CASE("A replay draws anew, as the step itself would", "[program]") {
  const auto eager = [](const Tensor& x) { return dropout(x, 0.5) + randn_like(x); };
  const auto outcomes = [](const auto& step) {
    manual_seed(7);
    Tensors all;
    for (int call = 0; call < 5; ++call) all.push_back(step(counting({40})));
    return stack(all) + rand({1}, test_device());
  };
  CHECK_THAT(outcomes(capture(eager)), IsEqual(outcomes(eager)));
}

TEST_CASE("Writes to arguments and to outside tensors are replayed, and are noticed by the tape", "[program]") {
  const Tensor total = doubles({0, 0});
  const auto step = capture([&](const Tensor& x, const Tensor& y) {
    x += y;
    total += doubles({1, 2});
    return Tensors{total, x[0], Tensor{}};
  });
  const Tensor x = doubles({0, 0});
  for (int call = 1; call <= 4; ++call) {
    const Tensor product = sum(leaf({1, 1}) * total);
    const Tensors results = step(x, total);
    CHECK_THAT(results[0], IsEqual(doubles({1.0 * call, 2.0 * call})));
    CHECK(results[1].item<double>() == call * (call - 1) / 2.0);
    CHECK(x[1].item<double>() == call * (call - 1));
    CHECK_FALSE(results[0].shares_memory(total));
    CHECK_FALSE(results[2].defined());
    CHECK_ERROR(Error, "modified in place", product.backward());
  }
  CHECK(step.stats().replayed == 2);
}

TEST_CASE("Leaves have their gradients after a replay, and one that is held is not overwritten", "[program]") {
  const Tensor w = leaf({1, 1}), table = on_device(zeros({100, 1}, float64)).requires_grad_();
  const auto step = capture([&](const Tensor& x, const Tensor& ids) {
    zero_grad({w, table});
    (sum(w * x) + sum(table[ids])).backward();
  });
  warm_up(step, doubles({1, 2}), longs({3}));
  zero_grad({w});
  step(doubles({3, 4}), longs({5}));
  CHECK(step.stats().replayed == 2);
  const Tensor held = w.grad();
  CHECK_THAT(held, IsEqual(doubles({3, 4})));
  CHECK_THAT(nonzero(table.grad()), IsEqual(longs({5, 0}, {1, 2})));
  step(doubles({5, 6}), longs({5}));
  CHECK_THAT(held, IsEqual(doubles({3, 4})));
  CHECK_THAT(w.grad(), IsEqual(doubles({5, 6})));
}

TEST_CASE("A replaced, frozen or hooked parameter is noticed", "[program]") {
  Tensor w = leaf({1}), shift = doubles({0}), other = doubles({100});
  const auto step = capture([&](const Tensor& x) {
    const Tensor y = sum(w * x + shift);
    return w.requires_grad() ? y + grad(y, {w})[0] : y.unsqueeze(0);
  });
  const auto gives = [&](double expected) {
    for (int call = 0; call < 3; ++call) CHECK(step(doubles({2})).item<double>() == expected);
  };
  gives(4);
  w = leaf({3});
  gives(8);
  const Tensor old = w;
  w = leaf({5});
  gives(12);
  std::swap(shift, other);
  gives(112);
  HookHandle handle = w.register_hook([](const Tensor& g) { return g * 10; });
  gives(130);
  handle.remove();
  gives(112);
  w.requires_grad_(false);
  gives(110);
  CHECK(step.stats().replayed == 7);

  Tensor copy = shift;
  copy = copy + 1;
  gives(110);
  CHECK(step.stats().replayed == 10);
}

TEST_CASE("A replaced tensor is noticed while the old one is still held", "[program]") {
  Tensors weights{leaf({1})}, kept;
  Tensor part = doubles({10}), ids = longs({0}), other_ids = longs({1});
  nn::Sequential chain{relu};
  const auto step = capture([&](const Tensor& x) {
    Tensor h = weights[0];
    h = h * x[ids];
    return chain(sum(cat({h, part})));
  });
  const auto gives = [&](double expected) {
    for (int call = 0; call < 3; ++call) CHECK(step(doubles({1, 2})).item<double>() == expected);
  };
  gives(11);
  kept = weights;
  weights = Tensors{leaf({3})};
  gives(13);
  kept.push_back(part);
  part = doubles({20});
  gives(23);
  std::swap(ids, other_ids);
  gives(26);
  chain.push_back([](const Tensor& x) { return -x; });
  gives(-26);
  CHECK(step.stats().replayed == 5);

  Tensor evaluated = weights[0];
  evaluated = evaluated * 2;
  gives(-26);
  CHECK(step.stats().replayed == 8);
}

TEST_CASE("Parts of a table replay as arguments, wherever they start", "[program]") {
  const Tensor ids = on_device(arange(50)), rates = counting({10}), table = on_device(ones({1000, 100}));
  const auto step = capture([](const Tensor& batch, const Tensor& rate) { return sum(batch) * rate; });
  for (int64_t i = 0; i < 10; ++i) CHECK(step(ids.narrow(0, 5 * i, 5), rates[i]).item<double>() == (25 * i + 10) * i);
  CHECK(step.stats().replayed == 8);

  const int64_t before = live_bytes();
  const auto column = capture([](const Tensor& x) { return sum(x); });
  warm_up(column, table.select(1, 0));
  if (test_device().is_cpu()) CHECK(live_bytes() - before < 10'000);
}

TEST_CASE("Arguments that overlap what the step writes are refused, and an error loses no write", "[program]") {
  const Tensor x = doubles({0}), y = doubles({0}), total = doubles({0});
  const auto both = capture([](const Tensor& a, const Tensor& b) { a += 1, b += 10; });
  CHECK_ERROR(Error, "argument 0 shares memory*clone", both(x, x));
  warm_up(both, x, y);
  CHECK_ERROR(Error, "argument 0 shares memory*clone", both(x, x));
  CHECK(x.item<double>() == 3);

  const auto late_read = capture([&](const Tensor& a) {
    total += 1;
    return a * 2;
  });
  warm_up(late_read, x);
  CHECK_ERROR(Error, "argument 0 shares memory*clone", late_read(total));
  Tensor last;
  CHECK_ERROR(Error, "keeps one of its arguments", capture([&](const Tensor& a) { last = a; })(x));

  if (test_device().is_cuda()) return;  // There a bad index is reported later.
  const auto failing = capture([](const Tensor& a, const Tensor& ids) { return index_select(a += 1, ids); });
  CHECK_THROWS_AS(failing(x, longs({7})), IndexError);
  warm_up(failing, x, longs({0}));
  CHECK_THROWS_AS(failing(x, longs({7})), IndexError);
  CHECK(x.item<double>() == 8);
}

TEST_CASE("A replay checks indices, and goes on after a bad one", "[program]") {
  const Tensor table = counting({3}), total = doubles({0});
  const auto step = capture([&](const Tensor& ids) { total += index_select(table, ids); });
  warm_up(step, longs({1}));
  CHECK_ERROR(IndexError, "index_select*7*size 3", step(longs({7})));
  step(longs({2}));
  CHECK_THAT(total, IsEqual(doubles({5})));
}

TEST_CASE("What cannot be replayed is refused while recording, by name", "[program]") {
  const Tensor x = doubles({1, 0}), w = leaf({1, 1});
  const auto run = [&](const std::function<void(const Tensor&)>& step) { capture(step)(x); };
  CHECK_ERROR(Error, "capture: item reads a value on the host*outside the step",
              run([](const Tensor& t) { t[0].item<double>(); }));
  CHECK_ERROR(Error, "reads a value on the host", run([](const Tensor& t) { to_string(t); }));
  CHECK_ERROR(Error, "capture: nonzero*shape depends on values*nonzero_static",
              run([](const Tensor& t) { nonzero(t); }));
  CHECK_ERROR(Error, "synchronize", run([](const Tensor&) { synchronize(); }));
  CHECK_ERROR(Error, "sets the seed", run([](const Tensor&) { manual_seed(1); }));
  Tensors history;
  CHECK_ERROR(Error, "exp made outlives the step", run([&](const Tensor& t) { history.push_back(exp(t)); }));
  sum(w).backward();
  CHECK_ERROR(Error, "gradient from before the step*zero_grad", run([&](const Tensor& t) { sum(w * t).backward(); }));
  CHECK_THAT(w.grad(), IsEqual(doubles({1, 1})));
  CHECK_ERROR(Error, "tracked result*detach", capture([](const Tensor&) {})(w * 2));
  if (test_device().is_cuda()) {
    CHECK_ERROR(Error, "mul uses cpu", run([scale = tensor(2.0)](const Tensor& t) { t* scale; }));
  }
}

TEST_CASE("A second call that differs throws, before the op that changed runs", "[program]") {
  const Tensor data = counting({4}), total = doubles({0}, {});
  int calls = 0;
  const auto twice = [&](const std::function<Tensor()>& value) {
    const auto step = capture([&] { total += value(); });
    calls = 0;
    step();
    total.zero_();
    ++calls;
    step();
  };
  CHECK_ERROR(Error, "second call, mul got another value*argument", twice([&] { return data[1] * calls; }));
  CHECK_ERROR(Error, "second call, exp got another tensor or position", twice([&] { return exp(data[calls]); }));
  CHECK_ERROR(Error, "cos stands where the first call had sin",
              twice([&] { return calls == 0 ? sin(data[1]) : cos(data[1]); }));
  CHECK_ERROR(Error, "got another value", twice([&] { return tensor(1.0 * calls, test_device()); }));
  CHECK(total.item<double>() == 0);
}

TEST_CASE("A captured step may be part of another", "[program]") {
  const auto inner = capture([](const Tensor& x) { return x * 2; });
  const auto outer = capture([&](const Tensors& both) { return inner(both[0]) + inner(both[1]); });
  warm_up(outer, Tensors{doubles({1}), doubles({2})});
  CHECK_THAT(outer(Tensors{doubles({3}), doubles({4})}), IsEqual(doubles({14})));
}

}  // namespace reel::test
