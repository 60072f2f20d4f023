// Notices when a program puts another tensor in the place of one that a captured step refers to.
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
  /// Notes the address of a variable through which the step reached the tensor.
  void add_variable(const Tensor* variable);
  /// Takes the present handles as the ones to keep.
  void start();
  /// Whether there are fewer handles than at the start, or one of the variables has been assigned to or moved from.
  /// For a tracked leaf, an assignment to any variable counts.
  bool was_replaced() const { return impl_->handles() < handles_ || was_assigned_.load(std::memory_order_relaxed); }

 private:
  friend class Tensor;

  Ref<TensorImpl> impl_;
  std::vector<const Tensor*> variables_;  // Only ever compared: they may be gone.
  int64_t handles_ = 0;
  std::atomic<bool> was_assigned_ = false;
};

}  // namespace reel
