#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void rmsprop(Context& /*context*/, const UpdateCall<RmspropSettings>& /*call*/) { std::abort(); }
void squares(Context& /*context*/, const SquaresCall& /*call*/) { std::abort(); }
void scale(Context& /*context*/, const ScaleCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
