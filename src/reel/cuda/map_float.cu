#include <reel/cuda/map_kernel.h>

namespace reel::cuda {

template void map_as<float>(Context& context, const MapCall& call);

}  // namespace reel::cuda
