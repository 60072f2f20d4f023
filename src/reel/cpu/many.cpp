#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void rmsprop(const UpdateCall<RmspropSettings>& /*call*/) { std::abort(); }
void squares(const SquaresCall& /*call*/) { std::abort(); }
void scale(const ScaleCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
