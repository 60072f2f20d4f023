#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void norm(const NormCall& /*call*/) { std::abort(); }
void norm_gradient(const NormGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
