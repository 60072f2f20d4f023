#include <reel/cpu/kernels.h>

#include <cstdlib>

namespace reel::cpu {

void attention(const AttentionCall& /*call*/) { std::abort(); }
void attention_gradient(const AttentionGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cpu
