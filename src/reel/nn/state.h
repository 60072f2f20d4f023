// Saving and restoring whatever a training run must remember.
#pragma once
#include <reel/core/tensor.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

using StateDict = std::map<std::string, Tensor>;

struct IncompatibleKeys {
  std::vector<std::string> missing_keys, unexpected_keys;
};

/// Hands out the entries of a state, and notes which are missing, ill-fitting, or never asked for.
class StateReader {
 public:
  /// Errors begin with `source`. The state must outlive the reader.
  StateReader(std::string source, const StateDict& state) : source_(std::move(source)), state_(state) {}

  /// Later keys stand for `prefix + key`.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  const std::string& prefix() const { return prefix_; }
  const std::string& source() const { return source_; }

  bool has(const std::string& key) const { return state_.contains(prefix_ + key); }
  /// A contiguous, untracked copy of an entry, cast and moved. An empty handle if it is missing, has another shape, or
  /// is of a higher category of dtype, such as floating for an integer.
  Tensor take(const std::string& key, const Shape& shape, DType dtype, Device device = {});
  Tensor take_like(const std::string& key, const Tensor& x) { return take(key, x.shape(), x.dtype(), x.device()); }

  /// Throws a `ValueError` that lists every entry that does not fit, and if `strict` the missing and unexpected too.
  IncompatibleKeys finish(bool strict) const;

 private:
  std::string source_;
  const StateDict& state_;
  std::string prefix_;
  std::set<std::string> taken_;
  std::vector<std::string> missing_, misfits_;
};

/// A model, an optimizer, a schedule, a loader, or anything else that goes into a checkpoint.
class Stateful {
 public:
  Stateful() = default;
  Stateful(const Stateful&) = default;
  Stateful(Stateful&&) = default;
  Stateful& operator=(const Stateful&) = default;
  Stateful& operator=(Stateful&&) = default;
  virtual ~Stateful() = default;

  /// Untracked tensors, which may share their memory with this object's own.
  virtual StateDict state_dict() const = 0;
  /// Changes nothing if it throws. Without `strict`, missing and unexpected keys are returned, not thrown.
  IncompatibleKeys load_state_dict(const StateDict& state, bool strict = true);

  /// The first half of a load: takes every entry that this needs, does all that can fail, and changes nothing. The
  /// result is the second half, which skips the entries that were missing.
  virtual std::function<void()> prepare_load(StateReader& reader) = 0;
};

}  // namespace reel
