#include <reel/autograd/observer.h>
#include <reel/core/scoped.h>

#include <mutex>
#include <set>

namespace reel {

REEL_THREAD_LOCAL Observer* innermost_observer = nullptr;

const char* lasting_name(const std::string& name) {
  static constinit std::mutex mutex;
  static auto* const names = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return names->insert(name).first->c_str();
}

Observer::Observer() : outer_(std::exchange(innermost_observer, this)) {}

// Observers need not end in the order of a stack.
Observer::~Observer() {
  Observer** link = &innermost_observer;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

void Observed::enter(const char* name, Phase phase) const {
  const Scoped unobserved(innermost_observer, nullptr);
  for (Observer* observer = first_; observer != nullptr; observer = observer->outer_) {
    try {
      observer->enter(name, phase);
    } catch (...) {
      leave(observer);
      throw;
    }
  }
}

void Observed::show(void (Observer::*event)(const Tensor&), const Tensor& tensor) const {
  const Scoped unobserved(innermost_observer, nullptr);
  for (Observer* observer = first_; observer != nullptr; observer = observer->outer_) (observer->*event)(tensor);
}

void Observed::leave(const Observer* end) const noexcept {
  for (Observer* observer = first_; observer != end; observer = observer->outer_) observer->leave(device_);
}

}  // namespace reel
