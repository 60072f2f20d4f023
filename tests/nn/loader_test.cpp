#include <support/test.h>

#include <atomic>
#include <set>
#include <thread>

namespace reel::test {
namespace {

using Values = std::vector<double>;

// What is left of the epoch, or its next `batches`, as the values of every tensor in turn.
Values drain(auto& loader, int64_t batches = -1) {
  Values values;
  for (const auto& batch : loader) {
    for (const Tensor& x : batch) std::ranges::copy(to_vector<double>(x), std::back_inserter(values));
    if (--batches == 0) break;
  }
  return values;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

auto noisy_example(int64_t index) { return std::tuple{randn({2}) + index, index}; }

// `read`, with a first call so slow that workers make every later batch.
auto slow_at_first(auto read) {
  return
      [read, is_first = std::make_shared<std::atomic<bool>>(true)](const detail::ReadArgument<decltype(read)>& index) {
        if (is_first->exchange(false)) std::this_thread::sleep_for(std::chrono::milliseconds(3));
        return read(index);
      };
}

}  // namespace

TEST_CASE("A loader cuts tensors into batches that are copies", "[nn]") {
  const Tensor data = counting({2, 5}).transpose(0, 1);
  DataLoader loader({data, arange(5)}, {.batch_size = 2, .device = test_device()});
  CHECK(loader.size() == 3);
  for (int64_t batches = 0; const auto& [x, y] : loader) {
    CHECK((loader.epoch() == 0 && loader.position() == ++batches && y.device() == test_device()));
    x.zero_();
  }
  CHECK((loader.epoch() == 1 && loader.position() == 0));
  CHECK(drain(loader) == Values{0, 5, 1, 6, 0, 1, 2, 7, 3, 8, 2, 3, 4, 9, 4});

  DataLoader whole({counting({5})}, {.batch_size = 2, .drop_last = true});
  CHECK((whole.size() == 2 && drain(whole) == Values{0, 1, 2, 3}));
  DataLoader none({counting({0, 3})}, {.shuffle = true});
  CHECK((drain(none).empty() && none.epoch() == 1));
}

TEST_CASE("A shuffle visits every example once, in an order set by the seed and the epoch", "[nn]") {
  const LoaderOptions options{.batch_size = 7, .shuffle = true, .seed = 3};
  const Tensor state = get_rng_state();
  DataLoader loader({counting({50})}, options);
  Values first = drain(loader);
  CHECK(drain(loader) != first);
  DataLoader read(50, [](int64_t index) { return index; }, options);
  CHECK(drain(read) == first);
  CHECK_THAT(get_rng_state(), IsEqual(state));
  std::ranges::sort(first);
  CHECK(first == to_vector<double>(arange(50)));

  for (const auto& [x, y] : DataLoader({counting({20}), -counting({20})}, options)) CHECK_THAT(x + y, IsEqual(x * 0));
  const auto order_after = [](uint64_t seed) {
    manual_seed(seed);
    DataLoader unseeded({arange(20)}, {.shuffle = true});
    return drain(unseeded);
  };
  CHECK((order_after(1) == order_after(1) && order_after(1) != order_after(2)));
}

TEST_CASE("A function's draws do not depend on the workers or on their timing", "[nn]") {
  const auto two_epochs = [](auto read, int workers) {
    DataLoader loader(23, slow_at_first(read), {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = 5});
    const Values first = drain(loader);
    return joined(first, drain(loader));
  };
  const auto uneven = [](int64_t index) {
    if (index % 5 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return noisy_example(index);
  };
  const auto by_batch = [](const Tensor& indices) { return std::pair{rand(indices.shape(), test_device()), indices}; };
  const Values expected = two_epochs(noisy_example, 0);
  CHECK(std::set(expected.begin(), expected.end()).size() == 2 * 46 + 23);
  for (const int workers : {1, 3, 9}) {
    CHECK(two_epochs(uneven, workers) == expected);
    CHECK(two_epochs(by_batch, workers) == two_epochs(by_batch, 0));
  }
}

TEST_CASE("A loader resumes from any batch to the same bits", "[nn]") {
  const LoaderOptions options{.batch_size = 4, .shuffle = true, .num_workers = 2};
  for (const int64_t batches : {1, 2, 3}) {
    DataLoader loader(10, slow_at_first(noisy_example), options);
    drain(loader);
    DataLoader twin(10, slow_at_first(noisy_example), options);
    twin.load_state_dict(loader.state_dict());
    const Values head = drain(loader, batches);

    DataLoader resumed(10, slow_at_first(noisy_example), options);
    resumed.load_state_dict(loader.state_dict());
    CHECK((resumed.epoch() == 1 && resumed.position() == batches));
    CHECK(joined(head, drain(resumed)) == drain(twin));
    const Values next_epoch = drain(twin);
    CHECK(drain(resumed) == next_epoch);
    CHECK(drain(loader) == next_epoch);
  }
}

TEST_CASE("Epochs that are cut short count, and can be ended before a save", "[nn]") {
  const LoaderOptions options{.batch_size = 2, .shuffle = true};
  DataLoader loader({arange(10)}, options), resumed({arange(10)}, options);
  int loops = 0;
  for (; loader.epoch() < 3; ++loops) drain(loader, 2);
  CHECK(loops == 3);
  loader.end_epoch();
  resumed.load_state_dict(loader.state_dict());
  CHECK((loader.epoch() == 3 && resumed.epoch() == 3));
  CHECK(drain(resumed) == drain(loader));
}

TEST_CASE("A loader refuses a state that is not its own", "[nn]") {
  DataLoader loader({arange(4)});
  CHECK_ERROR(ValueError, "examples is 5*has 4", loader.load_state_dict(DataLoader({arange(5)}).state_dict()));
  StateDict state = loader.state_dict();
  state["examples_done"] = tensor(5);
  CHECK_ERROR(ValueError, "example 5 of epoch 0", loader.load_state_dict(state));
  CHECK(drain(loader) == Values{0, 1, 2, 3});
}

TEST_CASE("A dataset's examples are stacked, even if it reuses their memory", "[nn]") {
  struct Squares {
    Tensor buffer = zeros({1});
    size_t size() const { return 3; }
    Tensor operator[](size_t index) const { return buffer.fill_(index * index); }
  };
  DataLoader loader(Squares{}, {.batch_size = 3});
  CHECK_THAT((*loader.begin())[0], IsEqual(tensor({{0.F}, {1.F}, {4.F}})));

  const Tensor data = ones({4});
  for (const auto& [x] : DataLoader(4, [&](const Tensor& /*indices*/) { return data[0]; })) x.zero_();
  CHECK_THAT(data, IsEqual(ones({4})));
}

TEST_CASE("An error reaches the loop with its batch, and workers end with the loop", "[nn]") {
  const int workers = GENERATE(0, 3);
  std::atomic<int> calls = 0;
  std::atomic<int> busy = 0;
  const auto read = [&](int64_t index) {
    ++calls;
    if (index == 5) throw std::out_of_range("a damaged example");
    ++busy;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    --busy;
    return index;
  };
  DataLoader loader(1'000'000, slow_at_first(read), {.batch_size = 2, .num_workers = workers});
  CHECK(drain(loader, 2) == Values{0, 1, 2, 3});
  CHECK((busy == 0 && calls <= 4 + 2 * 2 * workers));
  CHECK_THROWS_AS(drain(loader), std::out_of_range);
  CHECK((busy == 0 && loader.position() == 2));
}

TEST_CASE("Workers run their ops alone, and not in the loop's modes", "[nn]") {
  const ThreadCount threads(2);
  const int workers = GENERATE(0, 2);
  const std::thread::id loop = std::this_thread::get_id();
  const auto read = [&](int64_t /*index*/) {
    return std::tuple{get_num_threads(), is_grad_enabled(), std::this_thread::get_id() != loop};
  };
  const NoGrad guard;
  DataLoader loader(2, slow_at_first(read), {.num_workers = workers});
  CHECK(drain(loader) == Values{1, 1, 0, 1, 1, workers > 0 ? 1.0 : 0.0});
  CHECK((get_num_threads() == 2 && !is_grad_enabled()));
}

TEST_CASE("Slow batches of tensors come in the same order from workers", "[nn][cpu]") {
  const Tensor data = arange(6, float32).unsqueeze(1).expand({6, 1 << 22});
  const auto order_with = [&](int workers) {
    Values order;
    for (const auto& [x] : DataLoader({data}, {.shuffle = true, .num_workers = workers, .seed = 1})) {
      order.push_back(x[0][-1].item<double>());
    }
    return order;
  };
  CHECK(order_with(2) == order_with(0));
}

TEST_CASE("A bad index on a worker's GPU reaches the loop", "[nn][cuda]") {
  const Tensor table = counting({2});
  const auto read = [&](const Tensor& indices) { return index_select(table, on_device(indices)); };
  DataLoader loader(3, slow_at_first(read), {.num_workers = 2});
  CHECK_ERROR(IndexError, "index_select*2*size 2", drain(loader));
}

TEST_CASE("A loader says what is wrong with its use", "[nn]") {
  const Tensor x = ones({4, 2});
  CHECK_ERROR(ValueError, "DataLoader*[4, 2] and [3]", DataLoader({x, ones({3})}));
  CHECK_ERROR(ValueError, "DataLoader*0-D", DataLoader({x, tensor(1)}));
  CHECK_ERROR(ValueError, "batch_size 0", DataLoader({x}, {.batch_size = 0}));
  CHECK_ERROR(ValueError, "num_workers -1", DataLoader({x}, {.num_workers = -1}));
  DataLoader ragged(4, [](int64_t index) { return ones({2 - index}); }, {.batch_size = 2});
  CHECK_ERROR(ValueError, "example 1*[1]*[2]*pad", drain(ragged));
  DataLoader hollow(4, [](int64_t /*index*/) { return Tensor(); });
  CHECK_ERROR(ValueError, "empty handle", drain(hollow));

  DataLoader loader({x});
  auto outer = loader.begin();
  drain(loader);
  CHECK_ERROR(Error, "another loop", ++outer);
}

}  // namespace reel::test
