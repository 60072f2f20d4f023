#pragma once
#include <reel/cuda/kernels.h>

namespace reel::cuda {

/// `matmul` through cuBLAS, for an inexact dtype, operands aligned to their elements, and k > 0.
void blas_matmul(Context& context, const MatmulCall& call);

}  // namespace reel::cuda
