// The rows of a matrix that an index array picks, as a kernel parameter.
#pragma once
#include <reel/cuda/pack.h>
#include <reel/cuda/picks.h>

namespace reel::cuda {

template <class T>
struct PickedRows {
  PickedRows(Context& context, const void* data, int64_t row_stride, const Indices& ids)
      : table(static_cast<const T*>(data)), stride(row_stride), indices(context, ids) {}

  /// Whether every row of `width` elements is a whole number of aligned packs.
  bool in_packs(int64_t width) const { return is_aligned(table) && (stride | width) % kPackSize<T> == 0; }

  /// Pack number `column` of `row`.
  template <int N>
  REEL_DEVICE Pack<T, N> load(int64_t row, int64_t column) const {
    return load_pack<N>(table + row * stride + column * N);
  }

  const T* table;
  int64_t stride;
  IndexArray indices;
};

}  // namespace reel::cuda
