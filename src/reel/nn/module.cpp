#include <reel/autograd/grad_mode.h>
#include <reel/autograd/node.h>
#include <reel/autograd/saved.h>
#include <reel/core/class_name.h>
#include <reel/core/fail.h>
#include <reel/core/recorder.h>
#include <reel/nn/module.h>
#include <reel/ops/comparison.h>
#include <reel/ops/convert.h>
#include <reel/ops/gradients.h>

#include <algorithm>
#include <ostream>
#include <unordered_map>
#include <unordered_set>

namespace reel::nn {
namespace {

enum Role : uint8_t { kParameter = 1, kPersistentBuffer = 2, kTransientBuffer = 4 };
constexpr int kBuffers = kPersistentBuffer | kTransientBuffer;
constexpr int kSaved = kParameter | kPersistentBuffer;
constexpr int kAll = kParameter | kBuffers;

Named<Tensor> without_repeats(Named<Tensor> tensors) {
  std::unordered_set<const TensorImpl*> seen;
  Named<Tensor> firsts;
  for (auto& entry : tensors) {
    if (seen.insert(&entry.second.impl()).second) firsts.push_back(std::move(entry));
  }
  return firsts;
}

template <class T>
std::vector<T> without_names(const Named<T>& entries) {
  std::vector<T> values;
  values.reserve(entries.size());
  for (const auto& [name, value] : entries) values.push_back(value);
  return values;
}

// A tensor that can be written to and converted in place.
Tensor registrable(const char* op, const std::string& name, const Tensor& tensor) {
  if (!tensor.is_leaf()) {
    fail<ValueError>(op, "\"{}\" is computed from a tracked tensor; compute it in forward, or register its detach()",
                     name);
  }
  return tensor.impl().layout.repeats() ? tensor.detach().clone() : tensor;
}

bool agree(const Tensor& a, const Tensor& b) { return ((a == b) | (isnan(a) & isnan(b))).all().item<bool>(); }

}  // namespace

struct Module::State {
  struct Entry {
    std::string name;
    Tensor tensor;
    Role role;
  };

  std::string description;
  std::vector<Entry> tensors;
  Named<Module> children;
  std::unordered_set<std::string> names;
  bool is_training = true;

  void check_name(const char* op, const std::string& name) const {
    if (name.empty() || name.contains('.')) {
      fail<ValueError>(op, "the name \"{}\" is empty or holds a '.', which separates the parts of a key", name);
    }
    if (names.contains(name)) fail<ValueError>(op, "the name \"{}\" is already registered in this module", name);
  }

  Tensor add(const std::string& name, const Tensor& tensor, Role role) {
    tensors.push_back({name, tensor, role});
    names.insert(name);
    return tensor;
  }

  bool reaches(const State& other) const {
    return this == &other ||
           std::ranges::any_of(children, [&](const auto& child) { return child.second.state_->reaches(other); });
  }

  void collect(int roles, const std::string& prefix, Named<Tensor>& found) const {
    for (const Entry& entry : tensors) {
      if ((entry.role & roles) != 0) found.emplace_back(prefix + entry.name, entry.tensor);
    }
    for (const auto& [name, child] : children) child.state_->collect(roles, prefix + name + '.', found);
  }

  // A shared tensor comes under each of its names.
  Named<Tensor> collect(int roles) const {
    Named<Tensor> found;
    collect(roles, "", found);
    return found;
  }

  std::string print(const std::string& fallback, const std::string& indent) const {
    std::string text = description.empty() ? fallback : description;
    if (children.empty()) return text;
    text += "(\n";
    for (const auto& [name, child] : children) {
      text += fmt::format("{}  ({}): {}\n", indent, name, child.state_->print("Module", indent + "  "));
    }
    return text + indent + ')';
  }
};

Module::Module(std::string description) : state_(std::make_shared<State>()) {
  state_->description = std::move(description);
  if (recorder != nullptr) recorder->is_first_use(state_.get());  // The step itself has set its mode.
}

Tensor Module::register_parameter(const std::string& name, const Tensor& tensor, bool requires_grad) {
  constexpr const char* kOp = "register_parameter";
  state_->check_name(kOp, name);
  if (!tensor.defined()) return tensor;
  if (requires_grad && !is_inexact(tensor.dtype())) {
    fail<TypeError>(kOp, "\"{}\" is {}, which has no gradient; register it as a buffer", name, name_of(tensor.dtype()));
  }
  requires_grad = requires_grad && frozen_sink_of(tensor.impl()) == nullptr;
  return state_->add(name, registrable(kOp, name, tensor).requires_grad_(requires_grad), kParameter);
}

Tensor Module::register_buffer(const std::string& name, const Tensor& tensor, bool persistent) {
  constexpr const char* kOp = "register_buffer";
  state_->check_name(kOp, name);
  if (!tensor.defined()) return tensor;
  return state_->add(name, registrable(kOp, name, tensor), persistent ? kPersistentBuffer : kTransientBuffer);
}

void Module::add_child(const std::string& name, const Module& child) {
  constexpr const char* kOp = "register_module";
  state_->check_name(kOp, name);
  if (child.state_->reaches(*state_))
    fail<ValueError>(kOp, "\"{}\" is this module or holds it, which is a cycle", name);
  State& state = *child.state_;
  if (state.description.empty() && typeid(child) != typeid(Module)) state.description = class_name(typeid(child));
  state_->children.emplace_back(name, child);
  state_->names.insert(name);
}

Named<Tensor> Module::named_parameters() const { return without_repeats(state_->collect(kParameter)); }

std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }

Named<Tensor> Module::named_buffers() const { return without_repeats(state_->collect(kBuffers)); }

std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

Named<Module> Module::named_children() const {
  std::unordered_set<const State*> seen;
  Named<Module> firsts;
  for (const auto& entry : state_->children) {
    if (seen.insert(entry.second.state_.get()).second) firsts.push_back(entry);
  }
  return firsts;
}

std::vector<Module> Module::children() const { return without_names(named_children()); }

void Module::train(bool on) const {
  if (recorder != nullptr && recorder->is_first_use(state_.get())) recorder->depend_on(state_);
  in_every_replay("train", [weak = std::weak_ptr(state_), on] {
    if (const std::shared_ptr<State> state = weak.lock()) state->is_training = on;
  });
  for (const auto& [name, child] : state_->children) child.train(on);
}

bool Module::is_training() const {
  if (recorder != nullptr && recorder->is_first_use(state_.get())) {
    recorder->depend_on(state_);
    recorder->assume([state = state_.get(), mode = state_->is_training] { return state->is_training == mode; });
  }
  return depository != nullptr ? depository->mode(state_->is_training) : state_->is_training;
}

void Module::requires_grad_(bool on) const {
  for (const Tensor& parameter : parameters()) {
    if (is_inexact(parameter.dtype())) parameter.requires_grad_(on);
  }
}

void Module::zero_grad() const {
  for (const State::Entry& entry : state_->tensors) {
    if (entry.role == kParameter) reel::zero_grad({entry.tensor});
  }
  for (const auto& [name, child] : state_->children) child.zero_grad();
}

void Module::to(Device device) const { convert_in_place(without_repeats(state_->collect(kAll)), device, {}); }

void Module::to(DType dtype) const { convert_in_place(without_repeats(state_->collect(kAll)), {}, dtype); }

void Module::to(Device device, DType dtype) const {
  convert_in_place(without_repeats(state_->collect(kAll)), device, dtype);
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, tensor] : state_->collect(kSaved)) state.emplace(name, tensor.detach());
  return state;
}

std::function<void()> Module::prepare_load(StateReader& reader) {
  struct Load {
    std::string key;
    Tensor target, value;
  };
  std::vector<Load> loads;
  std::unordered_map<const TensorImpl*, size_t> places;
  for (const auto& [name, tensor] : state_->collect(kSaved)) {
    const auto [place, is_new] = places.try_emplace(&tensor.impl(), loads.size());
    if (is_new) loads.push_back({name, tensor, {}});
    if (!reader.has(name)) continue;
    Load& load = loads[place->second];
    const Tensor value = reader.take_like(name, tensor);
    if (load.value.defined() && value.defined() && !agree(load.value, value)) {
      fail<ValueError>(reader.source().c_str(), "nothing was loaded; {} and {} are tied, but their values differ",
                       reader.prefix() + load.key, reader.prefix() + name);
    }
    load = {name, tensor, value};
  }
  for (const Load& load : loads) {
    if (load.key.ends_with("num_batches_tracked")) continue;  // Older PyTorch files lack it, and load there too.
    if (!reader.has(load.key)) reader.take_like(load.key, load.target);  // Notes it as missing.
  }
  return [loads = std::move(loads)] {
    const NoGrad guard;
    for (const Load& load : loads) {
      if (load.value.defined()) load.target.copy_(load.value);
    }
  };
}

std::string to_string(const Module& module) { return module.state_->print(class_name(typeid(module)), ""); }

std::ostream& operator<<(std::ostream& stream, const Module& module) { return stream << to_string(module); }

}  // namespace reel::nn
