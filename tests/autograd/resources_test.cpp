// The tape's use of memory, stack and threads.
#include <pthread.h>
#include <support/array.h>
#include <support/test.h>

#include <latch>
#include <thread>

namespace reel::test {
namespace {

void run_on_small_stack(std::function<void()> action) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, size_t{256} << 10) == 0);
  const auto start = [](void* argument) -> void* {
    (*static_cast<std::function<void()>*>(argument))();
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, start, &action) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

Tensor train(uint64_t seed) {
  manual_seed(seed);
  const Tensor table = randn({20, 8}, test_device()).requires_grad_();
  const Tensor weight = randn({4, 8}, test_device()).requires_grad_();
  optim::Adam optimizer({table, weight}, {.lr = 0.05});
  for (int step = 0; step < (is_simulated() ? 5 : 100); ++step) {
    const Tensor ids = randint(0, 20, {16}, test_device());
    optimizer.zero_grad();
    cross_entropy(linear(tanh(index_select(table, ids)), weight), ids % 4).backward();
    optimizer.step();
  }
  return cat({table, weight}).detach();
}

}  // namespace

TEST_CASE("A chain of a million ops runs backward, or is dropped, on a small stack", "[autograd][cpu]") {
  const Tensor x = leaf({0});
  const int64_t before = live_bytes();
  const auto chain = [&](int length, Tensor (*step)(const Tensor&)) {
    Tensor y = x;
    for (int i = 0; i < length; ++i) y = step(y);
    return y;
  };
  const auto increment = [](const Tensor& y) { return y + 1; };
  run_on_small_stack([&] {
    chain(1'000'000, increment);
    chain(100'000, [](const Tensor& y) { return y.unsqueeze(0)[0]; });
    chain(100'000, [](const Tensor& y) { return y * y; });
  });
  CHECK(live_bytes() == before);
  run_on_small_stack([&] { chain(1'000'000, increment).backward(); });
  CHECK_THAT(x.grad(), IsEqual(doubles({1})));
}

TEST_CASE("Reading T rows in a loop needs one dense gradient, not one for each row", "[autograd]") {
  constexpr int64_t kRows = 100;
  const Tensor x = zeros({kRows, 2048}, test_device()).requires_grad_();
  const int64_t bytes = x.numel() * size_of(x.dtype());
  const std::vector<std::function<Tensor(int64_t)>> readers{[&](int64_t t) { return x[t]; },
                                                            [&](int64_t t) { return x.narrow(0, t, 1); },
                                                            [&](int64_t t) { return index_select(x, longs({t})); }};
  for (const auto& read : readers) {
    zero_grad({x});
    Tensor loss = zeros({}, test_device());
    for (int64_t t = 0; t < kRows; ++t) loss = loss + sum(read(t)) * t;
    CHECK(peak_of([&] { loss.backward(); }) < bytes * 7 / 4);
    CHECK_THAT(x.grad(), IsEqual(counting({kRows, 1}, float32).expand(x.shape())));
  }
}

TEST_CASE("Writing T rows in a loop needs one dense gradient too", "[autograd]") {
  constexpr int64_t kRows = 100;
  const Tensor row = ones({2048}, test_device()).requires_grad_();
  const Tensor buffer = zeros({kRows, 2048}, test_device());
  const int64_t bytes = buffer.numel() * size_of(buffer.dtype());
  Tensor loss;
  CHECK(peak_of([&] {
          buffer[0] = row;
          for (int64_t t = 1; t < kRows; ++t) buffer[t] = buffer[t - 1] + row;
          loss = sum(buffer);
        }) < bytes / 2);
  CHECK(peak_of([&] { loss.backward(); }) < bytes * 7 / 4);
  CHECK_THAT(row.grad(), IsEqual(full({2048}, kRows * (kRows + 1) / 2, float32)));
}

TEST_CASE("Slices, rows and dense gradients of one tensor add up", "[autograd]") {
  const Tensor ids = longs({2, 0, 2});
  const std::vector<std::function<Tensor(const Tensor&)>> uses{
      [](const Tensor& x) { return x[1]; }, [](const Tensor& x) { return x.slice(1, None, None, -2); },
      [&](const Tensor& x) { return index_select(x, ids); }, [&](const Tensor& x) { return index_select(x, ids, 1); },
      [](const Tensor& x) { return x.transpose(0, 1); }};
  for (const auto& first : uses) {
    for (const auto& second : uses) {
      const auto both = [&](const Tensor& x) { return sum(sin(first(x))) + sum(second(x)) + sum(square(first(x))); };
      const Tensor x = Random().distinct({3, 3}).requires_grad_();
      CHECK_THAT(gradcheck(both, x, {.order = 2, .full_jacobian_limit = 0, .directions = 1}), Passes());
      sum(sin(first(x))).backward();
      sum(second(x)).backward();
      sum(square(first(x))).backward();
      CHECK_THAT(x.grad(), IsClose(grad(both(x), {x})[0]));
    }
  }
}

TEST_CASE("The gradient of a 16-bit tensor with many uses adds up in float32", "[autograd]") {
  const Tensor x = zeros({2}, bfloat16, test_device()).requires_grad_();
  std::vector<Tensor> uses;
  for (int i = 0; i < 200; ++i) uses.insert(uses.end(), {x[0], index_select(x, longs({0}))[0], sum(x)});
  sum(stack(uses)).backward();
  CHECK(to_vector<int>(x.grad()) == std::vector{600, 200});
}

TEST_CASE("backward frees saved tensors though the loss lives on", "[autograd]") {
  const Tensor x = ones({10000}, test_device()).requires_grad_();
  const int64_t before = live_bytes();
  const Tensor loss = sum(exp(tanh(sigmoid(x))));
  CHECK(live_bytes() - before >= 120000);
  loss.backward();
  zero_grad({x});
  CHECK(live_bytes() - before < 10000);
}

TEST_CASE("Dropping every handle frees everything, after second derivatives too", "[autograd]") {
  const std::vector<std::function<void(const Tensor&)>> programs{
      [](const Tensor& x) { exp(x); },
      [](const Tensor& x) { sum(grad(sum(exp(x) * x), {x}, {.create_graph = true})[0]).backward(); },
      // The gradient's graph leads back to the leaf that holds the gradient.
      [](const Tensor& x) { sum(x * x * tanh(x)).backward({.create_graph = true}); },
      [](const Tensor& x) { sum(sin(x[0]) * x.transpose(0, 1)).backward({.create_graph = true}); },
      [](const Tensor& x) {
        const Tensor y = sigmoid(x);
        y.retain_grad();
        sum(y * y).backward({.create_graph = true});
      },
      [](const Tensor& x) {
        const Tensor y = x.clone();
        y[0] *= y[1];
        y *= y;
        y[1] = sin(y[0]);
      },
      [](const Tensor& x) {
        const Tensor y = exp(x);
        y += 1;
        CHECK_ERROR(Error, "exp", sum(y * x[0]).backward());
      }};
  for (size_t i = 0; i < programs.size(); ++i) {
    CAPTURE(i);
    const int64_t before = live_bytes();
    programs[i](leaf({1, 2, 3, 4}, {2, 2}));
    CHECK(live_bytes() == before);
  }
}

TEST_CASE("Threads may read views whose base was written after they were taken", "[autograd][cpu]") {
  constexpr int kThreads = 4;
  constexpr int kViews = 20000;
  const Tensor x = ones({1}).requires_grad_();
  const Tensor base = x.clone();
  std::vector<Tensor> views(kViews);
  for (Tensor& view : views) view = base[0];
  base += x;
  {
    std::latch start(kThreads);
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        start.arrive_and_wait();
        sum(stack(views)).backward();
      });
    }
  }
  CHECK(x.grad().item<int>() == 2 * kViews * kThreads);
}

TEST_CASE("Threads train separate models to the same bits as one thread does", "[autograd]") {
  std::vector<Tensor> results(4);
  {
    const NoGrad only_here;
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < results.size(); ++i) threads.emplace_back([&, i] { results[i] = train(i); });
  }
  for (size_t i = 0; i < results.size(); ++i) CHECK_THAT(results[i], IsEqual(train(i)));
  CHECK_THAT(results[0], !IsClose(results[1]));
}

TEST_CASE("Threads can add to the gradient of one leaf", "[autograd]") {
  const Tensor shared = leaf({1, 2});
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int pass = 0; pass < 50; ++pass) sum(shared * shared).backward();
      });
    }
  }
  CHECK_THAT(shared.grad(), IsEqual(doubles({400, 800})));
}

}  // namespace reel::test
