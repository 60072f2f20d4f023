// A captured step works on its own copies of its tensor arguments.
#pragma once
#include <reel/core/storage.h>
#include <reel/core/tensor.h>

namespace reel {

/// Whether the step gets the tensor itself and not a copy: an empty handle, or a tracked leaf.
inline bool is_passed_as_is(const Tensor& argument) { return !argument.defined() || argument.impl().tracking.is_leaf; }

/// How many bytes past an aligned address the tensor's memory starts, where that can change the bits of a result: a GPU
/// chooses its kernels by it, and with them the order of floating sums. Otherwise 0.
int64_t misalignment_of(const Tensor& argument);

/// An uninitialized tensor with the same strides and misalignment.
Tensor allocate_alike(const Tensor& argument);

}  // namespace reel
