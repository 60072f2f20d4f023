// Turns a scalar argument into an element for a kernel.
#pragma once
#include <reel/core/calls.h>
#include <reel/core/scalar.h>

namespace reel {

/// Throws unless `dtype` can stand for `value`: an integer dtype has a range, and a real one no imaginary part.
void check_fits(const char* op, const Scalar& value, DType dtype);

/// `value` converted to `dtype`.
Constant to_constant(const Scalar& value, DType dtype);

/// The element of `dtype` at the host address `data`, exactly.
Scalar to_scalar(const void* data, DType dtype);

}  // namespace reel
