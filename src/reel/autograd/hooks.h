// The functions that are called with a node's gradient.
#pragma once
#include <reel/core/tensor.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace reel {

/// Any thread may change the list, and so may a hook.
class Hooks final : public Object {
 public:
  /// Returns the gradient to go on with.
  using Hook = std::function<Tensor(Tensor)>;

  /// Returns the key to remove it by.
  uint64_t add(Hook hook) {
    const std::lock_guard lock(mutex_);
    hooks_[next_key_] = std::make_shared<Hook>(std::move(hook));
    ++changes_;
    return next_key_++;
  }

  void remove(uint64_t key) {
    std::unique_lock lock(mutex_);
    const auto removed = hooks_.extract(key);
    ++changes_;
    lock.unlock();  // What the hook captured may have a destructor that comes back here.
  }

  uint64_t changes() const { return changes_; }

  /// In the order in which they were added.
  std::vector<std::shared_ptr<Hook>> list() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Hook>> all;
    all.reserve(hooks_.size());
    for (const auto& [key, hook] : hooks_) all.push_back(hook);
    return all;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Hook>> hooks_;
  uint64_t next_key_ = 0;
  std::atomic<uint64_t> changes_ = 0;
};

}  // namespace reel
