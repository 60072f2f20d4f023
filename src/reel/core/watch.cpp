#include <reel/core/fail.h>
#include <reel/core/recorder.h>
#include <reel/core/watch.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace reel {
namespace {

constinit std::mutex mutex;

std::unordered_multimap<const TensorImpl*, Watch*>& watches() {
  static auto* const all = new std::unordered_multimap<const TensorImpl*, Watch*>;
  return *all;
}

}  // namespace

Watch::Watch(const Tensor& x) : impl_(Ref<TensorImpl>::share(&x.impl())) {
  const std::lock_guard lock(mutex);
  if (impl_->watcher_count() == UINT16_MAX)
    fail<Error>("capture", "more than {} recordings use one tensor", UINT16_MAX);
  watches().emplace(impl_.get(), this);
  __atomic_fetch_add(&impl_->watchers, 1, __ATOMIC_RELAXED);
}

Watch::~Watch() {
  const std::lock_guard lock(mutex);
  auto entry = watches().equal_range(impl_.get()).first;
  while (entry->second != this) ++entry;
  watches().erase(entry);
  __atomic_fetch_sub(&impl_->watchers, 1, __ATOMIC_RELAXED);
}

void Watch::add_variable(const Tensor* variable) {
  const std::lock_guard lock(mutex);
  if (!std::ranges::contains(variables_, variable)) variables_.push_back(variable);
}

void Watch::start() {
  handles_ = impl_->handles();
  was_assigned_ = was_left_ = false;
}

void Tensor::report(Event event) const noexcept {
  if (event == Event::copied) {
    if (recorder != nullptr) recorder->using_variable(*this);
    return;
  }
  const std::lock_guard lock(mutex);
  for (auto [entry, end] = watches().equal_range(impl_.get()); entry != end; ++entry) {
    Watch& watch = *entry->second;
    if (std::erase(watch.variables_, this) == 0) continue;
    watch.was_left_ = true;
    if (event == Event::assigned) watch.was_assigned_ = true;
  }
}

}  // namespace reel
