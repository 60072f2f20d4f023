#include <reel/autograd/observer.h>
#include <reel/core/scoped.h>

#include <mutex>
#include <set>

namespace reel {

REEL_THREAD_LOCAL Observer* innermost_observer = nullptr;

namespace {

REEL_THREAD_LOCAL uint64_t observer_count = 0;

}  // namespace

const char* lasting_name(const std::string& name) {
  static constinit std::mutex mutex;
  static auto* const names = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return names->insert(name).first->c_str();
}

Observer::Observer() : outer_(std::exchange(innermost_observer, this)), number_(++observer_count) {}

// Observers need not end in the order of a stack.
Observer::~Observer() {
  Observer** link = &innermost_observer;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

template <class Tell>
void Observed::tell_each(const Tell& tell) const {
  Observer* observer = innermost_observer;
  const Scoped unobserved(innermost_observer, nullptr);
  for (; observer != nullptr; observer = observer->outer_) {
    if (observer->number_ <= latest_) tell(*observer);
  }
}

void Observed::enter(const char* name, Phase phase) {
  latest_ = innermost_observer->number_;
  tell_each([&](Observer& observer) { observer.enter(name, phase); });
}

void Observed::show(void (Observer::*event)(const Tensor&), const Tensor& tensor) const {
  tell_each([&](Observer& observer) { (observer.*event)(tensor); });
}

void Observed::leave() const noexcept {
  tell_each([&](Observer& observer) { observer.leave(device_); });
}

}  // namespace reel
