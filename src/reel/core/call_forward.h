// Lets a module have a `forward`, an `operator()`, or both.
#pragma once
#include <reel/core/macros.h>

#include <functional>
#include <utility>

namespace REEL_PUBLIC reel {
namespace detail {

template <class Callable, class... Arguments>
decltype(auto) call_forward(Callable& callable, Arguments&&... arguments) {
  if constexpr (requires { callable.forward(std::forward<Arguments>(arguments)...); }) {
    return callable.forward(std::forward<Arguments>(arguments)...);
  } else {
    return std::invoke(callable, std::forward<Arguments>(arguments)...);
  }
}

}  // namespace detail
}  // namespace reel
