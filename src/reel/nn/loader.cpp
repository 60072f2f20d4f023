#include <reel/autograd/grad_mode.h>
#include <reel/core/fail.h>
#include <reel/core/make_tensor.h>
#include <reel/core/philox.h>
#include <reel/nn/loader.h>
#include <reel/nn/prefetch.h>
#include <reel/ops/creation.h>
#include <reel/ops/draw.h>
#include <reel/ops/gather.h>
#include <reel/ops/precision.h>
#include <reel/ops/random.h>

#include <algorithm>
#include <chrono>

namespace reel {
namespace {

constexpr const char* kName = "DataLoader";

using Clock = std::chrono::steady_clock;

// A quicker batch costs less than waking a worker and fetching its result from another core's cache. Besides, the first
// thread that a process starts makes every count of references atomic.
constexpr std::chrono::microseconds kWorthPrefetching{100};
// Allowed once, for cold caches and new pages. More delays the workers; less starts them by chance.
constexpr std::chrono::milliseconds kWarmUp{2};
// Well past any machine, and short of what would exhaust it.
constexpr int kMaxWorkers = 1024;
// Stands where an example's index would, for the draw that shuffles.
constexpr int64_t kOrder = -1;

int64_t count_examples(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (!x.defined()) Tensor::throw_empty(kName);
    if (x.dim() == 0) fail<ValueError>(kName, "a 0-D tensor has no first axis to count examples on");
    if (x.size(0) != tensors[0].size(0)) {
      fail<ValueError>(kName, "the shapes {} and {} differ on the first axis, which counts the examples",
                       to_string(tensors[0].shape()), to_string(x.shape()));
    }
  }
  return tensors[0].size(0);
}

// What a worker's thread starts with, whichever thread calls the user's function.
struct ReadingScope {
  SingleThreaded alone;
  GradMode recording{true};
  autocast::Pause full_precision;
};

void check_defined(std::span<const Tensor> fields) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!fields[i].defined()) fail<ValueError>(kName, "the function returned an empty handle as tensor {}", i);
  }
}

// Copies at once, so that a function may fill the same memory for every example.
void put_example(const Tensor& batch, int64_t row, const Tensor& example, int64_t index) {
  const Tensor place = batch[row];
  if (example.shape() != place.shape() || example.dtype() != place.dtype()) {
    fail<ValueError>(kName,
                     "example {} is {} of shape {}, but the first of its batch is {} of shape {}; to pad, give a "
                     "function of a tensor of indices that returns the whole batch",
                     index, name_of(example.dtype()), to_string(example.shape()), name_of(place.dtype()),
                     to_string(place.shape()));
  }
  place.copy_(example);
}

}  // namespace

struct LoaderBase::State {
  State(int64_t examples, size_t field_count, const LoaderOptions& given)
      : count(examples), fields(field_count), options(given) {
    if (count < 0) fail<ValueError>(kName, "the count of examples {} is negative", count);
    if (options.batch_size < 1) fail<ValueError>(kName, "batch_size {} is not positive", options.batch_size);
    if (options.num_workers < 0 || options.num_workers > kMaxWorkers) {
      fail<ValueError>(kName, "num_workers {} is not between 0 and {}", options.num_workers, kMaxWorkers);
    }
    if (options.prefetch_factor < 1) {
      fail<ValueError>(kName, "prefetch_factor {} is not positive", options.prefetch_factor);
    }
    seed = options.seed ? *options.seed : seed_from(next_draw(), 0);
  }

  static uint64_t seed_from(Draw draw, int64_t index) {
    const philox::Words words = philox::bits(draw, static_cast<uint64_t>(index));
    return uint64_t{words[0]} << 32 | words[1];
  }

  int64_t batches_in(int64_t examples) const {
    return examples / options.batch_size + int64_t{!options.drop_last && examples % options.batch_size != 0};
  }

  bool uses_workers() const { return allowance.count() < 0; }

  const int64_t count;
  const size_t fields;
  LoaderOptions options;
  // One of the three.
  std::vector<Tensor> tensors;
  Reader<int64_t> read_example;
  Reader<Tensor> read_batch;

  uint64_t seed;
  int64_t epoch = 0;
  int64_t examples_done = 0;  // Not batches, so that a run may resume with another batch size.
  bool is_resuming = false;
  Clock::duration allowance =
      kWarmUp;              // The loop makes batches itself until they have been slow enough to use this up.
  uint64_t generation = 0;  // Counts loops and loads, each of which ends the loop before.
  std::weak_ptr<Loop> loop;

  bool was_left_early() const { return examples_done > 0 && !is_resuming && loop.expired(); }
};

// One epoch, or the rest of one. Workers read only what never changes.
class LoaderBase::Loop {
 public:
  explicit Loop(std::shared_ptr<State> state)
      : state_(std::move(state)),
        generation_(++state_->generation),
        key_{state_->seed, static_cast<uint64_t>(state_->epoch)},
        first_(state_->examples_done),
        batches_(state_->batches_in(state_->count - first_)) {
    if (state_->options.shuffle) {
      const SideStream stream(State::seed_from(key_, kOrder));
      order_ = randperm(state_->count, state_->tensors.empty() ? Device::cpu() : state_->tensors[0].device());
    }
  }

  bool next(Fields batch) {
    if (generation_ != state_->generation) {
      fail<Error>(kName, "this loop was ended by an error, a load, end_epoch, or another loop over the same loader");
    }
    std::ranges::for_each(batch, [](Tensor& old) { old = {}; });  // The new batch can have its memory.
    generation_ = 0;
    if (done_ == batches_) {
      ++state_->epoch;
      state_->examples_done = 0;
      return false;
    }
    if (!prefetcher_ && state_->uses_workers()) start_workers();
    if (prefetcher_) {
      std::ranges::move(prefetcher_->take(), batch.begin());
    } else if (state_->options.num_workers == 0) {
      make(done_, batch, std::atomic<bool>());
    } else {
      const Clock::time_point began = Clock::now();
      make(done_, batch, std::atomic<bool>());
      state_->allowance += kWorthPrefetching - (Clock::now() - began);
    }
    state_->examples_done += size_of_batch(done_++);
    generation_ = state_->generation;
    return true;
  }

 private:
  void start_workers() {
    const int workers = state_->options.num_workers;
    prefetcher_.emplace(batches_ - done_, workers, int64_t{workers} * state_->options.prefetch_factor,
                        [this, first = done_](int64_t number, const std::atomic<bool>& is_cancelled) {
                          std::vector<Tensor> batch(state_->fields);
                          make(first + number, batch, is_cancelled);
                          return batch;
                        });
  }

  int64_t start_of_batch(int64_t number) const { return first_ + number * state_->options.batch_size; }
  int64_t size_of_batch(int64_t number) const {
    return std::min(state_->options.batch_size, state_->count - start_of_batch(number));
  }

  void make(int64_t number, Fields batch, const std::atomic<bool>& is_cancelled) const {
    const int64_t start = start_of_batch(number);
    const int64_t size = size_of_batch(number);
    if (!state_->tensors.empty()) {
      gather(start, size, batch);
    } else {
      const ReadingScope scope;
      const Tensor indices = order_.defined() ? order_.narrow(0, start, size).clone() : arange(start, start + size);
      if (state_->read_batch) {
        read_whole(indices, batch);
      } else {
        read_each(indices, batch, is_cancelled);
      }
      // A bad index on a GPU is reported only to the thread that met it, and so a worker must ask.
      const auto on_gpu = [](const Tensor& x) { return x.device().is_cuda(); };
      if (state_->uses_workers() && std::ranges::any_of(batch, on_gpu)) synchronize();
    }
    if (const std::optional<Device> device = state_->options.device) {
      for (Tensor& x : batch) x = x.to(*device);
    }
  }

  void gather(int64_t start, int64_t size, Fields batch) const {
    const Tensor indices = order_.defined() ? order_.narrow(0, start, size) : Tensor();
    for (size_t i = 0; i < batch.size(); ++i) {
      const Tensor& x = state_->tensors[i];
      batch[i] = order_.defined() ? index_select(x, indices.to(x.device())) : x.narrow(0, start, size).clone();
    }
  }

  void read_whole(const Tensor& indices, Fields batch) const {
    const SideStream stream(State::seed_from(key_, indices[0].item<int64_t>()));
    state_->read_batch(indices, batch);
    check_defined(batch);
    // The function may have returned a part of the data, or memory that it will fill again.
    for (Tensor& x : batch) {
      if (!is_unshared(x)) x = x.clone();
    }
  }

  void read_each(const Tensor& indices, Fields batch, const std::atomic<bool>& is_cancelled) const {
    std::vector<Tensor> example(batch.size());
    for (int64_t row = 0; const int64_t index : to_vector<int64_t>(indices)) {
      const SideStream stream(State::seed_from(key_, index));
      state_->read_example(index, example);
      check_defined(example);
      for (size_t i = 0; i < batch.size(); ++i) {
        const Tensor x = std::move(example[i]);
        if (row == 0) batch[i] = empty(x.shape().with_new(0, indices.numel()), x.dtype(), x.device());
        put_example(batch[i], row, x, index);
      }
      ++row;
      if (is_cancelled) return;
    }
  }

  const std::shared_ptr<State> state_;
  uint64_t generation_;  // Zero once this has ended or thrown.
  const Draw key_;
  const int64_t first_, batches_;
  int64_t done_ = 0;
  Tensor order_;
  std::optional<Prefetcher> prefetcher_;  // Last, so that its workers end first.
};

LoaderBase::LoaderBase(std::span<const Tensor> tensors, const LoaderOptions& options)
    : state_(std::make_shared<State>(count_examples(tensors), tensors.size(), options)) {
  state_->tensors.assign(tensors.begin(), tensors.end());
  // On a GPU a gather is only queued, and what is tracked must heed the loop's own mode.
  if (std::ranges::any_of(tensors, [](const Tensor& x) { return x.device().is_cuda() || x.requires_grad(); })) {
    state_->options.num_workers = 0;
  }
}

LoaderBase::LoaderBase(int64_t count, size_t fields, Reader<int64_t> read_example, const LoaderOptions& options)
    : state_(std::make_shared<State>(count, fields, options)) {
  state_->read_example = std::move(read_example);
}

LoaderBase::LoaderBase(int64_t count, size_t fields, Reader<Tensor> read_batch, const LoaderOptions& options)
    : state_(std::make_shared<State>(count, fields, options)) {
  state_->read_batch = std::move(read_batch);
}

LoaderBase::State& LoaderBase::state() const {
  if (!state_) fail<ValueError>(kName, "the loader was moved from");
  return *state_;
}

int64_t LoaderBase::size() const { return state().batches_in(state().count); }

int64_t LoaderBase::epoch() const { return state().epoch + (state().was_left_early() ? 1 : 0); }

void LoaderBase::end_epoch() {
  State& self = state();
  if (std::exchange(self.examples_done, 0) > 0) ++self.epoch;
  ++self.generation;
}

int64_t LoaderBase::position() const {
  const int64_t done = state().examples_done;
  return done == 0 ? 0 : (done - 1) / state().options.batch_size + 1;
}

std::shared_ptr<LoaderBase::Loop> LoaderBase::start() {
  State& self = state();
  if (!std::exchange(self.is_resuming, false)) end_epoch();
  auto loop = std::make_shared<Loop>(state_);
  self.loop = loop;
  return loop;
}

bool LoaderBase::next(Loop& loop, Fields batch) { return loop.next(batch); }

StateDict LoaderBase::state_dict() const {
  const State& self = state();
  return {{"seed", tensor(static_cast<int64_t>(self.seed))},
          {"epoch", tensor(self.epoch)},
          {"examples_done", tensor(self.examples_done)},
          {"examples", tensor(self.count)}};
}

std::function<void()> LoaderBase::prepare_load(StateReader& reader) {
  State& self = state();
  const auto take = [&](const char* key, int64_t present) {
    const Tensor value = reader.take(key, {}, int64);
    return value.defined() ? value.item<int64_t>() : present;
  };
  const auto seed = static_cast<uint64_t>(take("seed", static_cast<int64_t>(self.seed)));
  const int64_t epoch = take("epoch", self.epoch);
  const int64_t done = take("examples_done", self.examples_done);
  const char* const source = reader.source().c_str();
  if (const int64_t count = take("examples", self.count); count != self.count) {
    fail<ValueError>(source, "nothing was loaded; {}examples is {}, but this loader has {}", reader.prefix(), count,
                     self.count);
  }
  if (epoch < 0 || epoch == std::numeric_limits<int64_t>::max() || done < 0 || done > self.count) {
    fail<ValueError>(source, "nothing was loaded; example {} of epoch {} is no place in a loader of {}", done, epoch,
                     self.count);
  }
  return [=, &self] {
    self.seed = seed;
    self.epoch = epoch;
    self.examples_done = done;
    self.is_resuming = true;
    ++self.generation;
  };
}

}  // namespace reel
