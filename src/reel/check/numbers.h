// Tensors as plain numbers on the host, where the checks do their arithmetic: they must not lean on the kernels that
// they are checking.
#pragma once
#include <reel/core/tensor.h>

#include <string>
#include <vector>

namespace reel::check {

using Tensors = std::vector<Tensor>;

/// The elements of some tensors, end to end in row-major order. A complex one is its two parts.
using Numbers = std::vector<double>;

inline int64_t count_numbers(const Tensor& x) { return x.numel() * (is_complex(x.dtype()) ? 2 : 1); }

Numbers to_numbers(const Tensors& tensors);

/// The inverse, for tensors with the shapes, dtypes and devices of `like`.
Tensors from_numbers(const Numbers& numbers, const Tensors& like);

/// The coordinates of the element at a row-major position, as "[1, 2]".
std::string coordinates(const Shape& shape, int64_t position);

}  // namespace reel::check
