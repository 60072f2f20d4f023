// Lets a profiler or a checker see every op and every gradient rule that its thread runs.
#pragma once
#include <reel/core/tensor.h>

namespace reel {

/// An op, a gradient rule, or a stretch of the program that has been given a name.
enum class Phase : uint8_t { forward, backward, section };

/// Watches the thread that made it, for as long as it lives. It does not see the ops that it runs itself.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  /// Ops nest, since ops and rules are made of other ops. The name lives as long as the process.
  virtual void enter(const char* name, Phase phase) noexcept = 0;
  /// An input of the innermost op, or the gradient that the innermost rule receives.
  virtual void read(const Tensor& /*input*/) {}
  /// Its result, or a gradient that it passes on.
  virtual void made(const Tensor& /*result*/) {}
  virtual void leave(Device device) noexcept = 0;

 private:
  friend class Observed;
  Observer* outer_;
  uint64_t number_;  // Counts from 1, in the order in which a thread made its observers.
};

/// A copy of a user's name for an op or a section that lives as long as the process. Equal names share one.
const char* lasting_name(const std::string& name);

/// The thread's latest observer, or null.
extern REEL_THREAD_LOCAL Observer* innermost_observer;

/// The span of one op or rule, shown to the observers that saw it begin and still live. Without any, each call costs
/// one test.
class Observed {
 public:
  Observed(const char* name, Phase phase, const Device& device) : device_(device) {
    if (innermost_observer != nullptr) [[unlikely]]
      enter(name, phase);
  }
  Observed(const Observed&) = delete;
  Observed& operator=(const Observed&) = delete;
  ~Observed() {
    if (latest_ != 0) [[unlikely]]
      leave();
  }

  void read(const Tensor& input) const {
    if (latest_ != 0) [[unlikely]]
      show(&Observer::read, input);
  }
  void made(const Tensor& result) const {
    if (latest_ != 0) [[unlikely]]
      show(&Observer::made, result);
  }

 private:
  void enter(const char* name, Phase phase);
  void show(void (Observer::*event)(const Tensor&), const Tensor& tensor) const;
  void leave() const noexcept;
  template <class Tell>
  void tell_each(const Tell& tell) const;

  uint64_t latest_ = 0;   // The number of the innermost observer at the start.
  const Device& device_;  // An op learns it from its inputs.
};

}  // namespace reel
