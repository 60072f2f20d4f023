// The routes that can compute a convolution.
#pragma once
#include <reel/core/window_calls.h>

namespace reel::cpu {

/// oneDNN, for float32 and bfloat16. Returns false, having done nothing, where it has no fast and right kernel.
bool try_convolve_with_library(const ConvolutionCall& call, int threads);

/// Unfolds windows into the rows of a matrix, a few at a time, and multiplies. For float32 and float64.
void convolve_by_unfolding(const ConvolutionCall& call, int threads);

/// Reel's own loops for a depthwise convolution of any dtype.
void convolve_depthwise(const ConvolutionCall& call, int threads);

/// Makes the weight of `call` from `parts` partial sums, which follow each other from `first` on.
void sum_weights(const ConvolutionCall& call, const WeightMatrices& first, int parts);

}  // namespace reel::cpu
