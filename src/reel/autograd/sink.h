// Where a tensor's gradient collects from one backward pass to the next.
#pragma once
#include <reel/core/tensor.h>

#include <mutex>

namespace reel {

/// Several threads may run backward into one sink.
class Sink final : public Object {
 public:
  /// Empty if no gradient has arrived.
  Tensor total() const {
    const std::lock_guard lock(mutex_);
    return total_;
  }

  /// Calls `add(total)` to bring the total up to date, unless nobody can read it any more.
  template <class Add>
  void receive(const Add& add) {
    const std::lock_guard lock(mutex_);
    if (is_open_) add(total_);
  }

  void clear() { take(true); }
  void close() { take(false); }

 private:
  // The total is dropped outside the lock: it may hold a whole graph.
  Tensor take(bool stay_open) {
    const std::lock_guard lock(mutex_);
    is_open_ = stay_open;
    return std::move(total_);
  }

  mutable std::mutex mutex_;
  Tensor total_;
  bool is_open_ = true;
};

}  // namespace reel
