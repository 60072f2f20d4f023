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
template <class Op, class T, class Lanes>
HWY_INLINE Vector<T> accumulate(Vector<T> total, const T* in, int64_t stride, int64_t count, Lanes lanes) {
  const Op op;
  const auto pair = [&](int64_t i) REEL_VECTOR_LAMBDA {
    return op(load(in + i * stride, lanes), load(in + (i + 1) * stride, lanes));
  };
  int64_t i = 0;
  for (; i + kTree <= count; i += kTree) total = op(total, op(op(pair(i), pair(i + 2)), op(pair(i + 4), pair(i + 6))));
#pragma GCC unroll 1
  for (; i < count; ++i) total = op(total, load(in + i * stride, lanes));
  return total;
}

template <class Op, class T>
void along(void* results, const void* in, int64_t pitch, Extent extent) {
  using V = Vector<T>;
  const V identity(Op::template kIdentity<T>);
  const int64_t vectors = extent.columns / V::kLanes;
  const int64_t tail = extent.columns % V::kLanes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* const from = static_cast<const T*>(in) + row * pitch;
    const V start = tail == 0 ? identity : pad(load(from + vectors * V::kLanes, tail), tail, identity);
    static_cast<T*>(results)[row] = first_lane(fold(accumulate<Op>(start, from, V::kLanes, vectors, Whole{}), Op()));
  }
}

template <class Op, class T>
void across(void* results, const void* in, int64_t pitch, Extent extent) {
  // Wide rows are read a few at a time from end to end, in the order of memory. Narrow ones stay in registers.
  constexpr int64_t kNarrowBytes = 128;
  const int64_t band = extent.columns * int64_t{sizeof(T)} <= kNarrowBytes ? extent.rows : kTree;
  T* const to = static_cast<T*>(results);
  for (int64_t row = 0; row < extent.rows; row += band) {
    const T* const from = static_cast<const T*>(in) + row * pitch;
    const int64_t rows = std::min(band, extent.rows - row);
    for_each_vector<T>(extent.columns, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      const Vector<T> so_far = row == 0 ? Vector<T>(Op::template kIdentity<T>) : load(to + i, lanes);
      store(accumulate<Op>(so_far, from + i, pitch, rows, lanes), to + i, lanes);
    });
  }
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

template <class Op, bool kAlong>
void combine_complex(void* results, const void* in, int64_t pitch, Extent extent) {
  using T = math::Complex128;
  T* const to = static_cast<T*>(results);
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; ++column) {
      const T x = static_cast<const T*>(in)[row * pitch + column];
      T& total = to[kAlong ? row : column];
      total = (kAlong ? column : row) == 0 ? x : Op()(total, x);
    }
  }
}

template <class Op, class T>
constexpr ReduceKernels kKernels{along<Op, T>, across<Op, T>, locate_along<T>, locate_across<T>};
template <class Op>
constexpr ReduceKernels kComplexKernels{combine_complex<Op, true>, combine_complex<Op, false>, nullptr, nullptr};

template <class Op>
const ReduceKernels& kernels_in(DType compute) {
  if (compute == float32) return kKernels<Op, float>;
  if (compute == float64) return kKernels<Op, double>;
  if (compute == int64) return kKernels<Op, int64_t>;
  if constexpr (std::is_same_v<Op, Sum> || std::is_same_v<Op, Product>) {
    return kComplexKernels<Op>;
  } else {
    return kKernels<Op, int32_t>;
  }
}

}  // namespace

const ReduceKernels& find_reduce_kernels(Reduction reduction, DType compute) {
  switch (reduction) {
    case Reduction::sum: return kernels_in<Sum>(compute);
    case Reduction::product: return kernels_in<Product>(compute);
    case Reduction::max:
    case Reduction::argmax: return kernels_in<Extreme<true>>(compute);
    default: return kernels_in<Extreme<false>>(compute);
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_reduce_kernels);

const ReduceKernels& reduce_kernels(Reduction reduction, DType compute) {
  return HWY_DYNAMIC_DISPATCH(find_reduce_kernels)(reduction, compute);
}

}  // namespace reel::cpu
#endif
