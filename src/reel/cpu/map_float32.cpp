// Every formula in float32. Each compute type has a file of its own, so that they compile side by side.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/map_float32.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/map_kernel-inl.h>

namespace reel::cpu::HWY_NAMESPACE {

const MapKernels& float32_kernels() { return kMapKernels<float, float32>; }

}  // namespace reel::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(float32_kernels);

const MapKernels& float32_map_kernels() { return HWY_DYNAMIC_DISPATCH(float32_kernels)(); }

}  // namespace reel::cpu
#endif
