// Trades time for memory: activations are dropped after forward, and computed again in backward.
#pragma once
#include <reel/core/call_forward.h>
#include <reel/core/tensor.h>

#include <functional>
#include <tuple>
#include <vector>

namespace REEL_PUBLIC reel {
namespace detail {

/// The first run of a function, whose saved tensors are dropped at the end.
class FirstRun {
 public:
  FirstRun();

  /// What to keep of an argument for the second run.
  template <class T>
  auto keep(const T& argument) {
    if constexpr (std::is_base_of_v<Tensor, T>) {
      return keep_tensor(argument);
    } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
      T kept;
      for (const Tensor& x : argument) kept.push_back(keep_tensor(x));
      return kept;
    } else {
      return argument;
    }
  }

  void run(const std::function<void()>& now, std::function<void()> again);

 private:
  Tensor keep_tensor(const Tensor& x);

  Ref<Object> rerun_;
};

}  // namespace detail

/// Returns `function(arguments...)`, but keeps nothing that its ops save. Backward runs it again when it first needs
/// one of them, with the same random draws and modes, so gradients of any order have the same bits as without.
///
/// The function and the arguments are copied. It is a module, or a lambda without captures, since a captured reference
/// would dangle by then: pass what it needs as arguments. Backward throws if a tensor that it read has changed.
template <class Callable, class... Arguments>
auto recompute(const Callable& function, const Arguments&... arguments) {
  static_assert(
      std::is_copy_assignable_v<std::decay_t<Callable>> || requires { function.parameters(); },
      "The function runs again in backward, so a lambda must not capture: pass what it needs as arguments");
  detail::FirstRun first;
  std::optional<std::decay_t<decltype(detail::call_forward(function, arguments...))>> result;
  first.run([&] { result.emplace(detail::call_forward(function, arguments...)); },
            [copy = std::decay_t<Callable>(function), kept = std::make_tuple(first.keep(arguments)...)] {
              std::apply([&](const auto&... again) { static_cast<void>(detail::call_forward(copy, again...)); }, kept);
            });
  return std::move(*result);
}

}  // namespace reel
