// Where a tensor's gradient collects from one backward pass to the next.
#pragma once
#include <reel/autograd/gradient.h>
#include <reel/core/make_tensor.h>
#include <reel/core/recorder.h>

#include <mutex>
#include <vector>

namespace reel {

/// Several threads may run backward into one sink.
class Sink final : public Object {
 public:
  explicit Sink(const TensorImpl& owner) : owner_(&owner) {}

  /// The tensor whose gradient this is, or an empty handle if that is gone.
  Tensor owner() {
    const std::lock_guard lock(mutex_);
    return owner_ != nullptr ? make_alias(*owner_) : Tensor{};
  }

  /// Returns `use(total)`, which may change the total, with other threads kept out.
  template <class Use>
  auto with_total(const Use& use) {
    if (recorder != nullptr) [[unlikely]]
      recorder->using_sink(*this, false);
    const std::lock_guard lock(mutex_);
    return use(total_);
  }

  /// Adds to the total, unless its owner is frozen or gone.
  void receive(const EngineOps& ops, Gradient more, const Spec& spec) {
    with_total([&](Gradient& total) {
      if (owner_ != nullptr && !is_frozen_) total.absorb(ops, std::move(more), spec);
    });
  }

  void clear() {
    if (recorder != nullptr) [[unlikely]]
      recorder->using_sink(*this, true);
    take(true);
  }
  void close() { take(false); }
  void set_frozen(bool on) {
    const std::lock_guard lock(mutex_);
    is_frozen_ = on;
  }

  /// The nodes that stood for the owner before it was moved or cast, which older graphs still lead to.
  std::vector<Ref<Object>> former_nodes;

 private:
  // The total is dropped outside the lock: it may hold a whole graph.
  Gradient take(bool stay_open) {
    const std::lock_guard lock(mutex_);
    if (!stay_open) owner_ = nullptr;
    return std::exchange(total_, {});
  }

  std::mutex mutex_;
  Gradient total_;
  const TensorImpl* owner_;  // Null once closed.
  bool is_frozen_ = false;
};

}  // namespace reel
