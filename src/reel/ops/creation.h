// New tensors. The dtype and the device may each be left out; the defaults are float32 and the CPU.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// The elements are whatever the memory held.
Tensor empty(const Shape& shape, DType dtype = float32, Device device = {});
Tensor zeros(const Shape& shape, DType dtype = float32, Device device = {});
Tensor ones(const Shape& shape, DType dtype = float32, Device device = {});
/// Without a dtype, the value's category decides: bool, int64, float32 or complex64.
Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype = {}, Device device = {});
Tensor eye(int64_t size, DType dtype = float32, Device device = {});

/// start, start + step, ... short of `stop`. Without a dtype: int64 if all three are integers, else float32.
Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step = 1, std::optional<DType> dtype = {},
              Device device = {});
Tensor arange(const Scalar& start, const Scalar& stop, DType dtype, Device device = {});
Tensor arange(const Scalar& stop, std::optional<DType> dtype = {}, Device device = {});
/// `count` evenly spaced values, with both ends.
Tensor linspace(double start, double stop, int64_t count, DType dtype = float32, Device device = {});

/// Contiguous and untracked, with the shape, dtype and device of `x`.
Tensor empty_like(const Tensor& x);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor full_like(const Tensor& x, const Scalar& value);

/// Beside `using namespace std`, `empty({2, 3})` would otherwise be `std::empty`, and false.
template <Integer T>
Tensor empty(std::initializer_list<T> shape) {
  return empty(std::vector<int64_t>(shape.begin(), shape.end()), float32);
}

inline Tensor empty(const Shape& shape, Device device) { return empty(shape, float32, device); }
inline Tensor zeros(const Shape& shape, Device device) { return zeros(shape, float32, device); }
inline Tensor ones(const Shape& shape, Device device) { return ones(shape, float32, device); }
inline Tensor full(const Shape& shape, const Scalar& value, Device device) { return full(shape, value, {}, device); }
inline Tensor eye(int64_t size, Device device) { return eye(size, float32, device); }
inline Tensor arange(const Scalar& stop, Device device) { return arange(stop, std::nullopt, device); }
inline Tensor arange(const Scalar& start, const Scalar& stop, Device device) {
  return arange(start, stop, 1, std::nullopt, device);
}
inline Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step, Device device) {
  return arange(start, stop, step, std::nullopt, device);
}
inline Tensor linspace(double start, double stop, int64_t count, Device device) {
  return linspace(start, stop, count, float32, device);
}

}  // namespace reel
