// Where a tensor's gradient collects from one backward pass to the next.
#pragma once
#include <reel/autograd/gradient.h>

#include <mutex>

namespace reel {

/// Several threads may run backward into one sink.
class Sink final : public Object {
 public:
  /// Returns `use(total)`, which may change the total, with other threads kept out.
  template <class Use>
  auto with_total(const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(total_);
  }

  /// Adds to the total, unless nobody can read that any more.
  void receive(const EngineOps& ops, Gradient more, const Spec& spec) {
    const std::lock_guard lock(mutex_);
    if (is_open_) total_.absorb(ops, std::move(more), spec);
  }

  void clear() { take(true); }
  void close() { take(false); }

 private:
  // The total is dropped outside the lock: it may hold a whole graph.
  Gradient take(bool stay_open) {
    const std::lock_guard lock(mutex_);
    is_open_ = stay_open;
    return std::exchange(total_, {});
  }

  std::mutex mutex_;
  Gradient total_;
  bool is_open_ = true;
};

}  // namespace reel
