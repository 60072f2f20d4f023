// The sizes of a tensor's axes.
#pragma once
#include <reel/core/limits.h>
#include <reel/core/macros.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

/// Up to `kMaxRank` integers, held inline. More is a `ValueError`.
class Shape {
 public:
  using value_type = int64_t;

  Shape() {}  // NOLINT(modernize-use-equals-default): `Shape{}` would then zero the whole array.
  Shape(std::initializer_list<int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }
  Shape(const std::vector<int64_t>& sizes) {
    for (const int64_t size : sizes) push_back(size);
  }
  Shape(const Shape& other) noexcept { assign(other); }
  Shape& operator=(const Shape& other) noexcept {
    if (this != &other) assign(other);
    return *this;
  }
  operator std::vector<int64_t>() const { return {begin(), end()}; }

  int rank() const { return rank_; }
  size_t size() const { return static_cast<size_t>(rank_); }
  bool empty() const { return rank_ == 0; }
  /// A negative axis counts from the end. Its range is not checked, as that of `Tensor::size` is.
  int64_t operator[](int64_t axis) const { return sizes_[place_of(axis)]; }
  int64_t& operator[](int64_t axis) { return sizes_[place_of(axis)]; }
  int64_t back() const { return (*this)[-1]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return begin() + rank_; }

  void push_back(int64_t size) {
    if (rank_ == kMaxRank) throw_too_many_axes();
    sizes_[static_cast<size_t>(rank_++)] = size;
  }
  /// Entries past the old rank are left unset.
  void resize(int rank) {
    if (rank > kMaxRank) throw_too_many_axes();
    rank_ = rank;
  }

  /// Copies with one axis changed, added before `axis`, or removed.
  Shape with(int axis, int64_t size) const {
    Shape result = *this;
    result[axis] = size;
    return result;
  }
  Shape with_new(int axis, int64_t size) const {
    Shape result;
    result.resize(rank_ + 1);
    for (int i = 0; i <= rank_; ++i) result[i] = i == axis ? size : (*this)[i - int{i > axis}];
    return result;
  }
  Shape without(int axis) const {
    Shape result;
    result.rank_ = rank_ - 1;
    for (int i = 0; i < result.rank_; ++i) result[i] = (*this)[i + int{i >= axis}];
    return result;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void throw_too_many_axes();

  size_t place_of(int64_t axis) const { return static_cast<size_t>(axis < 0 ? axis + rank_ : axis); }

  // Copies of fixed length compile to a few moves, and most tensors have few axes.
  void assign(const Shape& other) noexcept {
    constexpr int kCommonRank = 4;
    rank_ = other.rank_;
    std::memcpy(sizes_.data(), other.sizes_.data(), kCommonRank * sizeof(int64_t));
    if (rank_ > kCommonRank) std::memcpy(sizes_.data(), other.sizes_.data(), sizeof(sizes_));
  }

  int rank_ = 0;
  std::array<int64_t, kMaxRank> sizes_;
};

/// Steps between neighbours along each axis, in elements. They may be zero or negative.
using Strides = Shape;

/// "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace reel
