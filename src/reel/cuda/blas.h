#pragma once
#include <reel/cuda/kernels.h>

namespace reel::cuda {

/// What the output holds. `wide` sums are left in `accumulation_dtype`, and `added` ones are also added to what is
/// there. Only `rounded` ones take a bias.
enum class Sums : uint8_t { rounded, wide, added };

/// `matmul` through cuBLAS, for an inexact dtype, operands aligned to their elements, and k > 0.
void blas_matmul(Context& context, const MatmulCall& call, Sums sums = Sums::rounded);

}  // namespace reel::cuda
