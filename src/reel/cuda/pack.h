// Wide memory accesses, and the types that kernels use for the elements of a dtype.
#pragma once
#include <reel/core/element.h>
#include <reel/cuda/launch.h>

#include <cstdint>

namespace reel::cuda {

/// The widest access that one thread can make.
inline constexpr int kPackBytes = 16;

/// Adjacent elements that one instruction loads or stores. A misaligned access kills the context.
template <class T, int N>
struct alignas(sizeof(T) * N < kPackBytes ? sizeof(T) * N : kPackBytes) Pack {
  T values[N];

  REEL_PORTABLE T& operator[](int i) { return values[i]; }
  REEL_PORTABLE const T& operator[](int i) const { return values[i]; }
};

/// How many elements the widest pack holds.
template <class T>
inline constexpr int kPackSize = kPackBytes / sizeof(T);

REEL_PORTABLE bool is_aligned(const void* data, int64_t bytes = kPackBytes) {
  return (reinterpret_cast<uintptr_t>(data) & (bytes - 1)) == 0;
}

template <int N, class T>
REEL_DEVICE Pack<T, N> load_pack(const T* from) {
  if constexpr (N == 1) {
    return {{*from}};  // A complex number is aligned to its parts only.
  } else {
    return *reinterpret_cast<const Pack<T, N>*>(from);
  }
}

template <int N, class T>
REEL_DEVICE void store_pack(T* to, const Pack<T, N>& pack) {
  if constexpr (N == 1) {
    *to = pack[0];
  } else {
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
  }
}

/// Returns `visitor.template operator()<Word>()` for a type of `bytes` (1, 2, 4, 8 or 16) that is aligned to its size.
template <class Visitor>
decltype(auto) visit_word(int64_t bytes, Visitor&& visitor) {
  switch (bytes) {
    case 1: return visitor.template operator()<uint8_t>();
    case 2: return visitor.template operator()<uint16_t>();
    case 4: return visitor.template operator()<uint32_t>();
    case 8: return visitor.template operator()<uint64_t>();
    default: return visitor.template operator()<Pack<uint64_t, 2>>();
  }
}

/// `visit_dtype` for a dtype that is known to be floating.
template <class Visitor>
void visit_floating(DType dtype, Visitor&& visitor) {
  visit_dtype(dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<Accumulation<T>>) visitor.template operator()<T>();
  });
}

/// `visit_dtype` for a dtype that is not complex. Bools are taken as the bytes 0 and 1.
template <class Visitor>
REEL_PORTABLE void visit_ordered(DType dtype, Visitor&& visitor) {
  visit_dtype(dtype == bool_ ? uint8 : dtype, [&]<class T>() {
    if constexpr (!kIsComplex<T> && !std::is_same_v<T, bool>) visitor.template operator()<T>();
  });
}

}  // namespace reel::cuda
