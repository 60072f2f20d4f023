// What the tests of the dense CPU kernels share.
#pragma once
#include <support/test.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace reel::test {

using Sizes = std::vector<int64_t>;

/// The address of each element in row-major order, found without any kernel.
inline std::vector<const std::byte*> addresses(const Tensor& x) {
  std::vector<const std::byte*> all{static_cast<const std::byte*>(x.data_ptr())};
  for (int axis = 0; axis < x.dim(); ++axis) {
    const int64_t size = x.size(axis);
    const int64_t stride = x.strides()[axis] * size_of(x.dtype());
    std::vector<const std::byte*> longer(all.size() * size);
    const std::byte** next = longer.data();
    for (const std::byte* start : all) {
      for (int64_t i = 0; i < size; ++i) *next++ = start + i * stride;
    }
    all.swap(longer);
  }
  return all;
}

/// The elements of a tensor of `T` in row-major order, read without any kernel.
template <class T>
std::vector<T> elements(const Tensor& x) {
  const std::vector<const std::byte*> all = addresses(x);
  std::vector<T> values(all.size());
  for (size_t i = 0; i < all.size(); ++i) std::memcpy(&values[i], all[i], sizeof(T));
  return values;
}

/// Whether two tensors, in any layouts, have the same shape, dtype and bits.
inline bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (a.is_contiguous() && b.is_contiguous()) {
    return std::memcmp(a.data_ptr(), b.data_ptr(), a.numel() * size_of(a.dtype())) == 0;
  }
  const size_t size = size_of(a.dtype());
  return std::ranges::equal(addresses(a), addresses(b), [&](auto x, auto y) { return std::memcmp(x, y, size) == 0; });
}

/// Whole numbers small enough that sums and products of them are exact in any order.
inline Tensor small_numbers(const Shape& shape, DType dtype) { return randint(-4, 5, shape).to(dtype); }

/// What `compute()` gives on `count` threads.
template <class Compute>
Tensor on_threads(int count, const Compute& compute) {
  struct Restore {
    int before = get_num_threads();
    ~Restore() { set_num_threads(before); }
  } restore;
  set_num_threads(count);
  return compute();
}

}  // namespace reel::test
