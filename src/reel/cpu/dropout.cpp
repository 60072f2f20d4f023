#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void dropout(const DropoutCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
