// Gives a variable, as a rule one of the thread's own, another value until the end of the scope.
#pragma once
#include <type_traits>
#include <utility>

namespace reel {

template <class T>
class Scoped {
 public:
  [[nodiscard]] Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(before_); }

 private:
  T& variable_;
  T before_;
};

}  // namespace reel
