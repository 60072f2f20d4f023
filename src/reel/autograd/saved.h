// What a node keeps for its gradient rule.
#pragma once
#include <reel/autograd/node.h>
#include <reel/core/make_tensor.h>

namespace reel {

/// A tensor's memory, layout, version and node, but not its handle: a later write gives the handle a node that may
/// lead back here, which would be a cycle.
class SavedTensor {
 public:
  SavedTensor() = default;
  /// An empty handle stays one.
  explicit SavedTensor(const Tensor& tensor) {
    if (!tensor.defined()) return;
    alias_ = make_alias(tensor);
    alias_.impl().tracking.node = tensor.impl().tracking.node;
    version_ = tensor.impl().storage->version();
  }

  /// Throws, naming the op of `owner`, if the tensor was written to or released.
  const Tensor& get(const Node& owner) const {
    if (is_released_) throw_released(owner);
    if (alias_.defined() && alias_.impl().storage->version() != version_) throw_changed(owner);
    return alias_;
  }

  void release() noexcept {
    alias_ = {};
    is_released_ = true;
  }

 private:
  [[noreturn]] static void throw_released(const Node& owner);
  [[noreturn]] void throw_changed(const Node& owner) const;

  Tensor alias_;
  uint64_t version_ = 0;
  bool is_released_ = false;
};

}  // namespace reel
