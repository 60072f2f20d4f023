// Matrix products. cuBLAS takes the large ones. Reel's own kernel takes those that it finishes in less time than the
// host would spend in cuBLAS, and those that cuBLAS refuses. Built for latency, it has small tiles, splits the sum
// among a block's threads, and adds the bias itself.
#include <reel/core/scalar_math.h>
#include <reel/cuda/blas.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

namespace reel::cuda {
namespace {

// A block computes a square tile, a slab of the sum at a time. A thread computes a square patch of the tile over one
// slice of each slab.
constexpr int kTile = 16;
constexpr int kPatch = 4;
constexpr int kPatchesAcross = kTile / kPatch;
constexpr int kSlices = kBlockSize / (kPatchesAcross * kPatchesAcross);
static_assert(kTile * kTile == kBlockSize);
// Keeps patches aligned, and spreads a column over the banks.
constexpr int kPitch = kTile + kPatch;
template <class Wide>
constexpr int kSlabDepth = 512 / sizeof(Wide);

// A slab takes about half a microsecond, and a multiprocessor works on a few at once.
constexpr int64_t kMostSlabsPerTile = 12;
constexpr int64_t kMostSlabsPerMultiprocessor = 16;

// `a`, or the transpose of `b`: a line is one of the vectors of k elements that are multiplied.
template <class T>
struct Factor {
  const T* data;
  int64_t lines, leading;
  bool contiguous_lines;
};

template <class T>
struct Product {
  T* out;
  const T* bias;
  Factor<T> a, b;
  int64_t depth;
  Divider<int32_t> tiles_across, tiles_down;
};

// This thread's share of a slab of one factor, on its way to shared memory.
template <class T>
class Stage {
  using Wide = Accumulation<T>;
  static constexpr int kDepth = kSlabDepth<Wide>;
  static constexpr int kCount = kTile * kDepth / kBlockSize;

 public:
  // Neighbouring threads take neighbouring elements, and each takes one line's.
  REEL_DEVICE Stage(const Factor<T>& factor, int64_t origin, int64_t first_line)
      : line_(factor.contiguous_lines ? thread_in_block() / kTile : thread_in_block() % kTile),
        level_(factor.contiguous_lines ? thread_in_block() % kTile : thread_in_block() / kTile),
        data_(factor.data) {
    // A line past the end repeats the last, and its results are dropped.
    const int64_t line = std::min(first_line + line_, factor.lines - 1);
    next_ = origin + (factor.contiguous_lines ? line * factor.leading + level_ : level_ * factor.leading + line);
    leap_ = kTile * (factor.contiguous_lines ? 1 : factor.leading);
  }

  // Takes the slabs in order.
  REEL_DEVICE void fetch(int64_t first_level, int64_t depth) {
    const auto levels = static_cast<int>(std::min(depth - first_level, int64_t{kDepth}));
#pragma unroll
    for (int i = 0; i < kCount; ++i, next_ += leap_) {
      values_[i] = T{};
      if (level_ + i * kTile < levels) values_[i] = data_[next_];
    }
  }

  REEL_DEVICE void put(Wide* slab) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) slab[(level_ + i * kTile) * kPitch + line_] = convert<Wide>(values_[i]);
  }

 private:
  int line_, level_;
  const T* data_;
  int64_t next_, leap_;
  T values_[kCount];
};

template <class Wide>
REEL_DEVICE Wide multiply_add(Wide a, Wide b, Wide sum) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return std::fma(a, b, sum);
  } else {
    return math::plus(math::times(a, b), sum);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, sizeof(T) <= 4 ? 3 : 1)
    matmul_kernel(Product<T> product, const __grid_constant__ Offsets<int64_t, 3> batch) {
  using Wide = Accumulation<T>;
  constexpr int kDepth = kSlabDepth<Wide>;
  const auto [rest, across] = product.tiles_across.divide(static_cast<int32_t>(blockIdx.x));
  const auto [step, down] = product.tiles_down.divide(rest);
  const std::array<int64_t, 3> origins = batch(step);
  const int64_t top = int64_t{down} * kTile;
  const int64_t left = int64_t{across} * kTile;
  const int slice = thread_in_block() / (kPatchesAcross * kPatchesAcross);
  const int patch_top = thread_in_block() / kPatchesAcross % kPatchesAcross * kPatch;
  const int patch_left = thread_in_block() % kPatchesAcross * kPatch;

  Wide* const shared = dynamic_shared<Wide>();
  Wide* const a_slab = shared;
  Wide* const b_slab = shared + kDepth * kPitch;
  Stage<T> a(product.a, origins[1], top);
  Stage<T> b(product.b, origins[2], left);
  a.fetch(0, product.depth);
  b.fetch(0, product.depth);
  Pack<Wide, kPatch> sums[kPatch] = {};
  for (int64_t first = 0; first < product.depth; first += kDepth) {
    a.put(a_slab);
    b.put(b_slab);
    __syncthreads();
    // The next slab travels while this one is multiplied.
    a.fetch(first + kDepth, product.depth);
    b.fetch(first + kDepth, product.depth);
    const auto levels = static_cast<int>(std::min(product.depth - first, int64_t{kDepth}));
#pragma unroll 2
    for (int level = slice; level < levels; level += kSlices) {
      const auto column = load_pack<kPatch>(a_slab + level * kPitch + patch_top);
      const auto row = load_pack<kPatch>(b_slab + level * kPitch + patch_left);
#pragma unroll
      for (int i = 0; i < kPatch * kPatch; ++i) {
        Wide& sum = sums[i / kPatch][i % kPatch];
        sum = multiply_add(column[i / kPatch], row[i % kPatch], sum);
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kPatch; ++i) store_pack(shared + (slice * kTile + patch_top + i) * kTile + patch_left, sums[i]);
  __syncthreads();
  const int64_t row = top + thread_in_block() / kTile;
  const int64_t column = left + thread_in_block() % kTile;
  if (row >= product.a.lines || column >= product.b.lines) return;
  Wide total = shared[thread_in_block()];
#pragma unroll
  for (int other = 1; other < kSlices; ++other)
    total = math::plus(total, shared[other * kBlockSize + thread_in_block()]);
  if (product.bias != nullptr) total = math::plus(total, convert<Wide>(product.bias[column]));
  product.out[origins[0] + row * product.b.lines + column] = convert<T>(total);
}

template <class T>
void matmul_as(Context& context, const MatmulCall& call) {
  using Wide = Accumulation<T>;
  const int64_t across = divide_up(call.n, kTile);
  const int64_t down = divide_up(call.m, kTile);
  const int64_t tiles = across * down * call.batch.count;
  const int64_t slabs = divide_up(call.k, kSlabDepth<Wide>);
  const bool small =
      slabs <= kMostSlabsPerTile && tiles * slabs <= kMostSlabsPerMultiprocessor * context.multiprocessors();
  const bool aligned =
      is_aligned(call.out, sizeof(T)) && is_aligned(call.a.data, sizeof(T)) && is_aligned(call.b.data, sizeof(T));
  if (!small && aligned && !std::is_integral_v<T>) return blas_matmul(context, call);

  const Product<T> product{static_cast<T*>(call.out),
                           static_cast<const T*>(call.bias),
                           {static_cast<const T*>(call.a.data), call.m, call.a.leading, !call.a.column_major},
                           {static_cast<const T*>(call.b.data), call.n, call.b.leading, call.b.column_major},
                           call.k,
                           Divider<int32_t>(across),
                           Divider<int32_t>(down)};
  constexpr int64_t kSharedBytes = std::max(2 * kSlabDepth<Wide> * kPitch, kSlices * kBlockSize) * sizeof(Wide);
  launch(context, matmul_kernel<T>, {tiles, kBlockSize, kSharedBytes}, product, Offsets<int64_t, 3>(call.batch));
}

}  // namespace

void matmul(Context& context, const MatmulCall& call) {
  visit_dtype(call.dtype, [&]<class T>() {
    if constexpr (!std::is_integral_v<T> || std::is_same_v<T, int64_t>) matmul_as<T>(context, call);
  });
}

}  // namespace reel::cuda
