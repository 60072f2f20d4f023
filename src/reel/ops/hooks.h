// Gradient hooks, which `Tensor::register_hook` adds.
#pragma once
#include <reel/core/tensor.h>

#include <functional>

namespace REEL_PUBLIC reel {

/// Dropping this leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  HookHandle(Ref<Object> hooks, uint64_t key) : hooks_(std::move(hooks)), key_(key) {}

  /// Ends the calls, and frees what the hook captured. A hook may do this to itself.
  void remove();

 private:
  Ref<Object> hooks_;
  uint64_t key_ = 0;
};

namespace detail {
HookHandle add_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook);
}

template <class Hook>
HookHandle add_hook(const Tensor& x, Hook hook) {
  if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
    return detail::add_hook(x, [hook = std::move(hook)](const Tensor& gradient) mutable {
      hook(gradient);
      return Tensor{};
    });
  } else {
    return detail::add_hook(x, std::move(hook));
  }
}

}  // namespace reel
