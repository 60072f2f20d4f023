#include <reel/cuda/kernels.h>

#include <cstdlib>

namespace reel::cuda {

void attention(Context& /*context*/, const AttentionCall& /*call*/) { std::abort(); }
void attention_gradient(Context& /*context*/, const AttentionGradientCall& /*call*/) { std::abort(); }

}  // namespace reel::cuda
