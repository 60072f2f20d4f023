// The base of layers and models:
//
//   struct Net : nn::Module {
//     nn::Linear fc = register_module("fc", nn::Linear(4, 2));
//     const Tensor scale = register_parameter("scale", ones({2}));
//     Tensor forward(const Tensor& x) const { return fc(x) * scale; }
//   };
#pragma once
#include <reel/nn/state.h>

#include <concepts>
#include <memory>

namespace REEL_PUBLIC reel {
namespace nn {

/// Dotted names, such as "encoder.0.weight", each with its value.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// A handle, like Tensor: copies share parameters, buffers, children and mode, and `const` applies to the handle. That
/// holds for a copy as a plain `Module` too, which lacks only `forward`.
class Module : public Stateful {
 public:
  /// `description` is what the module prints as, such as "Linear(4, 2)". Without one it is the name of the class.
  explicit Module(std::string description);
  Module() : Module(std::string()) {}
  Module(const Module&) = default;
  /// A parent would go on training the old module. To take over values, use `load_state_dict(other.state_dict())`; to
  /// replace a layer, build a model from the new layer and the old model's others.
  Module& operator=(const Module&) = delete;
  ~Module() override = default;

  // A name is not empty, holds no '.', and is used once in a module. Keep a registered tensor as a `const Tensor`,
  // since rebinding that handle would not change what is registered. An empty handle registers nothing, and is
  // returned.

  /// Makes the leaf `tensor` tracked, or not. Registering one tensor in two places ties them.
  Tensor register_parameter(const std::string& name, const Tensor& tensor, bool requires_grad = true);
  /// For a tensor that follows `to` but is not trained. Only a persistent one is part of the state.
  Tensor register_buffer(const std::string& name, const Tensor& tensor, bool persistent = true);
  template <std::derived_from<Module> M>
  M register_module(const std::string& name, M module) {
    add_child(name, module);
    return module;
  }

  // In the order of registration, a module's own before its children's. What is shared comes once, by its first name.
  Named<Tensor> named_parameters() const;
  std::vector<Tensor> parameters() const;
  Named<Tensor> named_buffers() const;
  std::vector<Tensor> buffers() const;
  /// Only the direct ones.
  Named<Module> named_children() const;
  std::vector<Module> children() const;

  // These reach every descendant.
  void train(bool on = true) const;
  void eval() const { train(false); }
  /// With `false`, freezes the parameters. Their gradients are set aside until they are tracked again.
  void requires_grad_(bool on = true) const;
  void zero_grad() const;
  /// Moves parameters, their gradients and buffers in place, so that every handle follows, and casts the floating ones.
  /// Throws, and changes nothing, if one of them has a view.
  void to(Device device) const;
  void to(DType dtype) const;
  void to(Device device, DType dtype) const;

  /// True from the start.
  bool is_training() const;

  /// The parameters and persistent buffers, on their own memory. A tied one comes under each of its names.
  StateDict state_dict() const final;
  /// Loading copies into the tensors, which keep their dtype and device. A tied one may be given under any of its
  /// names; if under several, the values must agree.
  std::function<void()> prepare_load(StateReader& reader) final;

  /// The tree of modules, one to a line.
  friend std::string to_string(const Module& module);

 protected:
  void add_child(const std::string& name, const Module& child);

 private:
  struct State;

  std::shared_ptr<State> state_;
};

std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// Modules of one type, registered as "0", "1" and so on. Copies share the list.
template <std::derived_from<Module> M>
class ModuleList : public Module {
 public:
  ModuleList() : Module("ModuleList") {}
  ModuleList(std::initializer_list<M> modules) : ModuleList() {
    for (const M& module : modules) push_back(module);
  }
  /// Calls `make()` for each, since copies of one module would share their parameters.
  ModuleList(int64_t count, const std::function<M()>& make) : ModuleList() {
    for (int64_t i = 0; i < count; ++i) push_back(make());
  }
  ModuleList(const ModuleList&) = default;

  void push_back(const M& module) { modules_->push_back(register_module(std::to_string(size()), module)); }

  int64_t size() const { return std::ssize(*modules_); }
  /// A negative position counts from the end.
  M& operator[](int64_t position) const {
    if (position < -size() || position >= size()) {
      throw IndexError("ModuleList: index " + std::to_string(position) + " is out of range for " +
                       std::to_string(size()) + " modules");
    }
    return begin()[position < 0 ? position + size() : position];
  }
  auto begin() const { return modules_->begin(); }
  auto end() const { return modules_->end(); }

 private:
  std::shared_ptr<std::vector<M>> modules_ = std::make_shared<std::vector<M>>();
};

}  // namespace nn
}  // namespace reel
