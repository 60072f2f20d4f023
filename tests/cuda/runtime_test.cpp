// The GPU's stream, memory and deferred errors.
#include <cuda/dense.h>

#include <thread>

namespace reel::test {
namespace {

// Queues a gather from ten elements, and returns without waiting for it.
Tensor pick(const std::vector<int64_t>& positions) {
  return index_select(arange(10, float32, test_device()), from_vector(positions, {-1}, test_device()));
}

TEST_CASE("a bad index is thrown once, by the next call that waits", "[cuda]") {
  Tensor picked;
  REQUIRE_NOTHROW(picked = pick({3, 12}) + 1);
  CHECK_THROWS_AS(to_vector<float>(picked), IndexError);
  CHECK_NOTHROW(synchronize());
  CHECK(to_vector<float>(picked) == std::vector<float>{4, 1});
}

TEST_CASE("the earliest call's lowest bad position is the one reported", "[cuda]") {
  std::vector<int64_t> positions(50000, 11);
  std::fill_n(positions.begin(), 20001, 0);
  positions[20001] = std::numeric_limits<int64_t>::min() + 5;
  pick({0});
  pick(positions);
  cross_entropy(zeros({1, 3}, test_device()), tensor({7}, test_device()));
  CHECK_ERROR(IndexError, "index_select*index -9223372036854775803*position 20001*size 10", synchronize());

  cross_entropy(zeros({3, 3}, test_device()), tensor({0, -1, 7}, test_device()));
  pick({10});
  CHECK_ERROR(IndexError, "cross_entropy*index -1*position 1*size 3", synchronize());
}

TEST_CASE("writes in place do nothing while a bad index is pending", "[cuda]") {
  const Tensor original = whole_numbers({40, 40});
  const Tensor other = ones({40, 40}, test_device());
  Tensor x = on_device(original);
  pick({10});
  x += 1;
  x.fill_(2);
  x.copy_(other);
  x.copy_(other.transpose(0, 1));
  x.copy_(other.to(int32));
  x.copy_(ones({40, 40}));
  const Tensor computed = x * 2;
  CHECK_THROWS_AS(synchronize(), IndexError);
  CHECK_THAT(x, IsEqual(original));
  CHECK_THAT(computed, IsEqual(original * 2));
  x += 1;
  CHECK_THAT(x, IsEqual(original + 1));
}

TEST_CASE("an optimizer step does nothing, and is not counted, while a bad index is pending", "[cuda]") {
  Tensor weight = ones({3000}, test_device()).requires_grad_();
  optim::Adam adam({weight}, {.lr = 0.25});
  optim::SGD sgd({weight}, {.lr = 0.25});
  sum(weight).backward();
  pick({10});
  adam.step();
  sgd.step();
  CHECK_THROWS_AS(synchronize(), IndexError);
  CHECK_THAT(weight.detach(), IsEqual(ones({3000})));
  // Only a first step moves by the whole learning rate.
  adam.step();
  CHECK_THAT(weight.detach(), IsClose(full({3000}, 0.75)));
}

TEST_CASE("a bad index affects only the thread that caused it", "[cuda]") {
  Tensor x = zeros({2}, test_device());
  std::vector<float> seen;
  pick({10});
  std::thread([&] {
    x += pick({1, 2});
    seen = to_vector<float>(x);
  }).join();
  CHECK(seen == std::vector<float>{1, 2});
  CHECK_THROWS_AS(synchronize(), IndexError);

  // Nor does it outlive that thread, whose record the next one inherits.
  std::thread([] { pick({10}); }).join();
  std::thread([&] {
    x += pick({1, 2});
    seen = to_vector<float>(x);
  }).join();
  CHECK(seen == std::vector<float>{2, 4});
  CHECK_NOTHROW(synchronize());
}

TEST_CASE("threads share tensors and the GPU", "[cuda]") {
  const Tensor input = whole_numbers({8, 2000});
  const auto work = [](const Tensor& x, int scale) { return cumsum(matmul(x * scale, x.transpose(0, 1)), 1); };
  const Tensor shared = on_device(input);
  std::array<Tensor, 4> results;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < std::ssize(results); ++i) {
      threads.emplace_back([&, i] {
        for (int round = 0; round < 20; ++round) results.at(i) = work(shared, i + 1);
      });
    }
  }
  for (int i = 0; i < std::ssize(results); ++i) CHECK_THAT(results.at(i), IsEqual(work(input, i + 1)));
}

TEST_CASE("host memory may change as soon as an upload returns", "[cuda]") {
  for (const int count : {1, 16384, 16385, 1 << 22}) {
    std::vector<int32_t> values(count, 1);
    const Tensor first = from_vector(values, {-1}, test_device());
    std::ranges::fill(values, 2);
    const Tensor second = from_vector(values, {-1}, test_device());
    std::ranges::fill(values, 21);
    CHECK(std::ranges::equal(to_vector<int32_t>(first + second * 10), values));
  }
}

TEST_CASE("the GPU stays usable after running out of memory", "[cuda]") {
  CHECK_ERROR(OutOfMemory, "cuda:0", empty({int64_t{1} << 40}, test_device()));
  CHECK(sum(ones({5}, test_device())).item<float>() == 5);
}

TEST_CASE("a repeated step takes no new memory from the driver", "[cuda]") {
  const Tensor x = rand({300, 300}, test_device());
  const auto step = [&] { return sum(softmax(x + x, 0)).item<float>(); };
  step();
  const MemoryStats before = memory_stats(test_device());
  step();
  CHECK(memory_stats(test_device()).system_allocations == before.system_allocations);
  CHECK(memory_stats(test_device()).live_bytes == before.live_bytes);
}

}  // namespace
}  // namespace reel::test
