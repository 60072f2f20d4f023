// An array seen as groups of adjacent elements. A group moves in one access if the array's alignment allows, so that
// no result depends on where the array lies.
#pragma once
#include <reel/cuda/pack.h>

namespace reel::cuda {

/// Group number `group` of an array of `count`, converted, with zeros past the end.
template <class Wide, int kSize, class T, class Index>
REEL_DEVICE Pack<Wide, kSize> load_group(const T* array, Index group, Index count) {
  const Index first = group * kSize;
  Pack<T, kSize> raw{};
  if (first + kSize <= count && is_aligned(array, alignof(Pack<T, kSize>))) {
    raw = load_pack<kSize>(array + first);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (first + i < count) raw[i] = array[first + i];
    }
  }
  Pack<Wide, kSize> values;
#pragma unroll
  for (int i = 0; i < kSize; ++i) values[i] = convert<Wide>(raw[i]);
  return values;
}

template <class Wide, int kSize, class T, class Index>
REEL_DEVICE void store_group(T* array, Index group, Index count, const Pack<Wide, kSize>& values) {
  const Index first = group * kSize;
  Pack<T, kSize> raw;
#pragma unroll
  for (int i = 0; i < kSize; ++i) raw[i] = convert<T>(values[i]);
  if (first + kSize <= count && is_aligned(array, alignof(Pack<T, kSize>))) return store_pack(array + first, raw);
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (first + i < count) array[first + i] = raw[i];
  }
}

}  // namespace reel::cuda
