// Notices when a program puts another tensor in the place of one that a captured step or a checkpoint refers to.
#pragma once
#include <reel/core/tensor.h>

#include <atomic>
#include <vector>

namespace reel {

/// Keeps a tensor alive, without counting among its handles.
class Watch {
 public:
  explicit Watch(const Tensor& x);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  const TensorImpl& impl() const { return *impl_; }
  /// Notes the address of a variable that holds the tensor. One that lets go of it before the start is forgotten.
  void add_variable(const Tensor* variable);
  /// Takes the present handles as the ones to keep.
  void start();
  /// Whether one of the variables has been given another tensor.
  bool was_assigned() const { return was_assigned_.load(std::memory_order_relaxed); }
  /// Whether one of them has let go of the tensor in any way, or there are fewer handles than at the start.
  bool was_replaced() const { return impl_->handles() < handles_ || was_left_.load(std::memory_order_relaxed); }

 private:
  friend class Tensor;

  Ref<TensorImpl> impl_;
  std::vector<const Tensor*> variables_;
  int64_t handles_ = 0;
  std::atomic<bool> was_assigned_ = false, was_left_ = false;
};

}  // namespace reel
