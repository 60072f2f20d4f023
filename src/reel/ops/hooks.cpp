#include <reel/autograd/hooks.h>
#include <reel/ops/hooks.h>
#include <reel/ops/tape.h>

namespace reel {

void HookHandle::remove() {
  if (const Ref<Object> hooks = std::move(hooks_)) static_cast<Hooks&>(*hooks).remove(key_);
}

HookHandle detail::add_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook) {
  constexpr const char* kName = "register_hook";
  if (holds_symbol(x)) Tensor::throw_placeholder(kName);
  if (current_node(kName, x) == nullptr) {
    fail<Error>(kName, "the tensor is not tracked, so no gradient will reach it; call requires_grad_() first");
  }
  if (!hook) fail<ValueError>(kName, "the hook is an empty function");
  Hooks& hooks = Node::hooks_of(x.impl());
  const uint64_t key = hooks.add([hook = std::move(hook)](Tensor gradient) {
    const Tensor changed = hook(gradient);
    if (!changed.defined()) return gradient;
    if (changed.shape() != gradient.shape()) {
      fail<ValueError>(kName, "a hook returned shape {} for a gradient of shape {}", to_string(changed.shape()),
                       to_string(gradient.shape()));
    }
    return changed.to(gradient.device(), gradient.dtype());
  });
  return {Ref<Object>::share(&hooks), key};
}

}  // namespace reel
