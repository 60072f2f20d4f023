// Whether ops are recorded. Each thread has its own setting.
#pragma once
#include <reel/core/macros.h>

namespace REEL_PUBLIC reel {

bool is_grad_enabled();

/// Turns recording on or off until the end of the scope.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool was_enabled_;
};

/// Nothing is recorded until the end of the scope.
class NoGrad : public GradMode {
 public:
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace reel
