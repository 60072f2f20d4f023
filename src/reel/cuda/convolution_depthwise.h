#pragma once
#include <reel/cuda/kernels.h>

namespace reel::cuda {

/// `convolution` where each channel has one filter of its own, which would make every product one column wide.
void convolve_depthwise(Context& context, const ConvolutionCall& call);

}  // namespace reel::cuda
