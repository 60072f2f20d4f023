// Shares tensors with other libraries, through DLPack. Nothing is copied.
#pragma once
#include <reel/core/tensor.h>

struct DLManagedTensor;

namespace REEL_PUBLIC reel {

/// The memory of `x`, without its gradient. The caller owns the result and calls its deleter once, on any thread; until
/// then the memory stays. Negative strides, which PyTorch cannot take, are refused. On a GPU, this call and the deleter
/// each wait for all the work queued there, so the consumer may use any stream.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& x);

/// Borrows the memory of `managed` (see `borrow`) and takes over the call of its deleter. If this throws, the caller
/// still owns `managed`.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace reel
