#include <reel/cuda/map_kernel.h>

namespace reel::cuda {

template void map_as<double>(Context& context, const MapCall& call);
template void map_as<math::Complex128>(Context& context, const MapCall& call);

}  // namespace reel::cuda
