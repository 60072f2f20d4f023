#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void convolution(const ConvolutionCall& /*call*/) { std::abort(); }
void unfold(const UnfoldCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
