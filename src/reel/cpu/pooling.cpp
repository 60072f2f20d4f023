#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void pooling(const PoolCall& /*call*/) { std::abort(); }
void pooling_gradient(const PoolGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
