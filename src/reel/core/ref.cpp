#include <reel/core/pool.h>
#include <reel/core/ref.h>

namespace reel {
namespace {

REEL_THREAD_LOCAL const Object* dying = nullptr;
REEL_THREAD_LOCAL bool is_destroying = false;

}  // namespace

void Object::destroy() const noexcept {
  next_to_die_ = std::exchange(dying, this);
  if (std::exchange(is_destroying, true)) return;
  while (dying != nullptr) delete std::exchange(dying, dying->next_to_die_);
  is_destroying = false;
}

void* Object::operator new(size_t bytes) { return pool::allocate(bytes); }  // NOLINT(misc-new-delete-overloads)

void Object::operator delete(void* data, size_t bytes) noexcept { pool::free(data, bytes); }

}  // namespace reel
