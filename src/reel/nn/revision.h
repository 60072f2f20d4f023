// Tells a captured step that an object which it refers to, such as an optimizer, is no longer what it was.
#pragma once
#include <reel/core/macros.h>

#include <memory>

namespace REEL_PUBLIC reel {
namespace detail {

/// A member that stands for its owner as it is now, and at its present address. A move ends that on both sides.
class Revision {
 public:
  Revision() = default;
  Revision(const Revision& /*other*/) {}
  Revision(Revision&& other) noexcept { other.end(); }
  Revision& operator=(Revision /*other*/) noexcept {
    end();
    return *this;
  }
  ~Revision() = default;

  /// If a step is being recorded, it will be replayed only until this revision ends.
  void depend_on();
  void end() noexcept { token_.reset(); }

 private:
  std::shared_ptr<const void> token_;
};

}  // namespace detail
}  // namespace reel
