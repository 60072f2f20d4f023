// Copies between tensors and C++ values.
#pragma once
#include <reel/core/tensor.h>

#include <initializer_list>
#include <vector>

namespace REEL_PUBLIC reel {

/// A copy of the `count` row-major elements at the host address `data`. They must fill `shape`, in which one size may
/// be -1.
Tensor from_data(const void* data, int64_t count, DType dtype, const Shape& shape, Device device = {});

/// Writes the elements of `x` to the host address `data`, in row-major order and converted to `dtype`.
void to_data(const Tensor& x, void* data, DType dtype);

/// A copy of `values`, whose type decides the dtype.
template <Element T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape = {-1}, Device device = {}) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return from_data(bytes.data(), std::ssize(bytes), bool_, shape, device);
  } else {
    return from_data(values.data(), std::ssize(values), dtype_of<T>, shape, device);
  }
}

/// The elements in row-major order, converted to `T`, from any layout or device.
template <Element T>
std::vector<T> to_vector(const Tensor& x) {
  if (x.is_placeholder()) Tensor::throw_placeholder("to_vector");
  std::vector<std::conditional_t<std::same_as<T, bool>, uint8_t, T>> values(static_cast<size_t>(x.numel()));
  to_data(x, values.data(), dtype_of<T>);
  if constexpr (std::same_as<T, bool>) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

namespace detail {

/// Sets the size of `axis` from the first list met there, and throws if a later one differs.
void note_list_size(Shape& shape, int axis, size_t size);

template <class T, class Nested>
void unnest(const Nested& nested, int axis, Shape& shape, std::vector<T>& values) {
  if constexpr (Element<Nested>) {
    values.push_back(nested);
  } else {
    note_list_size(shape, axis, nested.size());
    for (const auto& item : nested) unnest(item, axis + 1, shape, values);
  }
}

template <class T, class Nested>
Tensor from_nested(const Nested& nested, Device device) {
  Shape shape;
  std::vector<T> values;
  unnest(nested, 0, shape, values);
  return from_vector(values, shape, device);
}

}  // namespace detail

/// A tensor from a number or from up to four levels of braces. The C++ type decides the dtype.
template <Element T>
Tensor tensor(T value, Device device = {}) {
  return detail::from_nested<T>(value, device);
}
template <Element T>
Tensor tensor(std::initializer_list<T> values, Device device = {}) {
  return detail::from_nested<T>(values, device);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> values, Device device = {}) {
  return detail::from_nested<T>(values, device);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> values, Device device = {}) {
  return detail::from_nested<T>(values, device);
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<std::initializer_list<T>>>> values,
              Device device = {}) {
  return detail::from_nested<T>(values, device);
}

}  // namespace reel
