// Ops that share their input's memory.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// Removes `axis` by taking one position on it. `x[i]` is `select(x, 0, i)`.
Tensor select(const Tensor& x, Axis axis, int64_t position);
/// `select` under PaddlePaddle's name and order of arguments.
Tensor index_select_strided(const Tensor& x, int64_t position, Axis axis = 0);

/// Python's `start:stop:step` along `axis`: bounds are clipped, `None` is an end, and the step may be negative.
Tensor slice(const Tensor& x, Axis axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step = 1);
/// `length` positions from `start`, all of which must exist.
Tensor narrow(const Tensor& x, Axis axis, int64_t start, int64_t length);

/// The same elements in row-major order; one size may be -1. A view where strides allow, else a copy.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last`, as `reshape` would.
Tensor flatten(const Tensor& x, Axis first = 0, Axis last = -1);
/// Removes every axis of size 1.
Tensor squeeze(const Tensor& x);
/// Removes `axis` if its size is 1.
Tensor squeeze(const Tensor& x, Axis axis);
Tensor unsqueeze(const Tensor& x, Axis axis);

Tensor transpose(const Tensor& x, Axis first, Axis second);
/// Axis i of the result is axis `axes[i]` of `x`.
Tensor permute(const Tensor& x, const Shape& axes);
/// Broadcasts to `shape`, in which -1 keeps a size. The result cannot be written to.
Tensor expand(const Tensor& x, const Shape& shape);

}  // namespace reel
