// Batched matrix products: picks a route for the dtype and the sizes, and shares the work among threads.
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/product.h>

#include <utility>

namespace reel::cpu {
namespace {

// A thread is worth waking for this much `work`.
constexpr int64_t kGrain = int64_t{1} << 19;

// The libraries copy both matrices before they start, which repays itself once every side is this long.
constexpr int64_t kFloat32LibrarySide = 1024;
constexpr int64_t kBFloat16LibrarySide = 64;
constexpr int64_t kScalarLibrarySide = 16;  // Against loops without vectors.

// A b of more elements is worth reading only once. For bfloat16 the library does that best from this many rows of a on.
constexpr int64_t kLargeFactor = 65536;
constexpr int64_t kBFloat16LibraryRows = 2;

// Threads that divide the rows each copy all of b, which this many rows repay.
constexpr int64_t kRowsPerThread = 96;

// Threads divide a side at multiples of this, which suits the patches of every instruction set.
constexpr int64_t kRowMultiple = 8;
constexpr int64_t kColumnMultiple = 64;

// A product at least this many times as deep as it is wide or tall is divided along k, in pieces of bounded depth.
constexpr int64_t kDeepRatio = 16;
constexpr int64_t kLongestDepth = 16384;

// Multiplications, where a narrow product counts as one vector wide.
int64_t work(const Product& product) {
  constexpr int64_t kVector = 16;
  return std::max(product.m, product.n) * std::max(std::min(product.m, product.n), kVector) * product.k;
}

int64_t shortest_side(const Product& product) { return std::min({product.m, product.n, product.k}); }

// OpenBLAS runs at half speed on a processor newer than itself, so float64 stays with Reel's loops at every size.
bool suits_library(const Product& product) {
  const DType dtype = product.out.dtype;
  const int64_t side = shortest_side(product);
  return is_complex(dtype) || (dtype == float32 && side >= kFloat32LibrarySide) ||
         (is_floating(dtype) && side >= kScalarLibrarySide && !has_native_vectors());
}

bool suits_bfloat16_library(const Product& product) {
  return std::min(product.n, product.k) >= kBFloat16LibrarySide &&
         product.m >= (product.n * product.k > kLargeFactor ? kBFloat16LibraryRows : kBFloat16LibrarySide);
}

// Each piece of k gives a whole output, and these are then summed.
void multiply_by_depth(const Product& product, int threads) {
  const int64_t size = product.m * product.n;
  const int pieces = static_cast<int>(std::max<int64_t>(threads, product.k / kLongestDepth));
  const DType dtype = product.out.dtype;
  const Scratch<std::byte> scratch(allocator(), pieces * size * size_of(dtype));
  for_each_part(threads, [&](int thread) {
    for (int number = thread; number < pieces; number += threads) {
      const int64_t begin = part_start(product.k, pieces, number);
      Product piece = product;
      piece.k = part_start(product.k, pieces, number + 1) - begin;
      piece.out = Panel{scratch.data(), dtype, 1, product.n}.at(number * size);
      piece.a = product.a.at(begin * product.a.step);
      piece.b = product.b.at(begin * product.b.pitch);
      if (number > 0) piece.addend.data = nullptr;
      multiply_with_vectors(piece);
    }
  });
  ReduceCall total{Reduction::sum, {product.out.data, dtype}, {scratch.data(), dtype}, {}, {}, 1};
  total.kept.add_outer(size, {1, 1});
  total.reduced.add_outer(pieces, {size});
  reduce(total);
}

// The product is in float32 but for `b`, which is widened a piece at a time, so that it comes from memory only once.
void multiply_widening(const Product& product) {
  // A piece for a few rows stays in the first-level cache. More rows have more to set up for each piece, and get one
  // that stays in the second. Either is read in runs of a bounded length.
  constexpr int64_t kFewRows = 8, kSmallPiece = 8192, kLargePiece = 147456;
  constexpr int64_t kRun = 1024;
  const auto& [out, a, b, addend, m, n, k] = product;
  const bool by_rows = b.step == 1;
  const int64_t run = std::min(kRun, by_rows ? n : k);
  const int64_t runs = std::min(by_rows ? k : n, (m < kFewRows ? kSmallPiece : kLargePiece) / run / 8 * 8);
  const int64_t width = by_rows ? run : runs, depth = by_rows ? runs : run;
  const Scratch<float> scratch(allocator(), run * runs);
  const Panel room{scratch.data(), float32, 1, run};
  for (int64_t column = 0; column < n; column += width) {
    for (int64_t step = 0; step < k; step += depth) {
      Product piece{out.at(column),
                    a.at(step * a.step),
                    by_rows ? room : room.flipped(),
                    out.at(column),
                    m,
                    std::min(width, n - column),
                    std::min(depth, k - step)};
      if (step == 0) piece.addend = addend.data == nullptr ? addend : addend.at(column);
      const Panel narrow = b.at(step * b.pitch + column * b.step);
      transfer(room, by_rows ? narrow : narrow.flipped(),
               by_rows ? Extent{piece.n, piece.k} : Extent{piece.k, piece.n});
      multiply_with_vectors(piece);
    }
  }
}

void multiply_by_sides(const Product& product, int threads, void (*multiply_share)(const Product&)) {
  // Rows are how the kernels before and after this one divide a matrix, so each thread finds its part in its own cache.
  const bool by_rows = product.m >= std::min(product.n, kRowsPerThread * threads);
  const int64_t side = by_rows ? product.m : product.n;
  const int64_t unit = by_rows ? kRowMultiple : kColumnMultiple;
  const int64_t multiple = side >= 2 * unit * threads ? unit : 1;
  const auto cut = [&](int part) {
    return part == threads ? side : (part_start(side, threads, part) + multiple / 2) / multiple * multiple;
  };
  for_each_part(threads, [&](int part) {
    const int64_t begin = cut(part);
    const auto moved = [&](const Panel& panel) { return panel.at(begin * (by_rows ? panel.pitch : panel.step)); };
    Product share = product;
    (by_rows ? share.m : share.n) = cut(part + 1) - begin;
    (by_rows ? share.a : share.b) = moved(by_rows ? product.a : product.b);
    share.out = moved(product.out);
    if (product.addend.data != nullptr) share.addend = moved(product.addend);
    if (share.m > 0 && share.n > 0) multiply_share(share);
  });
}

void multiply(const Product& product, int threads);

// 16-bit floats go through float32, each matrix in the order that it has.
void multiply_widened(const Product& product, int threads) {
  const auto& [out, a, b, addend, m, n, k] = product;
  const bool in_pieces = m < kRowsPerThread && m < n && n * k > kLargeFactor;
  const Scratch<float> scratch(allocator(), m * n + m * k + (in_pieces ? 0 : k * n) + n);
  float* next = scratch.data();
  const auto reserve = [&](int64_t count) { return std::exchange(next, next + count); };
  const auto convert = [&](const Panel& to, const Panel& from, Extent extent) {
    const int parts = std::min(threads, parts_for(extent.rows, 1));
    for_each_part(parts, [&](int part) {
      const int64_t begin = part_start(extent.rows, parts, part);
      transfer(to.at(begin * to.pitch), from.at(begin * from.pitch),
               {extent.columns, part_start(extent.rows, parts, part + 1) - begin});
    });
  };
  const auto widen = [&](const Panel& panel, Extent extent) {
    float* const data = reserve(extent.count());
    if (panel.step == 1) {
      convert({data, float32, 1, extent.columns}, panel, extent);
      return Panel{data, float32, 1, extent.columns};
    }
    convert({data, float32, 1, extent.rows}, {panel.data, panel.dtype, 1, panel.step}, {extent.rows, extent.columns});
    return Panel{data, float32, extent.rows, 1};
  };
  Product wide{{reserve(m * n), float32, 1, n},
               widen(a, {k, m}),
               in_pieces ? b : widen(b, {n, k}),
               {nullptr, float32, 1, 0},
               m,
               n,
               k};
  if (addend.data != nullptr) wide.addend.data = widen(addend, {n, 1}).data;
  if (in_pieces) {
    multiply_by_sides(wide, threads, multiply_widening);
  } else {
    multiply(wide, threads);
  }
  convert(out, wide.out, {n, m});
}

// The output is contiguous, and the addend is a row or absent.
void multiply(const Product& product, int threads) {
  const DType dtype = product.out.dtype;
  if (dtype == bfloat16 && suits_bfloat16_library(product) && try_multiply_bfloat16(product, threads)) return;
  if (dtype == float16 || dtype == bfloat16) return multiply_widened(product, threads);
  if (suits_library(product)) return multiply_with_library(product, threads);

  const bool deep = product.k >= kDeepRatio * std::max(product.m, product.n) * threads;
  if (deep && (threads > 1 || product.k >= 2 * kLongestDepth)) return multiply_by_depth(product, threads);
  if (threads > 1) return multiply_by_sides(product, threads, multiply_with_vectors);
  multiply_with_vectors(product);
}

Panel panel_of(const Matrix& matrix, DType dtype) {
  void* const data = const_cast<void*>(matrix.data);  // NOLINT(*-const-cast): only read.
  return matrix.column_major ? Panel{data, dtype, matrix.leading, 1} : Panel{data, dtype, 1, matrix.leading};
}

}  // namespace

void matmul(const MatmulCall& call) {
  const Product first{{call.out, call.dtype, 1, call.n},
                      panel_of(call.a, call.dtype),
                      panel_of(call.b, call.dtype),
                      panel_of({call.bias, 0, false}, call.dtype),
                      call.m,
                      call.n,
                      call.k};
  const int64_t batch = call.batch.count;
  const int threads = parts_for(batch * work(first), kGrain);
  if (batch == 1) return multiply(first, threads);

  // Threads take whole products, unless those are large and too few to divide evenly.
  constexpr int64_t kEvenEnough = 4;
  const int inner_threads = parts_for(work(first), kGrain);
  const bool shares_batch = inner_threads < threads || batch % threads == 0 || batch >= kEvenEnough * threads;
  const int parts = shares_batch ? threads : 1;
  for_each_part(parts, [&](int part) {
    for (int64_t i = part_start(batch, parts, part); i < part_start(batch, parts, part + 1); ++i) {
      const auto offsets = call.batch.offsets(i);
      Product product = first;
      product.out = first.out.at(offsets[0]);
      product.a = first.a.at(offsets[1]);
      product.b = first.b.at(offsets[2]);
      multiply(product, shares_batch ? 1 : threads);
    }
  });
}

}  // namespace reel::cpu
