#include <reel/core/element.h>
#include <reel/cpu/scatter_rows.h>

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/scatter_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Short rows of values are prefetched this many bytes early: the hardware loses their stream between batches.
constexpr int64_t kValuesLead = 2048;

// A way to combine names the types of the table and of the values, and applies itself to a fixed number of elements,
// which the compiler turns into whole vectors.
struct Assign {
  using Sum = uint8_t;
  using Value = uint8_t;

  template <int kCount>
  static HWY_INLINE void apply(Sum* HWY_RESTRICT to, const Value* HWY_RESTRICT from) {
    std::memcpy(to, from, kCount);
  }
};

template <class T>
struct Add {
  using Sum = Accumulation<T>;
  using Value = T;

  template <int kCount>
  static HWY_INLINE void apply(Sum* HWY_RESTRICT to, const Value* HWY_RESTRICT from) {
#pragma omp simd
    for (int i = 0; i < kCount; ++i) to[i] += static_cast<Sum>(from[i]);
  }
};

// The last `width % (2 * kCount)` elements, in pieces of falling size. Unlike masked stores, these forward to the loads
// of the next update of the same row.
template <class Combine, int kCount>
HWY_INLINE void combine_tail(typename Combine::Sum* to, const typename Combine::Value* from, int64_t width) {
  if ((width & kCount) != 0) {
    Combine::template apply<kCount>(to, from);
    to += kCount;
    from += kCount;
  }
  if constexpr (kCount > 1) combine_tail<Combine, kCount / 2>(to, from, width);
}

// For a batch from which no row was dropped.
template <class Combine, int kWidth>
void combine_exact(const RowUpdates& updates) {
  using Value = typename Combine::Value;
  const auto* const values = reinterpret_cast<const Value*>(updates.values);
  uint8_t* const base = updates.base;
  const int64_t* const offsets = updates.batch.offsets;
  for_each_short_row<kGroupRows>(updates.batch, base, [=]<int kRows>(int64_t first) HWY_ATTR {
    for (int at = 0; kRows > 1 && at < kRows * kWidth * int{sizeof(Value)}; at += kLineBytes) {
      prefetch(values + first * kWidth, kValuesLead + at);
    }
#pragma GCC unroll 16
    for (int64_t j = first; j < first + kRows; ++j) {
      Combine::template apply<kWidth>(reinterpret_cast<typename Combine::Sum*>(base + offsets[j]), values + j * kWidth);
    }
  });
}

template <class Combine>
void combine_rows(const RowUpdates& updates) {
  using Sum = typename Combine::Sum;
  using Value = typename Combine::Value;
  constexpr int kLine = kLineBytes / sizeof(Sum);
  const auto [batch, base, values, sources, bytes] = updates;
  const int64_t width = bytes / int64_t{sizeof(Value)};
  switch (sources == kAllRows.data() ? width : 0) {
    case 1: return combine_exact<Combine, 1>(updates);
    case 2: return combine_exact<Combine, 2>(updates);
    case 4: return combine_exact<Combine, 4>(updates);
    case 8: return combine_exact<Combine, 8>(updates);
    default: break;
  }
  const int64_t* const offsets = batch.offsets;
  const Lookahead lookahead = batch.lookahead;
  const int64_t ahead = rows_ahead(width * int64_t{sizeof(Sum)} + bytes);
  for (int64_t j = 0, count = batch.count, last = batch.listed - 1; j < count; ++j) {
    lookahead.prefetch_index(j);
    const int64_t later = std::min(j + ahead, last);
    auto* const to = reinterpret_cast<Sum*>(base + offsets[j]);
    const auto* const from = reinterpret_cast<const Value*>(values + sources[j] * bytes);
    const auto* const later_to = reinterpret_cast<const Sum*>(base + offsets[later]);
    const auto* const later_from = reinterpret_cast<const Value*>(values + sources[later] * bytes);
    int64_t i = 0;
    for (; i + kLine <= width; i += kLine) {
      prefetch(later_to + i, 0);
      prefetch(later_from + i, 0);
      Combine::template apply<kLine>(to + i, from + i);
    }
    if (i == width) continue;
    prefetch(later_to + i, 0);
    prefetch(later_to + width - 1, 0);
    prefetch(later_from + width - 1, 0);
    combine_tail<Combine, kLine / 2>(to + i, from + i, width);
  }
}

RowKernel choose_assign() { return combine_rows<Assign>; }

RowKernel choose_add(DType dtype) {
  switch (real_dtype(dtype)) {
    case float16: return combine_rows<Add<Float16>>;
    case bfloat16: return combine_rows<Add<BFloat16>>;
    case float32: return combine_rows<Add<float>>;
    default: return combine_rows<Add<double>>;
  }
}

template <class T>
void convert_rows_of(T* table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen) {
  for (int64_t j = 0; j < count; ++j, packed += width) {
    T* const row = table + offsets[j] / int64_t{sizeof(T)};
    if (widen) {
      for (int64_t i = 0; i < width; ++i) packed[i] = row[i];
    } else {
      for (int64_t i = 0; i < width; ++i) row[i].bits = T(packed[i]).bits;
    }
  }
}

void convert_half_rows(Buffer table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen) {
  if (table.dtype == float16) {
    convert_rows_of(static_cast<Float16*>(table.data), offsets, count, width, packed, widen);
  } else {
    convert_rows_of(static_cast<BFloat16*>(table.data), offsets, count, width, packed, widen);
  }
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {
HWY_EXPORT(choose_assign);
HWY_EXPORT(choose_add);
HWY_EXPORT(convert_half_rows);
}  // namespace

RowKernel assign_kernel() { return HWY_DYNAMIC_DISPATCH(choose_assign)(); }

RowKernel add_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_add)(dtype); }

void convert_rows(Buffer table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen) {
  HWY_DYNAMIC_DISPATCH(convert_half_rows)(table, offsets, count, width, packed, widen);
}

}  // namespace reel::cpu
#endif
