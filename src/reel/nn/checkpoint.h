// A training run in one safetensors file, from which it goes on to the same bits as if it had never stopped.
#pragma once
#include <reel/nn/state.h>

#include <concepts>
#include <functional>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

/// A name, which has no dot, and what is saved under it: a `Stateful`, a tensor, or a number. A part refers to a
/// variable, so one list serves for every save and load while the variables live. Constants can only be saved.
class CheckpointPart {
 public:
  CheckpointPart(std::string name, Stateful& object);
  CheckpointPart(std::string name, const Stateful& object);
  CheckpointPart(std::string name, const Stateful&& object) = delete;

  /// Keeps the handle. A load writes into the tensor, whose shape must fit. If the variable is given another tensor, a
  /// save or a load throws: pass `std::ref(x)`, which follows it.
  CheckpointPart(std::string name, const Tensor& x);
  CheckpointPart(std::string name, std::reference_wrapper<Tensor> x);
  CheckpointPart(std::string name, Tensor&& x);

  template <class T>
    requires std::is_arithmetic_v<std::remove_cvref_t<T>>
  CheckpointPart(std::string name, T&& number) : name_(std::move(name)) {
    using Value = std::remove_cvref_t<T>;
    using Stored = std::conditional_t<std::floating_point<Value>, double, int64_t>;
    if constexpr (std::is_lvalue_reference_v<T>) {
      save_ = [&number] { return saved(static_cast<Stored>(number)); };
    } else {
      save_ = [number] { return saved(static_cast<Stored>(number)); };
    }
    if constexpr (std::same_as<T, Value&>) {
      prepare_load_ = [&number](StateReader& reader) -> std::function<void()> {
        const Stored stored = take(reader, static_cast<Stored>(number));
        const auto value = static_cast<Value>(stored);
        if (std::integral<Value> && static_cast<Stored>(value) != stored)
          throw_misfit(reader, static_cast<int64_t>(stored));
        return [&number, value] { number = value; };
      };
    }
  }

 private:
  friend struct CheckpointAccess;

  void refer_to(const std::function<Tensor()>& get);

  static StateDict saved(int64_t number);
  static StateDict saved(double number);
  /// Returns `present` if the number is missing.
  static int64_t take(StateReader& reader, int64_t present);
  static double take(StateReader& reader, double present);
  [[noreturn]] static void throw_misfit(const StateReader& reader, int64_t number);

  std::string name_;
  bool has_keys_ = false;  // Otherwise its one key is empty.
  std::function<StateDict()> save_;
  std::function<std::function<void()>(StateReader&)> prepare_load_;
};

using CheckpointParts = std::vector<CheckpointPart>;

/// Writes the parts and the state of this thread's random generator. The file is replaced all at once, so a crash
/// leaves either the old one or the new one.
void save_checkpoint(const std::string& path, const CheckpointParts& parts);

struct LoadCheckpointOptions {
  /// Loads only the listed parts, such as the model for inference, and leaves the random generator alone.
  bool partial = false;
};

/// Restores the parts, each on the device where it is now, and the random generator. If a key is missing or unexpected
/// or an entry does not fit, it throws a `ValueError` that lists them all, and changes nothing.
void load_checkpoint(const std::string& path, const CheckpointParts& parts, const LoadCheckpointOptions& options = {});

}  // namespace reel
