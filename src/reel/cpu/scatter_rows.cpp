#include <reel/core/element.h>
#include <reel/core/scalar_math.h>
#include <reel/cpu/scatter_rows.h>

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/scatter_rows.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Short rows of values are prefetched this many bytes early: the hardware loses their stream between batches.
constexpr int64_t kValuesLead = 2048;
// Longer rows, if none is dropped, are used up fast enough to need this many.
constexpr int64_t kStreamLead = 16384;

// A rule names the types of the table and of the values, and applies itself to a fixed number of elements,
// which the compiler turns into whole vectors.
struct Assign {
  using Sum = uint8_t;
  using Value = uint8_t;
  static constexpr bool kCommon = true;

  template <int kCount>
  static HWY_INLINE void apply(Sum* HWY_RESTRICT to, const Value* HWY_RESTRICT from) {
    std::memcpy(to, from, kCount);
  }
};

template <Combine kCombine, class Table, class Values = Table>
struct Arithmetic {
  using Sum = Table;
  using Value = Values;
  // Only the common rules are worth the code for unrolling, and for more short widths than 1.
  static constexpr bool kCommon = kCombine == Combine::add && std::is_floating_point_v<Value>;

  // For a number or a vector.
  template <class V>
  static HWY_INLINE V combine(V old, V value) {
    using math::is_nan, math::plus, math::select, math::times;
    if constexpr (kCombine == Combine::add) {
      return plus(old, value);
    } else if constexpr (kCombine == Combine::product) {
      return times(old, value);
    } else {
      return select(is_nan(value), value, select(kCombine == Combine::max ? value > old : value < old, value, old));
    }
  }

  // The compiler does not use the processor's conversions of 16-bit floats on its own.
  static HWY_INLINE void apply_to_halves(Sum* to, const Value* from, int64_t count) {
    for_each_vector<float>(count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      store(combine(load(to + i, lanes), load(from + i, lanes)), to + i, lanes);
    });
  }

  template <int kCount>
  static HWY_INLINE void apply(Sum* HWY_RESTRICT to, const Value* HWY_RESTRICT from) {
    if constexpr (!kIsHalf<Value>) {
#pragma omp simd
      for (int i = 0; i < kCount; ++i) to[i] = combine(to[i], from[i]);
    } else if constexpr (kCount == 1) {
      *to = Sum(combine<float>(*to, *from));
    } else {
      apply_to_halves(to, from, kCount);
    }
  }
};

// The last `width % (2 * kCount)` elements, in pieces of falling size. Unlike masked stores, these forward to the loads
// of the next update of the same row.
template <class Rule, int kCount>
HWY_INLINE void combine_tail(typename Rule::Sum* to, const typename Rule::Value* from, int64_t width) {
  if ((width & kCount) != 0) {
    Rule::template apply<kCount>(to, from);
    to += kCount;
    from += kCount;
  }
  if constexpr (kCount > 1) combine_tail<Rule, kCount / 2>(to, from, width);
}

// For a batch from which no row was dropped.
template <class Rule, int kWidth>
void combine_exact(const RowUpdates& updates) {
  using Value = typename Rule::Value;
  const auto* const values = reinterpret_cast<const Value*>(updates.values);
  uint8_t* const base = updates.base;
  const int64_t* const offsets = updates.batch.offsets;
  for_each_short_row<kGroupRows>(updates.batch, base, [=]<int kRows>(int64_t first) HWY_ATTR {
    for (int at = 0; kRows > 1 && at < kRows * kWidth * int{sizeof(Value)}; at += kLineBytes) {
      prefetch(values + first * kWidth, kValuesLead + at);
    }
    const auto apply = [&](int64_t j) REEL_VECTOR_LAMBDA {
      Rule::template apply<kWidth>(reinterpret_cast<typename Rule::Sum*>(base + offsets[j]), values + j * kWidth);
    };
    if constexpr (Rule::kCommon) {
#pragma GCC unroll 16
      for (int64_t j = first; j < first + kRows; ++j) apply(j);
    } else {
#pragma GCC unroll 2
      for (int64_t j = first; j < first + kRows; ++j) apply(j);
    }
  });
}

// The same, for rows of `kLines` cache lines and part of another, where the general loop's bookkeeping would cost more
// than the row.
template <class Rule, int kLines>
HWY_NOINLINE void combine_few_lines(const RowUpdates& updates, int64_t width) {
  using Sum = typename Rule::Sum;
  constexpr int kLine = kLineBytes / sizeof(Sum);
  const auto* from = reinterpret_cast<const Sum*>(updates.values);
  uint8_t* const base = updates.base;
  const int64_t* const offsets = updates.batch.offsets;
  const int64_t count = updates.batch.count;
  const int64_t last = updates.batch.listed - 1;
  const Lookahead lookahead = updates.batch.lookahead;
  for (int64_t j = 0; j < count; j += kLineBytes / sizeof(int64_t)) lookahead.prefetch_index(j);
  for (int64_t j = 0; j < count; ++j, from += width) {
    const uint8_t* const later = base + offsets[std::min(j + rows_ahead(2 * (kLines + 1) * kLineBytes), last)];
    auto* const to = reinterpret_cast<Sum*>(base + offsets[j]);
#pragma GCC unroll 4
    for (int line = 0; line <= kLines; ++line) {
      if (line < kLines || width > kLines * kLine) {
        prefetch(later, line * kLineBytes);
        prefetch(from, kStreamLead + line * kLineBytes);
      }
      if (line < kLines) Rule::template apply<kLine>(to + line * kLine, from + line * kLine);
    }
    if (width == kLines * kLine) continue;
    prefetch(later, width * int64_t{sizeof(Sum)} - 1);
    combine_tail<Rule, kLine / 2>(to + kLines * kLine, from + kLines * kLine, width);
  }
}

template <class Rule>
void combine_rows(const RowUpdates& updates) {
  using Sum = typename Rule::Sum;
  using Value = typename Rule::Value;
  constexpr int kLine = kLineBytes / sizeof(Sum);
  const auto [batch, base, values, sources, bytes, scale] = updates;
  const int64_t width = bytes / int64_t{sizeof(Value)};
  if (sources == kAllRows.data()) {
    if (width == 1) return combine_exact<Rule, 1>(updates);
    if constexpr (Rule::kCommon) {
      if (width == 2) return combine_exact<Rule, 2>(updates);
      if (width == 4) return combine_exact<Rule, 4>(updates);
      if (width == 8) return combine_exact<Rule, 8>(updates);
    }
    if constexpr (Rule::kCommon && std::is_floating_point_v<Sum>) {
      switch (width / kLine) {
        case 0: return combine_few_lines<Rule, 0>(updates, width);
        case 1: return combine_few_lines<Rule, 1>(updates, width);
        case 2: return combine_few_lines<Rule, 2>(updates, width);
        case 3: return combine_few_lines<Rule, 3>(updates, width);
        default: break;
      }
    }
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
    const int64_t lead = sources == kAllRows.data() ? kStreamLead : (sources[later] - sources[j]) * bytes;
    int64_t i = 0;
    for (; i + kLine <= width; i += kLine) {
      prefetch(later_to + i, 0);
      prefetch(from + i, lead);
      Rule::template apply<kLine>(to + i, from + i);
    }
    if (i == width) continue;
    prefetch(later_to + i, 0);
    prefetch(later_to + width - 1, 0);
    prefetch(from + width - 1, lead);
    if constexpr (kIsHalf<Value>) {
      Rule::apply_to_halves(to + i, from + i, width - i);
    } else {
      combine_tail<Rule, kLine / 2>(to + i, from + i, width);
    }
  }
}

template <class T>
void add_scaled_rows(const RowUpdates& updates) {
  const auto [batch, base, values, sources, bytes, scale] = updates;
  const Vector<T> factor(static_cast<T>(scale));
  const int64_t ahead = rows_ahead(2 * bytes);
  for (int64_t j = 0, count = batch.count, last = batch.listed - 1; j < count; ++j) {
    const uint8_t* const later = base + batch.offsets[std::min(j + ahead, last)];
    auto* const to = reinterpret_cast<T*>(base + batch.offsets[j]);
    const auto* const from = reinterpret_cast<const T*>(values + sources[j] * bytes);
    for_each_vector<T>(bytes / int64_t{sizeof(T)}, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      prefetch(later, i * int64_t{sizeof(T)});
      store(load(to + i, lanes) + load(from + i, lanes) * factor, to + i, lanes);
    });
    prefetch(later, bytes - 1);
  }
}

RowKernel choose_scaling(DType dtype) { return dtype == float32 ? add_scaled_rows<float> : add_scaled_rows<double>; }

template <Combine kCombine>
RowKernel choose_for(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> RowKernel {
    constexpr bool kOrders = kCombine == Combine::max || kCombine == Combine::min;
    if constexpr (std::is_same_v<T, bool>) {
      constexpr bool kAny = kCombine == Combine::add || kCombine == Combine::max;
      return combine_rows<Arithmetic<kAny ? Combine::max : Combine::min, uint8_t>>;
    } else if constexpr (std::is_integral_v<T> && !kOrders) {
      return combine_rows<Arithmetic<kCombine, std::make_unsigned_t<T>>>;
    } else if constexpr (kIsComplex<T> && kCombine == Combine::add) {
      return combine_rows<Arithmetic<kCombine, decltype(T::re)>>;
    } else if constexpr (kOrders ? kIsComplex<T> : kIsHalf<T> && kCombine == Combine::product) {
      return nullptr;
    } else {
      return combine_rows<Arithmetic<kCombine, T>>;
    }
  });
}

RowKernel choose(Combine combine, DType dtype) {
  switch (combine) {
    case Combine::add: return choose_for<Combine::add>(dtype);
    case Combine::product: return choose_for<Combine::product>(dtype);
    case Combine::max: return choose_for<Combine::max>(dtype);
    case Combine::min: return choose_for<Combine::min>(dtype);
    default: return combine_rows<Assign>;
  }
}

template <class T>
RowKernel choose_widening_from(Combine combine) {
  if (combine == Combine::add) return combine_rows<Arithmetic<Combine::add, float, T>>;
  return combine_rows<Arithmetic<Combine::product, float, T>>;
}

RowKernel choose_widening(Combine combine, DType dtype) {
  return dtype == float16 ? choose_widening_from<Float16>(combine) : choose_widening_from<BFloat16>(combine);
}

template <class T>
void convert_rows_of(T* table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen) {
  for (int64_t j = 0; j < count; ++j, packed += width) {
    T* const row = table + offsets[j] / int64_t{sizeof(T)};
    for_each_vector<float>(width, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      widen ? store(load(row + i, lanes), packed + i, lanes) : store(load(packed + i, lanes), row + i, lanes);
    });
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
HWY_EXPORT(choose);
HWY_EXPORT(choose_scaling);
HWY_EXPORT(choose_widening);
HWY_EXPORT(convert_half_rows);
}  // namespace

RowKernel row_kernel(Combine combine, DType dtype) { return HWY_DYNAMIC_DISPATCH(choose)(combine, dtype); }

RowKernel scaling_kernel(DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_scaling)(dtype); }

RowKernel widening_kernel(Combine combine, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(choose_widening)(combine, dtype);
}

void convert_rows(Buffer table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen) {
  HWY_DYNAMIC_DISPATCH(convert_half_rows)(table, offsets, count, width, packed, widen);
}

}  // namespace reel::cpu
#endif
