// A chain of modules and functions.
#pragma once
#include <reel/core/call_forward.h>
#include <reel/nn/module.h>

namespace REEL_PUBLIC reel {
namespace nn {

/// `nn::Sequential model{nn::Linear(4, 8), relu, nn::Linear(8, 2)}`, whose keys are "0.weight", "2.weight" and so on.
/// It takes braces, which build the layers in order, so that a seed gives the same weights under every compiler.
class Sequential : public Module {
 public:
  /// A module with a `forward`, or anything that can be called with a tensor. The parameters of a module that a lambda
  /// captures are not registered.
  class Step {
   public:
    template <std::derived_from<Module> M>
    Step(M module)
        : module_(std::make_shared<M>(std::move(module))),
          run_([&self = static_cast<M&>(*module_)](Tensor&& x) -> Tensor {
            return detail::call_forward(self, std::move(x));
          }) {}
    template <class Function>
      requires(!std::derived_from<Function, Module> && std::is_invocable_r_v<Tensor, Function&, Tensor>)
    Step(Function function) : run_(std::move(function)) {}
    /// Picks Reel's function from the overloads of a name such as `tanh`.
    Step(Tensor (*function)(const Input&)) : run_(function) {}

   private:
    friend Sequential;

    std::shared_ptr<Module> module_;
    std::function<Tensor(Tensor&&)> run_;
  };

  Sequential() : Module("Sequential") {}
  Sequential(std::initializer_list<Step> steps);
  Sequential(const Sequential&) = default;

  /// Copies see the new step too.
  void push_back(const Step& step);
  int64_t size() const { return std::ssize(*steps_); }
  /// The module at `position`, which counts from the end when negative. Throws unless it is an `M`.
  template <std::derived_from<Module> M = Module>
  M& at(int64_t position) const {
    M* const module = dynamic_cast<M*>(module_at(position));
    if (module == nullptr) throw_other_type(position);
    return *module;
  }

  /// Each step gets the last one's result as a temporary, and so may reuse its memory.
  Tensor forward(Tensor x) const;
  Tensor operator()(Tensor x) const { return forward(std::move(x)); }

 private:
  Module* module_at(int64_t position) const;
  [[noreturn]] void throw_other_type(int64_t position) const;

  std::shared_ptr<std::vector<Step>> steps_ = std::make_shared<std::vector<Step>>();
};

}  // namespace nn
}  // namespace reel
