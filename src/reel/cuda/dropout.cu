#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void dropout(Context& /*context*/, const DropoutCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
