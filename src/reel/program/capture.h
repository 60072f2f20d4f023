// Records the kernel calls of a whole step, and replays them.
#pragma once
#include <reel/core/tensor.h>

#include <bit>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

namespace REEL_PUBLIC reel {

struct CaptureOptions {
  /// How many recordings are kept, each with its memory. The one that was used longest ago makes room.
  size_t max_recordings = 8;
};

/// How many calls have run the step itself, and how many a recording of it.
struct CaptureStats {
  int64_t recorded = 0, replayed = 0;
};

namespace detail {

/// One call of a step, with its arguments and results taken apart into tensors and words.
class StepCall {
 public:
  virtual ~StepCall() = default;
  /// Runs the step on stand-ins for the tensors, and adds the tensors that it returns.
  virtual void run(std::span<const Tensor> stand_ins, std::vector<Tensor>& returned) = 0;
  virtual void take_results(std::span<Tensor> results) = 0;
  /// Adds the arguments' tensors, and words that tell apart the other arguments and the lengths of lists.
  virtual void describe(std::vector<const Tensor*>& tensors, std::vector<int64_t>& words) const = 0;
};

/// The recordings of one step.
class StepCache {
 public:
  explicit StepCache(CaptureOptions options);
  StepCache(const StepCache&) = delete;
  StepCache& operator=(const StepCache&) = delete;
  ~StepCache();

  void call(StepCall& call);
  CaptureStats stats() const;
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

template <class T>
using PlainArgument = std::conditional_t<std::is_base_of_v<Tensor, T>, Tensor, T>;

/// What a step returns, with `Tensor` for what `x[...]` gives.
template <class T>
struct PlainResult : std::type_identity<PlainArgument<T>> {};
template <>
struct PlainResult<void> : std::type_identity<std::tuple<>> {};
template <class First, class Second>
struct PlainResult<std::pair<First, Second>> : std::type_identity<std::pair<Tensor, Tensor>> {};
template <class... Parts>
struct PlainResult<std::tuple<Parts...>> : std::type_identity<std::tuple<PlainArgument<std::decay_t<Parts>>...>> {};

template <class Step, class... Arguments>
class TypedCall final : public StepCall {
 public:
  using Result = std::decay_t<std::invoke_result_t<Step&, PlainArgument<Arguments>...>>;

  TypedCall(Step& step, const Arguments&... arguments) : step_(step), arguments_(arguments...) {}

  void describe(std::vector<const Tensor*>& tensors, std::vector<int64_t>& words) const override {
    static constexpr char kSignature = 0;
    words.push_back(reinterpret_cast<intptr_t>(&kSignature));
    [[maybe_unused]] const auto add = [&]<class T>(const T& argument) {
      if constexpr (std::is_base_of_v<Tensor, T>) {
        tensors.push_back(&argument);
      } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
        words.push_back(std::ssize(argument));
        for (const Tensor& x : argument) tensors.push_back(&x);
      } else if constexpr (std::is_floating_point_v<T>) {
        words.push_back(std::bit_cast<int64_t>(static_cast<double>(argument)));
      } else {
        static_assert(std::is_integral_v<T> || std::is_enum_v<T>, "A step takes tensors, vectors of them, and numbers");
        words.push_back(static_cast<int64_t>(argument));
      }
    };
    std::apply([&](const auto&... each) { (add(each), ...); }, arguments_);
  }

  void run(std::span<const Tensor> stand_ins, std::vector<Tensor>& returned) override {
    auto next = stand_ins.begin();
    [[maybe_unused]] const auto replace = [&]<class T>(const T& argument) -> PlainArgument<T> {
      if constexpr (std::is_base_of_v<Tensor, T>) {
        return *next++;
      } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
        next += std::ssize(argument);
        return T(next - std::ssize(argument), next);
      } else {
        return argument;
      }
    };
    // Braces, so that the arguments are replaced in order.
    auto given = std::apply(
        [&](const auto&... each) { return std::tuple<PlainArgument<Arguments>...>{replace(each)...}; }, arguments_);
    if constexpr (std::is_void_v<Result>) {
      std::apply(step_, std::move(given));
    } else {
      Output output = std::apply(step_, std::move(given));
      each_tensor(output, [&](Tensor& x) { returned.push_back(std::move(x)); });
    }
  }

  void take_results(std::span<Tensor> results) override {
    if constexpr (std::is_same_v<Output, std::vector<Tensor>>) output_.resize(results.size());
    each_tensor(output_, [next = results.begin()](Tensor& x) mutable { x = std::move(*next++); });
  }

  auto finish() {
    if constexpr (!std::is_void_v<Result>) return std::move(output_);
  }

 private:
  using Output = typename PlainResult<Result>::type;

  template <class Visit>
  static void each_tensor(Output& output, Visit visit) {
    if constexpr (std::is_same_v<Output, Tensor>) {
      visit(output);
    } else if constexpr (std::is_same_v<Output, std::vector<Tensor>>) {
      for (Tensor& x : output) visit(x);
    } else {
      static_assert(
          requires { std::tuple_size<Output>::value; },
          "A step returns nothing, a tensor, or a vector, pair, tuple or array of tensors");
      std::apply([&](auto&... parts) { (visit(parts), ...); }, output);
    }
  }

  Step& step_;
  std::tuple<const Arguments&...> arguments_;
  Output output_;
};

}  // namespace detail

/// What `capture` returns. Copies share the step and its recordings, and calls from several threads take turns.
template <class Step>
class Captured {
 public:
  Captured(Step step, CaptureOptions options) : shared_(std::make_shared<Shared>(std::move(step), options)) {}

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    detail::TypedCall<Step, Arguments...> call(shared_->step, arguments...);
    shared_->cache.call(call);
    return call.finish();
  }

  CaptureStats stats() const { return shared_->cache.stats(); }
  /// Drops the recordings and their memory, as is needed after a C++ value that the step uses has changed.
  void reset() const { shared_->cache.clear(); }

 private:
  struct Shared {
    Step step;
    detail::StepCache cache;

    Shared(Step given, CaptureOptions options) : step(std::move(given)), cache(options) {}
  };

  std::shared_ptr<Shared> shared_;
};

/// Wraps a step, such as forward, backward and update, so that it costs only its kernels. For each set of argument
/// shapes, strides, dtypes and numbers, and of the train, gradient and autocast modes, the first two calls run `step`
/// and record it. Later ones replay that, with the same bits, and do not run its C++ code. The results are untracked.
///
/// A call throws if the step reads a value on the host, makes a shape that depends on values, keeps a tensor that it
/// made, or does not do the same the second time.
template <class Step>
Captured<Step> capture(Step step, CaptureOptions options = {}) {
  return {std::move(step), options};
}

}  // namespace reel
