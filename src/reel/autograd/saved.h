// What a node keeps for its gradient rule.
#pragma once
#include <reel/autograd/node.h>
#include <reel/core/make_tensor.h>

namespace reel {

/// A saved tensor that is kept, or made again, by someone other than its node.
class Deposit : public Object {
 public:
  virtual const Tensor& get(const Node& owner) = 0;
};

/// Is offered every tensor that the ops of its thread save.
class Depository {
 public:
  virtual ~Depository() = default;
  /// Null leaves it to the node.
  virtual Ref<Deposit> take(const Tensor& tensor) = 0;
  /// The train or eval mode for a module to run in, given its own.
  virtual bool mode(bool is_training) = 0;
};

extern REEL_THREAD_LOCAL Depository* depository;

/// A tensor's memory, layout, version and node, but not its handle: a later write gives the handle a node that may
/// lead back here, which would be a cycle.
class SavedTensor {
 public:
  SavedTensor() = default;
  /// An empty handle stays one.
  explicit SavedTensor(const Tensor& tensor) {
    if (!tensor.defined()) return;
    if (depository != nullptr) [[unlikely]]
      deposit_ = depository->take(tensor);
    if (!deposit_) keep(tensor, tensor.impl().tracking.node);
  }

  /// Saves `tensor` here, as the output of `node`.
  void keep(const Tensor& tensor, const Ref<Object>& node) {
    alias_ = make_alias(tensor);
    alias_.impl().tracking.node = node;
    version_ = tensor.impl().storage->version();
  }

  /// Throws, naming the op of `owner`, if the tensor was written to or released.
  const Tensor& get(const Node& owner) const {
    if (is_released_) throw_released(owner);
    if (deposit_) [[unlikely]]
      return deposit_->get(owner);
    if (alias_.defined() && alias_.impl().storage->version() != version_) throw_changed(owner);
    return alias_;
  }

  void release() noexcept {
    alias_ = {};
    deposit_ = {};
    is_released_ = true;
  }

 private:
  [[noreturn]] static void throw_released(const Node& owner);
  [[noreturn]] void throw_changed(const Node& owner) const;

  Tensor alias_;
  Ref<Deposit> deposit_;
  uint64_t version_ = 0;
  bool is_released_ = false;
};

}  // namespace reel
