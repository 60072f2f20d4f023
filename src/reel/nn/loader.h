// Batches of examples, an epoch to a loop:
//
//   DataLoader loader({images, labels}, {.batch_size = 128, .shuffle = true});
//   while (loader.epoch() < epochs) {
//     for (const auto& [x, y] : loader) step(x, y);
//   }
#pragma once
#include <reel/nn/state.h>
#include <reel/ops/host.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <span>
#include <tuple>

namespace REEL_PUBLIC reel {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Threads that make batches ahead of the loop, and so call a function from several threads at once. They start only
  /// once batches have proved slow enough to gain from them: about 0.1 ms each.
  int num_workers = 0;
  bool drop_last = false;   ///< Leaves out a last batch that is not full.
  int prefetch_factor = 2;  ///< How many batches each worker may be ahead.
  std::optional<uint64_t>
      seed{};  ///< Of the order, and of a function's draws. By default drawn from this thread's stream.
  std::optional<Device> device{};  ///< Where batches go. By default they stay where they are made.
};

namespace detail {

// What a function returns, as an array of tensors.
template <class Item>
auto fields_of(Item item) {
  if constexpr (Element<Item>) {
    return std::array{tensor(item)};
  } else if constexpr (std::is_convertible_v<Item, Tensor>) {
    return std::array{Tensor(std::move(item))};
  } else {
    return std::apply([](auto&... parts) { return std::array{fields_of(parts)[0]...}; }, item);
  }
}

template <class Function>
using ReadArgument = std::conditional_t<std::is_invocable_v<Function&, int64_t>, int64_t, Tensor>;

template <class Item>
inline constexpr size_t kFieldCount = std::tuple_size_v<decltype(fields_of(std::declval<Item>()))>;

template <class T>
concept Indexable = requires(const T& dataset) {
  dataset.size();
  dataset[int64_t{}];
};

}  // namespace detail

/// The part of a `DataLoader` that does not depend on how many tensors a batch has.
class LoaderBase : public Stateful {
 public:
  LoaderBase(LoaderBase&&) noexcept = default;
  LoaderBase& operator=(LoaderBase&&) noexcept = default;
  ~LoaderBase() override = default;

  /// The batches in a whole epoch.
  int64_t size() const;
  /// The epoch of the present loop, or else of the next, from 0.
  int64_t epoch() const;
  /// Gives up the rest of an epoch whose loop was left early. A state that is saved without this goes on with it.
  void end_epoch();
  /// How many batches of this epoch have been handed out.
  int64_t position() const;

  /// The seed, the epoch and the place in it. After a load, the next loop goes on from the batch that follows the last
  /// one handed out, with the same bits.
  StateDict state_dict() const final;
  std::function<void()> prepare_load(StateReader& reader) final;

 protected:
  using Fields = std::span<Tensor>;
  template <class Argument>
  using Reader = std::function<void(const Argument&, Fields)>;
  struct State;
  class Loop;

  LoaderBase(std::span<const Tensor> tensors, const LoaderOptions& options);
  LoaderBase(int64_t count, size_t fields, Reader<int64_t> read_example, const LoaderOptions& options);
  LoaderBase(int64_t count, size_t fields, Reader<Tensor> read_batch, const LoaderOptions& options);

  /// The workers stop, and are waited for, when the result is dropped.
  std::shared_ptr<Loop> start();
  /// False at the end of the epoch.
  static bool next(Loop& loop, Fields batch);

 private:
  State& state() const;

  std::shared_ptr<State> state_;
};

/// Hands out batches of `N` tensors, which share no memory with the data. A loop runs one epoch. If it is left early,
/// the next loop starts the next epoch; an error in making a batch is thrown when that batch is due.
template <size_t N>
class DataLoader : public LoaderBase {
 public:
  using Batch = std::array<Tensor, N>;

  /// Over tensors whose first axis counts the examples.
  explicit DataLoader(const Tensor (&tensors)[N], const LoaderOptions& options = {}) : LoaderBase(tensors, options) {}

  /// Over `count` examples that are not in memory. `read(int64_t index)` returns one, and the loader stacks them; or
  /// `read(Tensor indices)`, given int64 on the CPU, returns a whole batch. Either returns a tensor, or an array, pair
  /// or tuple of tensors and numbers. Its draws from `rand` and the like depend only on the seed, the epoch and the
  /// index or batch, and its ops run on one thread, so the number of workers changes no bit.
  template <class Read, class Argument = detail::ReadArgument<Read>>
  DataLoader(int64_t count, Read read, const LoaderOptions& options = {})
      : LoaderBase(count, N, Reader<Argument>([read = std::move(read)](const Argument& index, Fields fields) mutable {
                     Batch values = detail::fields_of(read(index));
                     std::move(values.begin(), values.end(), fields.begin());
                   }),
                   options) {}

  /// The same for an object with `size()` and `operator[]`, which the loader keeps.
  template <detail::Indexable Dataset>
  explicit DataLoader(Dataset dataset, const LoaderOptions& options = {})
      : DataLoader(std::make_shared<const Dataset>(std::move(dataset)), options, nullptr) {}

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const& { return batch_; }
    Batch operator*() && { return std::move(batch_); }
    Iterator& operator++() {
      if (loop_ && !next(*loop_, batch_)) loop_.reset();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !loop_; }

   private:
    friend DataLoader;

    std::shared_ptr<Loop> loop_;
    Batch batch_;
  };

  Iterator begin() {
    Iterator first;
    first.loop_ = start();
    return std::move(++first);
  }
  std::default_sentinel_t end() const { return {}; }

 private:
  template <class Dataset>
  DataLoader(const std::shared_ptr<const Dataset>& dataset, const LoaderOptions& options, std::nullptr_t /*tag*/)
      : DataLoader(
            static_cast<int64_t>(dataset->size()), [dataset](int64_t index) { return (*dataset)[index]; }, options) {}
};

template <class Read>
DataLoader(int64_t, Read, const LoaderOptions& = {})
    -> DataLoader<detail::kFieldCount<std::invoke_result_t<Read&, detail::ReadArgument<Read>>>>;
template <detail::Indexable Dataset>
DataLoader(Dataset, const LoaderOptions& = {})
    -> DataLoader<detail::kFieldCount<decltype(std::declval<const Dataset&>()[int64_t{}])>>;

}  // namespace reel
