#include <reel/cuda/map_kernel.h>

namespace reel::cuda {

template void map_as<uint8_t>(Context& context, const MapCall& call);
template void map_as<int32_t>(Context& context, const MapCall& call);
template void map_as<int64_t>(Context& context, const MapCall& call);

}  // namespace reel::cuda
