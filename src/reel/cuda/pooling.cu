#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void pooling(Context& /*context*/, const PoolCall& /*call*/) { std::abort(); }
void pooling_gradient(Context& /*context*/, const PoolGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
