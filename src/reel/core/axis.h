// Axis arguments. They take integers alone, so that `argsort(x, true)` and `sum(x, {})` do not compile.
#pragma once
#include <reel/core/shape.h>

#include <concepts>

namespace REEL_PUBLIC reel {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// An integer of any type as a position. An unsigned one that is too large stays out of range, and never turns
/// negative.
template <Integer T>
constexpr int64_t to_position(T value) {
  return std::is_unsigned_v<T> && static_cast<int64_t>(value) < 0 ? INT64_MAX : static_cast<int64_t>(value);
}

/// One axis. A negative one counts from the end.
class Axis {
 public:
  template <Integer T>
  constexpr Axis(T value) : value_(static_cast<int64_t>(value)) {}

  constexpr int64_t value() const { return value_; }

 private:
  int64_t value_;
};

/// One axis or several: `1`, `{0, 2}` or a vector. An empty vector means no axis, not all of them.
class Axes {
 public:
  Axes() = delete;
  template <Integer T>
  Axes(T axis) : list_{static_cast<int64_t>(axis)} {}
  Axes(Axis axis) : list_{axis.value()} {}
  Axes(std::initializer_list<Axis> axes) {
    for (const Axis axis : axes) list_.push_back(axis.value());
  }
  Axes(const std::vector<int64_t>& axes) : list_(axes) {}
  explicit Axes(const Shape& axes) : list_(axes) {}

  const Shape& list() const { return list_; }

 private:
  Shape list_;
};

}  // namespace reel
