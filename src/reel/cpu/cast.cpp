// Converts contiguous arrays between dtypes.
#include <reel/cpu/panel.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/cast.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// A bool is read and written as a byte of 0 or 1, since loops over bool itself do not vectorize.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
void cast(void* out, const void* in, int64_t count) {
  auto* HWY_RESTRICT const to = static_cast<Stored<To>*>(out);
  const auto* HWY_RESTRICT const from = static_cast<const From*>(in);
  if constexpr (kIsHalf<To> || kIsHalf<From>) {
    for_each_vector<float>(
        count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA { store(load(from + i, lanes), to + i, lanes); });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  }
}

template <class T>
constexpr bool kIsComputed = std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t> || std::is_floating_point_v<T>;

// Only pairs with a type that formulas compute in have a kernel, and 16-bit floats pair with float alone.
template <class To, class From>
constexpr CastKernel kernel_for() {
  constexpr bool kHalves = kIsHalf<To> || kIsHalf<From>;
  constexpr bool kWithFloat = std::is_same_v<To, float> || std::is_same_v<From, float>;
  constexpr bool kFromComplex = kIsComplex<From> && (kIsComplex<To> || std::is_same_v<To, bool>);
  constexpr bool kBytes = std::is_same_v<From, uint8_t> && sizeof(To) == 1;
  if constexpr (kHalves ? kWithFloat : kIsComputed<To> || kIsComputed<From> || kFromComplex || kBytes) {
    return cast<To, From>;
  } else {
    return nullptr;
  }
}

}  // namespace

CastKernel find_cast(DType to, DType from) {
  return visit_dtype(
      to, [&]<class To>() { return visit_dtype(from, []<class From>() { return kernel_for<To, Stored<From>>(); }); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_cast);

CastKernel cast_kernel(DType to, DType from) { return HWY_DYNAMIC_DISPATCH(find_cast)(to, from); }

}  // namespace reel::cpu
#endif
