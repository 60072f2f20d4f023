#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void norm(Context& /*context*/, const NormCall& /*call*/) { std::abort(); }
void norm_gradient(Context& /*context*/, const NormGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
