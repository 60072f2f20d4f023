// Reel's own matrix products, which start in nanoseconds and read the left matrix where it lies.
#include <reel/cpu/allocator.h>
#include <reel/cpu/product.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/product_vector.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// A patch of the output stays in registers, and leaves enough of them for a row of b and an element of a.
constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);
constexpr int kMaxVectors = kHas32Registers ? 4 : 2;
constexpr int rows_beside(int vectors) { return vectors == kMaxVectors ? 6 : 8; }

// Whether a patch reads the last vector of b through a mask. On AVX2 that takes a register which a wide patch needs.
template <class T>
constexpr bool masks_b(int64_t vectors) {
  return kLoadsParts<T> && (kHas32Registers || vectors == 1);
}

// A strip of b, one patch wide, stays in the first-level cache while the rows of a pass by.
constexpr int64_t kDepth = kMaxVectors * HWY_MAX_BYTES > 128 ? 128 : 256;
// A larger b that few rows of a use is bound by memory, and is read in no more streams than a prefetcher follows.
constexpr int64_t kCachedElements = 131072;
constexpr int64_t kStreamedDepth = 16;
// This many rows of a, `kDepth` deep, stay in the second-level cache while the strips of b pass by.
constexpr int64_t kBandRows = 768;

// What it costs, in multiplications, to sum a vector's lanes and to transpose a vector.
constexpr int64_t kFoldCost = 10;
constexpr int64_t kTransposeCost = 8;

template <class T>
struct View {
  T* data;
  int64_t step, pitch;

  explicit View(const Panel& panel) : data(static_cast<T*>(panel.data)), step(panel.step), pitch(panel.pitch) {}
  T* at(int64_t row, int64_t column) const { return data + row * pitch + column * step; }
};

// Part of a product, at most `kMaxVectors` wide. The rows of b are contiguous, and padded unless `masks_b`.
template <class T>
struct Strip {
  View<T> out, a, b, addend;
  int64_t rows, depth;
  int64_t last_lanes;  // The output's columns in its last vector.
};

// Sums outer products, a patch of `kRows` at a time, from row `row` on. Returns the first row left over.
template <class T, int kVectors, int kRows>
HWY_NOINLINE int64_t multiply_patches(const Strip<T>& shared, int64_t row) {
  using V = Vector<T>;
  const Strip<T> strip = shared;
  for (; row + kRows <= strip.rows; row += kRows) {
    V sums[kRows][kVectors];  // NOLINT(*-avoid-c-arrays): compilers keep a plain array in registers more surely.
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = V(0);
    const T* const a = strip.a.at(row, 0);
    int64_t step = 0;
    do {
      V b[kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        const T* const from = strip.b.data + step * strip.b.pitch + j * V::kLanes;
        b[j] = masks_b<T>(kVectors) && j == kVectors - 1 ? load(from, strip.last_lanes) : load(from);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const V factor(a[step * strip.a.step + i * strip.a.pitch]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] = fma(factor, b[j], sums[i][j]);
      }
    } while (++step < strip.depth);

    const auto write = [&](int i, int j, auto lanes) REEL_VECTOR_LAMBDA {
      V sum = sums[i][j];
      if (strip.addend.data != nullptr)
        sum = sum + load(strip.addend.data + (row + i) * strip.addend.pitch + j * V::kLanes, lanes);
      store(sum, strip.out.data + (row + i) * strip.out.pitch + j * V::kLanes, lanes);
    };
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors - 1; ++j) write(i, j, Whole{});
      write(i, kVectors - 1, strip.last_lanes);
    }
  }
  return row;
}

template <class T, int kVectors, int kRows = rows_beside(kVectors)>
HWY_INLINE void multiply_strip(const Strip<T>& strip, int64_t row = 0) {
  if (row + kRows <= strip.rows) row = multiply_patches<T, kVectors, kRows>(strip, row);
  if constexpr (kRows > 1) multiply_strip<T, kVectors, (kRows > 4 ? 4 : kRows / 2)>(strip, row);
}

template <class T, int kVectors = kMaxVectors>
HWY_INLINE void multiply_strip_of(int64_t vectors, const Strip<T>& strip) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiply_strip_of<T, kVectors - 1>(vectors, strip);
  }
  multiply_strip<T, kVectors>(strip);
}

// Cuts the product into strips, and copies each strip of b that cannot be read fast where it lies.
template <class T>
HWY_NOINLINE void multiply_by_strips(const Product& product) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  constexpr int64_t kWidth = kMaxVectors * kLanes;
  // With fewer rows of a than this, copying a strip of b costs more than its aligned, adjacent rows save.
  constexpr int64_t kRowsToPack = 48;
  alignas(64) std::array<T, kDepth * kWidth> packed;

  const auto& [out, a, b, addend, m, n, k] = product;
  const bool streams = b.step == 1 && m < kRowsToPack && n > kWidth && n * k > kCachedElements;
  const int64_t depth = streams ? kStreamedDepth : kDepth;
  for (int64_t row = 0; row < m; row += kBandRows) {
    for (int64_t step = 0; step < k; step += depth) {
      for (int64_t column = 0; column < n; column += kWidth) {
        const Extent extent{std::min(kWidth, n - column), std::min(depth, k - step)};
        const int64_t vectors = (extent.columns + kLanes - 1) / kLanes;
        const int64_t last_lanes = extent.columns - (vectors - 1) * kLanes;
        Panel right = b.at(step * b.pitch + column * b.step);
        const bool pads = !masks_b<T>(vectors) && last_lanes != kLanes;
        if (b.step != 1 || pads || (m >= kRowsToPack && n > kWidth)) {
          const Panel copy{packed.data(), b.dtype, 1, vectors * kLanes};
          if (pads) {
            for (int64_t i = 1; i <= extent.rows; ++i) store(Vector<T>(0), &packed[i * copy.pitch - kLanes]);
          }
          move(copy, right, extent);
          right = copy;
        }
        const Panel target = out.at(row * out.pitch + column);
        const Panel start = step > 0                 ? target
                            : addend.data == nullptr ? addend
                                                     : addend.at(row * addend.pitch + column);
        multiply_strip_of<T>(vectors, {View<T>(target), View<T>(a.at(row * a.pitch + step * a.step)), View<T>(right),
                                       View<T>(start), std::min(kBandRows, m - row), extent.rows, last_lanes});
      }
    }
  }
}

// For one row of a. The rows of b are read once, a few at a time from end to end, in the order of memory.
template <class T>
HWY_NOINLINE void multiply_row(const Product& product) {
  using V = Vector<T>;
  constexpr int64_t kStreams = 8;
  const View<T> a(product.a);
  const View<T> b(product.b);
  T* const out = static_cast<T*>(product.out.data);
  const T* addend = static_cast<const T*>(product.addend.data);
  for (int64_t step = 0; step < product.k; step += kStreams, addend = out) {
    const int64_t depth = std::min(kStreams, product.k - step);
    std::array<V, kStreams> factors;
    for (int64_t i = 0; i < kStreams; ++i) factors[i] = V(i < depth ? *a.at(0, step + i) : T(0));
    for_each_vector<T>(product.n, [&](int64_t column, auto lanes) REEL_VECTOR_LAMBDA {
      V sum(0);
#pragma GCC unroll 8
      for (int64_t i = 0; i < kStreams; ++i) {
        if (i < depth) sum = fma(factors[i], load(b.data + (step + i) * b.pitch + column, lanes), sum);
      }
      store(addend == nullptr ? sum : sum + load(addend + column, lanes), out + column, lanes);
    });
  }
}

// Vectors run along the output's rows.
template <class T>
HWY_INLINE void multiply_along_rows(const Product& product) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  const auto& [out, a, b, addend, m, n, k] = product;
  if (b.step == 1 && m == 1 && n > kMaxVectors * kLanes) return multiply_row<T>(product);
  if (!masks_b<T>(1) || b.step != 1 || n > kLanes || k > kDepth) return multiply_by_strips<T>(product);
  multiply_strip<T, 1>({View<T>(out), View<T>(a), View<T>(b), View<T>(addend), m, k, n});
}

// Vectors run along the output's columns, for a narrow output and an `a` whose columns are contiguous.
template <class T>
HWY_NOINLINE void multiply_transposed(const Product& product) {
  const auto& [out, a, b, addend, m, n, k] = product;
  const bool direct = n == 1 && out.pitch == 1;
  const Scratch<T> scratch(allocator(), direct ? 0 : m * n);
  const Panel result{direct ? out.data : scratch.data(), out.dtype, 1, m};
  if (addend.data != nullptr && addend.data != result.data) move(result, addend.flipped(), {m, n});
  multiply_along_rows<T>({result, b.flipped(), a.flipped(), addend.data == nullptr ? addend : result, n, m, k});
  if (!direct) move(out, result.flipped(), {n, m});
}

// Vectors run along the output's columns, for a short `a` and a large `b` whose columns are contiguous, as the weights
// of a linear layer are. Only `a` and the output are transposed, and `b` is read once, in the order of memory.
template <class T>
HWY_NOINLINE void multiply_by_columns(const Product& product) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  constexpr int64_t kWidth = kMaxVectors * kLanes;
  // Whole patches of every height, in no more streams than a prefetcher follows.
  constexpr int64_t kStreams = 24;
  // The columns that are written out together, and how far each is read at a time.
  constexpr int64_t kBand = 8 * kStreams;
  constexpr int64_t kRun = 256;
  const auto& [out, a, b, addend, m, n, k] = product;
  const int64_t padded = (m + kLanes - 1) / kLanes * kLanes;
  const Scratch<T> scratch(allocator(), padded * (k + kBand));
  const auto strip_at = [&](int64_t row) {
    return Panel{scratch.data() + row * product.k, product.out.dtype, 1, std::min(kWidth, padded - row)};
  };
  for (int64_t row = 0; row < m; row += kWidth) {
    if (row + kWidth > m) std::fill(scratch.data() + row * k, scratch.data() + padded * k, T(0));
    move(strip_at(row), a.at(row * a.pitch).flipped(), {std::min(kWidth, m - row), k});
  }
  const Panel band{scratch.data() + padded * k, out.dtype, 1, padded};
  const Panel none{nullptr, out.dtype, 1, 0};
  for (int64_t first = 0; first < n; first += kBand) {
    const int64_t columns = std::min(kBand, n - first);
    if (addend.data != nullptr) move(band, addend.at(first).flipped(), {m, columns});
    for (int64_t column = 0; column < columns; column += kStreams) {
      for (int64_t step = 0; step < k; step += kRun) {
        const View<T> left(b.at((first + column) * b.step + step).flipped());
        for (int64_t row = 0; row < m; row += kWidth) {
          const Panel right = strip_at(row), target = band.at(column * padded + row);
          const int64_t vectors = right.pitch / kLanes;
          multiply_strip_of<T>(vectors, {View<T>(target), left, View<T>(right.at(step * right.pitch)),
                                         View<T>(step > 0 || addend.data != nullptr ? target : none),
                                         std::min(kStreams, columns - column), std::min(kRun, k - step),
                                         std::min(kWidth, m - row) - (vectors - 1) * kLanes});
        }
      }
    }
    move(out.at(first), band.flipped(), {columns, m});
  }
}

// Takes that form, a band of rows at a time, where it costs less than strips do.
template <class T>
HWY_NOINLINE bool try_multiply_by_columns(const Product& product) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  // A band of a stays in the second-level cache. Each band reads b again, which pays if b is beyond the third level:
  // strips would then carry the output through memory once for each of their depths.
  constexpr int64_t kBandElements = 200000;
  constexpr int64_t kUncachedElements = int64_t{1} << 22;
  const auto& [out, a, b, addend, m, n, k] = product;
  const auto divide_up = [](int64_t count, int64_t unit) { return (count + unit - 1) / unit; };
  const int64_t bands = divide_up(m * k, kBandElements);
  const int64_t rows = divide_up(divide_up(m, bands), kLanes) * kLanes;
  if (bands > 1 && (n * k < kUncachedElements || rows < kMaxVectors * kLanes)) return false;
  // Strips of b arrive in short runs, which costs about as much as transposing them twice more.
  const int64_t by_strips = k * divide_up(n, kLanes) * (std::min(m, rows) + 3 * kTransposeCost);
  if (rows / kLanes * (n * k + (n + k) * kTransposeCost) >= by_strips) return false;
  for (int64_t row = 0; row < m; row += rows) {
    multiply_by_columns<T>({out.at(row * out.pitch), a.at(row * a.pitch), b,
                            addend.data == nullptr ? addend : addend.at(row * addend.pitch), std::min(rows, m - row), n,
                            k});
  }
  return true;
}

// The dot products of four rows of `many` with `kFew` rows of `few`. Past the end, the last row stands in.
template <class T, int kFew>
HWY_NOINLINE void dot_rows(View<T> out, View<T> addend, View<T> many, int64_t rows, View<T> few, int64_t depth) {
  using V = Vector<T>;
  constexpr int kMany = 4;
  for (int64_t row = 0; row < rows; row += kMany) {
    V sums[kMany][kFew];  // NOLINT(*-avoid-c-arrays)
    std::array<const T*, kMany> lines;
#pragma GCC unroll 16
    for (int i = 0; i < kMany * kFew; ++i) sums[i / kFew][i % kFew] = V(0);
    for (int i = 0; i < kMany; ++i) lines[i] = many.at(std::min(row + i, rows - 1), 0);
    for_each_vector<T>(depth, [&](int64_t step, auto lanes) REEL_VECTOR_LAMBDA {
#pragma GCC unroll 4
      for (int i = 0; i < kMany; ++i) {
        const V x = load(lines[i] + step, lanes);
#pragma GCC unroll 4
        for (int j = 0; j < kFew; ++j) sums[i][j] = fma(x, load(few.at(j, 0) + step, lanes), sums[i][j]);
      }
    });
#pragma GCC unroll 16
    for (int i = 0; i < kMany * kFew; ++i) {
      if (row + i / kFew >= rows) break;
      const T sum = first_lane(fold(sums[i / kFew][i % kFew], Plus()));
      *out.at(row + i / kFew, i % kFew) = addend.data == nullptr ? sum : sum + *addend.at(row + i / kFew, i % kFew);
    }
  }
}

// Vectors run along k, on which both matrices are contiguous.
template <class T>
HWY_NOINLINE void multiply_by_dots(const Product& product) {
  constexpr int kFew = kHas32Registers ? 4 : 2;
  // Rows of the longer matrix that stay in cache while the shorter one passes by.
  constexpr int64_t kBand = 32;
  Panel out = product.out;
  Panel addend = product.addend;
  Panel many = product.a;
  Panel few{product.b.data, product.b.dtype, 1, product.b.step};
  const auto [columns, rows] = std::minmax(product.n, product.m);
  if (product.m < product.n) {
    std::swap(many, few);
    std::swap(out.step, out.pitch);
    std::swap(addend.step, addend.pitch);
  }
  const int64_t band = columns == 1 ? rows : kBand;
  for (int64_t row = 0; row < rows; row += band) {
    for (int64_t column = 0; column < columns;) {
      const auto patch = [&](const Panel& panel) {
        return View<T>(panel.data == nullptr ? panel : panel.at(row * panel.pitch + column * panel.step));
      };
      const bool wide = column + kFew <= columns;
      (wide ? dot_rows<T, kFew> : dot_rows<T, 1>)(patch(out), patch(addend), View<T>(many.at(row * many.pitch)),
                                                  std::min(band, rows - row), View<T>(few.at(column * few.pitch)),
                                                  product.k);
      column += wide ? kFew : 1;
    }
  }
}

// Takes the form with the fewest vector instructions.
template <class T>
HWY_INLINE void multiply(const Product& product) {
  constexpr int64_t kLanes = Vector<T>::kLanes;
  const auto& [out, a, b, addend, m, n, k] = product;
  const auto vectors = [](int64_t count) { return (count + kLanes - 1) / kLanes; };
  const int64_t by_strips = k * vectors(n) * (m + (b.step == 1 ? 0 : kTransposeCost));
  const int64_t transposed =
      vectors(m) * (k * (n + (a.pitch == 1 ? 0 : kTransposeCost)) + (n == 1 ? 0 : n * kTransposeCost));
  const bool dots_fit = a.step == 1 && b.pitch == 1 && std::min(m, n) < kLanes;
  if (dots_fit && m * n * (vectors(k) + kFoldCost) < std::min(by_strips, transposed))
    return multiply_by_dots<T>(product);
  if (b.step != 1 && n * k > kCachedElements && m < n && try_multiply_by_columns<T>(product)) return;
  // Setting up the transposed form costs about this much.
  constexpr int64_t kScratchCost = 256;
  if (n < kLanes && transposed + kScratchCost < by_strips) return multiply_transposed<T>(product);
  multiply_along_rows<T>(product);
}

}  // namespace

bool is_native() { return !kEmulated; }

void multiply_reals(const Product& product) {
  if (product.out.dtype == float32) return multiply<float>(product);
  if (product.out.dtype == float64) return multiply<double>(product);
  multiply<uint64_t>(product);  // Unsigned, so that it wraps.
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(is_native);
HWY_EXPORT(multiply_reals);

bool has_native_vectors() { return HWY_DYNAMIC_DISPATCH(is_native)(); }

void multiply_with_vectors(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply_reals)(product); }

}  // namespace reel::cpu
#endif
