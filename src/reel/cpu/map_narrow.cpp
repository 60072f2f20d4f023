// The cheapest formulas on the dtypes that are narrower than their compute type.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/map_narrow.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/map_kernel-inl.h>

namespace reel::cpu::HWY_NAMESPACE {

const MapKernels& narrow_kernels(DType dtype) {
  static constexpr MapKernels kNone{};
  switch (dtype) {
    case int8: return kMapKernels<int8_t, int8, int32_t>;
    case int16: return kMapKernels<int16_t, int16, int32_t>;
    case float16: return kMapKernels<Float16, float16, float>;
    case bfloat16: return kMapKernels<BFloat16, bfloat16, float>;
    case complex64: return kMapKernels<math::Complex<float>, complex64, math::Complex128>;
    default: return kNone;
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(narrow_kernels);

const MapKernels& narrow_map_kernels(DType dtype) { return HWY_DYNAMIC_DISPATCH(narrow_kernels)(dtype); }

}  // namespace reel::cpu
#endif
