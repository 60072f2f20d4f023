// Finds where a NaN comes from.
#pragma once
#include <reel/core/macros.h>

#include <memory>

namespace REEL_PUBLIC reel {

/// Until the end of the scope, the first op or gradient rule on this thread that makes a NaN out of values without one
/// throws an `Error` that names it. Every tensor is searched, and a GPU is waited for, so this is slow.
class DetectAnomaly {
 public:
  [[nodiscard]] DetectAnomaly();
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;
  ~DetectAnomaly();

 private:
  class Watch;
  std::unique_ptr<Watch> watch_;
};

}  // namespace reel
