#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void convolution(Context& /*context*/, const ConvolutionCall& /*call*/) { std::abort(); }
void unfold(Context& /*context*/, const UnfoldCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
