// Every formula in the integer and complex compute types.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/map_scalar.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/map_kernel-inl.h>

namespace reel::cpu::HWY_NAMESPACE {

const MapKernels& scalar_kernels(DType compute) {
  switch (compute) {
    case uint8: return kMapKernels<uint8_t, uint8>;
    case int32: return kMapKernels<int32_t, int32>;
    case int64: return kMapKernels<int64_t, int64>;
    default: return kMapKernels<math::Complex128, complex128>;
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(scalar_kernels);

const MapKernels& scalar_map_kernels(DType compute) { return HWY_DYNAMIC_DISPATCH(scalar_kernels)(compute); }

}  // namespace reel::cpu
#endif
