// Intrusive reference counting.
#pragma once
#include <reel/core/macros.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define REEL_SINGLE_THREADED (__libc_single_threaded != 0)
#else
#define REEL_SINGLE_THREADED false
#endif

namespace REEL_PUBLIC reel {

/// A count that starts at one. It is atomic, but pays for that only where another thread could see it.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  /// The sum of the references' weights.
  uint64_t count() const noexcept { return __atomic_load_n(&count_, __ATOMIC_ACQUIRE); }
  bool is_unique() const noexcept { return count() == 1; }

  void retain(uint64_t weight = 1) const noexcept {
    if (REEL_SINGLE_THREADED) {
      count_ += weight;
    } else {
      __atomic_fetch_add(&count_, weight, __ATOMIC_RELAXED);
    }
  }

  /// True if that was the last reference.
  bool release(uint64_t weight = 1) const noexcept {
    if (count() == weight) return true;
    return (REEL_SINGLE_THREADED ? count_ -= weight : __atomic_sub_fetch(&count_, weight, __ATOMIC_ACQ_REL)) == 0;
  }

 private:
  mutable uint64_t count_ = 1;
};

/// Owns one reference to a `Counted`, and calls its `destroy()` after the last. References of a large weight can
/// be told from the others in one count.
template <class T, uint64_t kWeight = 1>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : Ref(share(other.get())) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <class Derived>
  Ref(Ref<Derived, kWeight> other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->release(kWeight)) object_->destroy();
  }

  /// Takes over the reference that a new object starts with.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  static Ref share(T* object) noexcept {
    if (object != nullptr) object->retain(kWeight);
    return adopt(object);
  }
  T* leak() noexcept { return std::exchange(object_, nullptr); }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

/// A counted, polymorphic object in the pool of small blocks.
class Object : public Counted {
 public:
  virtual ~Object() = default;

  /// Objects that die meanwhile wait their turn, so a chain of any length is freed in constant stack.
  void destroy() const noexcept;

  static void* operator new(size_t bytes);  // NOLINT(misc-new-delete-overloads): the sized form is its pair.
  static void operator delete(void* data, size_t bytes) noexcept;

 private:
  mutable const Object* next_to_die_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace reel
