// The GPU's indexing kernels are checked against the CPU's, which share no algorithm with them, bit for bit.
#pragma once
#include <cpu/index_support.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace reel::test {

/// Empty if the two have one shape, one dtype and the same bits; else what differs.
inline std::string difference(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) return "the shape or the dtype";
  const Tensor ours = actual.detach().to(Device::cpu()).contiguous();
  const Tensor theirs = expected.detach().to(Device::cpu()).contiguous();
  const auto* const first = static_cast<const uint8_t*>(ours.data_ptr());
  const auto* const end = first + ours.numel() * size_of(ours.dtype());
  const auto* const at = std::mismatch(first, end, static_cast<const uint8_t*>(theirs.data_ptr())).first;
  return at == end ? "" : "element " + std::to_string((at - first) / size_of(ours.dtype()));
}

/// What differs between the results of `op` on the two devices.
template <class Op, class... Tensors>
std::string difference_of(const Op& op, const Tensors&... inputs) {
  return difference(op(on_device(inputs)...), op(inputs...));
}

/// Small integers, whose sums are exact in any order.
inline Tensor addends(const Shape& shape, DType dtype) {
  const Tensor real = randint(-3, 5, shape).to(dtype);
  return is_complex(dtype) ? real * std::complex<double>(1, 2) : real;
}

enum class Skew : uint8_t { uniform, heavy_head, one_row };

/// Positions in an axis of `size`, half of them counted from the end.
inline Tensor positions(const Shape& shape, int64_t size, Skew skew = Skew::uniform) {
  Tensor index = empty(shape, int64);
  std::mt19937_64 random(index.numel() + size);
  std::generate_n(static_cast<int64_t*>(index.data_ptr()), index.numel(), [&] {
    auto row = static_cast<int64_t>(random() % size);
    if (skew == Skew::heavy_head) row >>= random() % 16;
    if (skew == Skew::one_row) row = size / 2;
    return random() % 2 == 0 ? row : row - size;
  });
  return index;
}

}  // namespace reel::test
