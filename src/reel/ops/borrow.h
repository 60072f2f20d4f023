// Tensors on memory that the caller owns.
#pragma once
#include <reel/core/tensor.h>

#include <functional>
#include <span>

namespace REEL_PUBLIC reel {

struct BorrowOptions {
  /// In elements; row-major if there are none. They may be negative, or 0 to repeat, but not overlap in any other way.
  Strides strides{};
  /// Where the memory is.
  Device device{};
  /// Called once, by the thread that drops the last tensor on the memory, counting views and tensors saved for
  /// backward. It must not throw. If `borrow` throws, it is never called.
  std::function<void()> release{};
};

namespace detail {

template <class T>
concept Writable = Element<T> && !std::is_const_v<T>;

/// `count`, where it is known, is the number of elements from `data` on that may be used.
Tensor borrow_as(const char* name, void* data, std::optional<int64_t> count, const Shape& shape, DType dtype,
                 BorrowOptions options);

}  // namespace detail

/// A tensor on the memory at `data`, which is aligned to the size of an element. Nothing is copied, so each side sees
/// the other's writes, and no op takes the memory for its result. It must stay valid until the last tensor on it is
/// gone. On a GPU, both this call and the dropping of that tensor wait for all the work queued there.
Tensor borrow(void* data, const Shape& shape, DType dtype, BorrowOptions options = {});

/// The same, where the C++ type decides the dtype. As a reference, `data` leaves an array to the next form, which
/// checks its size.
template <detail::Writable T>
Tensor borrow(T* const& data, const Shape& shape, BorrowOptions options = {}) {
  return borrow(data, shape, dtype_of<T>, std::move(options));
}

/// The same for a span, a vector or an array, but not for a temporary that owns its elements. Without strides the shape
/// must hold just those elements, and one size may be -1; with strides it must stay among them.
template <class Values, detail::Writable T = typename decltype(std::span(std::declval<Values>()))::element_type>
// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
Tensor borrow(Values&& values, const Shape& shape = {-1}, BorrowOptions options = {}) {
  return detail::borrow_as("borrow", std::data(values), std::ssize(values), shape, dtype_of<T>, std::move(options));
}

}  // namespace reel
