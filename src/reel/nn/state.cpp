#include <fmt/ranges.h>
#include <reel/core/fail.h>
#include <reel/nn/state.h>
#include <reel/ops/comparison.h>

namespace reel {

Tensor StateReader::take(const std::string& key, const Shape& shape, DType dtype, Device device) {
  const auto found = state_.find(prefix_ + key);
  if (found == state_.end()) {
    missing_.push_back(prefix_ + key);
    return {};
  }
  const auto& [name, value] = *found;
  taken_.insert(name);
  if (!value.defined()) {
    misfits_.push_back(name + " is an empty handle");
  } else if (value.shape() != shape) {
    misfits_.push_back(fmt::format("{} has shape {}, not {}", name, to_string(value.shape()), to_string(shape)));
  } else if (category(value.dtype()) > category(dtype)) {
    misfits_.push_back(fmt::format("{} is {}, not {}", name, name_of(value.dtype()), name_of(dtype)));
  } else {
    const Tensor given = value.detach();
    const Tensor moved = given.to(device, dtype).contiguous();
    const bool may_wrap = dtype != given.dtype() && category(given.dtype()) == category(int64) && !is_inexact(dtype);
    if (!may_wrap || equal(moved.to(given.device(), int64), given.to(int64))) {
      return moved.is_same(given) ? moved.clone() : moved;
    }
    misfits_.push_back(fmt::format("{} has values that {} cannot hold", name, name_of(dtype)));
  }
  return {};
}

IncompatibleKeys StateReader::finish(bool strict) const {
  IncompatibleKeys keys{missing_, {}};
  for (const auto& [name, value] : state_) {
    if (!taken_.contains(name)) keys.unexpected_keys.push_back(name);
  }
  std::vector<std::string> faults = misfits_;
  const auto list = [&](const char* kind, const std::vector<std::string>& names) {
    if (strict && !names.empty()) faults.push_back(fmt::format("{} keys: {}", kind, fmt::join(names, ", ")));
  };
  list("missing", keys.missing_keys);
  list("unexpected", keys.unexpected_keys);
  if (!faults.empty()) {
    fail<ValueError>(source_.c_str(), "nothing was loaded; {}", fmt::to_string(fmt::join(faults, "; ")));
  }
  return keys;
}

IncompatibleKeys Stateful::load_state_dict(const StateDict& state, bool strict) {
  StateReader reader("load_state_dict", state);
  const std::function<void()> commit = prepare_load(reader);
  IncompatibleKeys keys = reader.finish(strict);
  commit();
  return keys;
}

}  // namespace reel
