#include <reel/autograd/observer.h>

namespace reel {

REEL_THREAD_LOCAL Observer* innermost_observer = nullptr;

namespace {

class Unobserved {
 public:
  Unobserved() = default;
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { innermost_observer = before_; }

 private:
  Observer* before_ = std::exchange(innermost_observer, nullptr);
};

}  // namespace

Observer::Observer() : outer_(std::exchange(innermost_observer, this)) {}

// Observers need not end in the order of a stack.
Observer::~Observer() {
  Observer** link = &innermost_observer;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

void Observed::enter(const char* name, Phase phase) const {
  const Unobserved pause;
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
  const Unobserved pause;
  for (Observer* observer = first_; observer != nullptr; observer = observer->outer_) (observer->*event)(tensor);
}

void Observed::leave(const Observer* end) const noexcept {
  for (Observer* observer = first_; observer != end; observer = observer->outer_) observer->leave(device_);
}

}  // namespace reel
