// The loops of the reductions.
#include <reel/cpu/reduce_kernel.h>

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/reduce_kernel.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

struct Sum {
  template <class T>
  static constexpr T kIdentity = T(0);
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};

struct Product {
  template <class T>
  static constexpr T kIdentity = T(1);
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return a * b;
  }
};

template <bool kLargest>
struct Extreme {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kIdentity = Limits::has_infinity ? (kLargest ? -Limits::infinity() : Limits::infinity())
                                                      : (kLargest ? Limits::lowest() : Limits::max());
  uint8_t operator()(uint8_t a, uint8_t b) const { return kLargest ? std::max(a, b) : std::min(a, b); }
  template <class T>
  HWY_INLINE Vector<T> operator()(Vector<T> a, Vector<T> b) const {
    if constexpr (std::is_integral_v<T>) {
      return kLargest ? hn::Max(a.raw, b.raw) : hn::Min(a.raw, b.raw);
    } else if constexpr (HWY_ARCH_X86 && !kEmulated) {  // Its instructions already give `b` if that is NaN.
      return select(is_nan(a), a, Vector<T>(kLargest ? hn::Max(a.raw, b.raw) : hn::Min(a.raw, b.raw)));
    } else {
      return select((kLargest ? a > b : a < b) || is_nan(a), a, b);
    }
  }
};

// This many vectors are combined as a tree, which hides the latency of each step and shortens a sum's chain.
constexpr int64_t kTree = 8;

// Combines `total` with `count` vectors that lie `stride` apart.
template <class Op, class T, class S, class Lanes>
HWY_INLINE Vector<T> accumulate(Vector<T> total, const S* in, int64_t stride, int64_t count, Lanes lanes) {
  const Op op;
  const auto pair = [&](int64_t i) REEL_VECTOR_LAMBDA {
    const Vector<T> first = load(in + i * stride, lanes);
    return op(first, load(in + (i + 1) * stride, lanes));
  };
  int64_t i = 0;
  for (; i + kTree <= count; i += kTree) {
    const std::array pairs{pair(i), pair(i + 2), pair(i + 4), pair(i + 6)};  // Loaded in the order of memory.
    total = op(total, op(op(pairs[0], pairs[1]), op(pairs[2], pairs[3])));
  }
#pragma GCC unroll 1
  for (; i < count; ++i) total = op(total, load(in + i * stride, lanes));
  return total;
}

template <class Op, class S, class T = Wide<S>>
void along(void* results, const void* in, int64_t pitch, Extent extent) {
  using V = Vector<T>;
  const V identity(Op::template kIdentity<T>);
  const int64_t vectors = extent.columns / V::kLanes;
  const int64_t tail = extent.columns % V::kLanes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const S* const from = static_cast<const S*>(in) + row * pitch;
    const V start = tail == 0 ? identity : pad(load(from + vectors * V::kLanes, tail), tail, identity);
    static_cast<T*>(results)[row] = first_lane(fold(accumulate<Op>(start, from, V::kLanes, vectors, Whole{}), Op()));
  }
}

template <class Op, class S, class T = Wide<S>>
HWY_NOINLINE void combine_rows(T* to, const S* in, int64_t pitch, Extent extent) {
  // Narrow rows make one band, which stays in registers. Wide ones are read a band at a time from end to end. The rows
  // of a band lie far apart, so that the next band carries on where each ends and the prefetcher never restarts.
  constexpr int64_t kNarrowBytes = 128;
  const int64_t full_bands = extent.columns * int64_t{sizeof(T)} <= kNarrowBytes ? 0 : extent.rows / kTree;
  const int64_t rest = extent.rows - full_bands * kTree;
  for (int64_t band = 0; band < full_bands + (rest > 0 ? 1 : 0); ++band) {
    const bool full = band < full_bands;
    const S* const from = in + (full ? band : full_bands * kTree) * pitch;
    const int64_t stride = full ? full_bands * pitch : pitch;
    const int64_t rows = full ? kTree : rest;
    for_each_vector<T>(extent.columns, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      const Vector<T> so_far = band == 0 ? Vector<T>(Op::template kIdentity<T>) : load(to + i, lanes);
      store(accumulate<Op>(so_far, from + i, stride, rows, lanes), to + i, lanes);
    });
  }
}

template <class Op, class S, class T = Wide<S>>
void across(void* results, const void* in, int64_t pitch, Extent extent) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  const auto* const from = static_cast<const S*>(in);
  const int64_t groups = extent.rows / kLanes;
  if (pitch != extent.columns || extent.columns >= kLanes || groups < kTree) {
    return combine_rows<Op>(static_cast<T*>(results), from, pitch, extent);
  }
  // Adjacent rows narrower than a vector are taken in groups that fill whole vectors.
  const int64_t group = kLanes * pitch;
  const int64_t rest = extent.rows % kLanes;
  std::array<T, (kLanes + 1) * kLanes> partial;
  combine_rows<Op>(partial.data(), from, group, {group, groups});
  if (rest > 0) combine_rows<Op>(partial.data() + group, from + groups * group, pitch, {pitch, rest});
  combine_rows<Op>(static_cast<T*>(results), partial.data(), pitch, {pitch, rest > 0 ? kLanes + 1 : kLanes});
}

template <class T>
void locate_along(int64_t* places, const void* extremes, const void* in, int64_t pitch, Extent extent) {
  using V = Vector<T>;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* const from = static_cast<const T*>(in) + row * pitch;
    const V extreme(static_cast<const T*>(extremes)[row]);
    // There is a hit within the row, so the zeros that pad its tail are never the first.
    for (int64_t i = 0;; i += V::kLanes) {
      const V x = i + V::kLanes <= extent.columns ? load(from + i) : load(from + i, extent.columns - i);
      const Mask<T> hit = x == extreme || is_nan(x);
      if (!any(hit)) continue;
      places[row] = i + hn::FindFirstTrue(typename V::Tag(), hit.raw);
      break;
    }
  }
}

template <class T>
void locate_across(int64_t* places, const void* extremes, const void* in, int64_t pitch, Extent extent) {
  using V = Vector<T>;
  for_each_vector<T>(extent.columns, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
    const V extreme = load(static_cast<const T*>(extremes) + i, lanes);
    V place(0);  // A panel has few enough rows for T to count them.
    V row_number(static_cast<T>(extent.rows));
    for (int64_t row = extent.rows - 1; row >= 0; --row) {
      const V x = load(static_cast<const T*>(in) + row * pitch + i, lanes);
      row_number = row_number - V(1);
      place = select(x == extreme || is_nan(x), row_number, place);
    }
    std::array<T, V::kLanes> found;
    store(place, found.data());
    for (int64_t j = 0; j < std::min(V::kLanes, extent.columns - i); ++j)
      places[i + j] = static_cast<int32_t>(found[j]);
  });
}

// For complex numbers, and for bytes, whose loops the compiler vectorizes.
template <class Op, class T>
void plainly_along(void* results, const void* in, int64_t pitch, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* const from = static_cast<const T*>(in) + row * pitch;
    T total = Op::template kIdentity<T>;
    for (int64_t i = 0; i < extent.columns; ++i) total = Op()(total, from[i]);
    static_cast<T*>(results)[row] = total;
  }
}

template <class Op, class T>
void plainly_across(void* results, const void* in, int64_t pitch, Extent extent) {
  T* HWY_RESTRICT const to = static_cast<T*>(results);
  std::copy_n(static_cast<const T*>(in), extent.columns, to);
  for (int64_t row = 1; row < extent.rows; ++row) {
    for (int64_t i = 0; i < extent.columns; ++i) to[i] = Op()(to[i], static_cast<const T*>(in)[row * pitch + i]);
  }
}

template <class Op, class S, DType kInput>
constexpr ReduceKernels kTotals{kInput, compute_dtype(kInput), along<Op, S>, across<Op, S>, nullptr, nullptr};
template <class Op, class T, DType kInput>
constexpr ReduceKernels kExtremes{kInput, kInput, along<Op, T>, across<Op, T>, locate_along<T>, locate_across<T>};
template <class Op, class T, DType kInput>
constexpr ReduceKernels kPlain{kInput, kInput, plainly_along<Op, T>, plainly_across<Op, T>, nullptr, nullptr};

template <class Op>
const ReduceKernels& totals_of(DType dtype) {
  if (is_complex(dtype)) return kPlain<Op, math::Complex128, complex128>;
  if (dtype == float64) return kTotals<Op, double, float64>;
  return is_floating(dtype) ? kTotals<Op, float, float32> : kTotals<Op, int64_t, int64>;
}

template <class Op>
const ReduceKernels& extremes_of(DType dtype, bool locates) {
  if (dtype == bool_ && !locates) return kPlain<Op, uint8_t, bool_>;
  if (dtype == uint8 && !locates) return kPlain<Op, uint8_t, uint8>;
  if (dtype == int64) return kExtremes<Op, int64_t, int64>;
  if (dtype == float64) return kExtremes<Op, double, float64>;
  return is_floating(dtype) ? kExtremes<Op, float, float32> : kExtremes<Op, int32_t, int32>;
}

}  // namespace

const ReduceKernels& find_reduce_kernels(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::sum:
      if (dtype == float16) return kTotals<Sum, Float16, float16>;
      return dtype == bfloat16 ? kTotals<Sum, BFloat16, bfloat16> : totals_of<Sum>(dtype);
    case Reduction::product: return totals_of<Product>(dtype);
    case Reduction::max:
    case Reduction::argmax: return extremes_of<Extreme<true>>(dtype, reduction == Reduction::argmax);
    default: return extremes_of<Extreme<false>>(dtype, reduction == Reduction::argmin);
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_reduce_kernels);

const ReduceKernels& reduce_kernels(Reduction reduction, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_reduce_kernels)(reduction, dtype);
}

}  // namespace reel::cpu
#endif
