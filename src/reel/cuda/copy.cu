// Copies and fills. They move words, as wide as the layout allows, and never look at a dtype.
#include <reel/core/complex.h>
#include <reel/cuda/map.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

#include <cstring>

namespace reel::cuda {
namespace {

// Loads in flight per thread.
constexpr int kWordsPerThread = 4;
// A transpose with a shorter side leaves most of a tile idle, and the cache serves it as well.
constexpr int64_t kShortestTiledSide = 16;

// Rows of a tile span at least a cache line, and a tile takes at most 17 KiB of shared memory.
template <class Word>
constexpr int kTileSide = sizeof(Word) <= 4 ? 64 : 32;

// A copy, or a fill, in units of words.
struct Move {
  void* out;
  const void* in;  // Null for a fill.
  Constant pattern;
  Loop<2> loop;
  int64_t word_bytes;
  int tail_bytes;  // What a single contiguous run has after its last whole word.
  WriteGuard guard;
};

template <class Word, class Index>
__global__ void __launch_bounds__(kBlockSize)
    move_kernel(Word* out, const Word* in, const __grid_constant__ Constant pattern, Index count, int tail_bytes,
                const __grid_constant__ Offsets<Index, 2> offsets, WriteGuard guard) {
  const Index first = static_cast<Index>(blockIdx.x) * (kWordsPerThread * kBlockSize) + thread_in_block();
  if (guard.blocks()) return;
  if (first < tail_bytes) {
    reinterpret_cast<std::byte*>(out + count)[first] =
        in == nullptr ? pattern.bytes[first] : reinterpret_cast<const std::byte*>(in + count)[first];
  }
  if (first >= count) return;

  Word words[kWordsPerThread];
  Index targets[kWordsPerThread];
#pragma unroll
  for (int i = 0; i < kWordsPerThread; ++i) {
    const Index position = first + i * kBlockSize;
    const auto [target, source] = offsets(position < count ? position : first);
    targets[i] = target;
    words[i] = std::bit_cast<Pack<Word, kPackSize<Word>>>(pattern)[0];
    if (in != nullptr) words[i] = in[source];
  }
#pragma unroll
  for (int i = 0; i < kWordsPerThread; ++i) {
    if (first + i * kBlockSize < count) out[targets[i]] = words[i];
  }
}

// The two axes of a transpose: the output is densest along a row, the input along a column.
struct Plane {
  int64_t rows, columns;
  std::array<int64_t, 2> row_strides, column_strides;  // Out, in: from one row, or one column, to the next.
};

template <class Word>
__global__ void __launch_bounds__(kBlockSize)
    transpose_kernel(Word* out, const Word* in, Plane plane, const __grid_constant__ Offsets<int64_t, 2> tiles,
                     Divider<int32_t> tiles_across, Divider<int32_t> tiles_down, WriteGuard guard) {
  constexpr int kSide = kTileSide<Word>;
  constexpr int kLeap = kBlockSize / kSide;
  // The padding puts the words of a column in different banks.
  __shared__ Word tile[kSide][kSide + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
  if (guard.blocks()) return;

  const auto [rest, across] = tiles_across.divide(static_cast<int32_t>(blockIdx.x));
  const auto [outer, down] = tiles_down.divide(rest);
  const int64_t top = int64_t{down} * kSide;
  const int64_t left = int64_t{across} * kSide;
  const int rows = static_cast<int>(std::min(plane.rows - top, int64_t{kSide}));
  const int columns = static_cast<int>(std::min(plane.columns - left, int64_t{kSide}));
  const int along = thread_in_block() % kSide;
  const int first = thread_in_block() / kSide;
  const std::array<int64_t, 2> origins = tiles(outer);

  const int64_t source = origins[1] + (top + along) * plane.row_strides[1] + (left + first) * plane.column_strides[1];
  Word words[kSide / kLeap] = {};
#pragma unroll
  for (int i = 0; i < kSide; i += kLeap) {
    if (along < rows && first + i < columns) words[i / kLeap] = in[source + i * plane.column_strides[1]];
  }
#pragma unroll
  for (int i = 0; i < kSide; i += kLeap) tile[first + i][along] = words[i / kLeap];
  __syncthreads();

  const int64_t target = origins[0] + (top + first) * plane.row_strides[0] + (left + along) * plane.column_strides[0];
#pragma unroll
  for (int i = 0; i < kSide; i += kLeap) {
    if (along < columns && first + i < rows) out[target + i * plane.row_strides[0]] = tile[along][first + i];
  }
}

// The axis along which the input is densest, if that makes the copy a transpose; else 0.
int transposed_axis(const Loop<2>& loop) {
  int densest = 0;
  for (int axis = 1; axis < loop.rank; ++axis) {
    const int64_t stride = std::abs(loop.strides[axis][1]);
    if (stride != 0 && stride < std::abs(loop.strides[densest][1])) densest = axis;
  }
  return std::min(loop.sizes[0], loop.sizes[densest]) >= kShortestTiledSide ? densest : 0;
}

template <class Word>
void transpose(Context& context, const Move& move, int axis) {
  const Loop<2>& loop = move.loop;
  const Plane plane{loop.sizes[axis], loop.sizes[0], loop.strides[axis], loop.strides[0]};
  Loop<2> others;
  for (int other = 1; other < loop.rank; ++other) {
    if (other != axis) others.add_outer(loop.sizes[other], loop.strides[other]);
  }
  const int64_t across = divide_up(plane.columns, kTileSide<Word>);
  const int64_t down = divide_up(plane.rows, kTileSide<Word>);
  launch(context, transpose_kernel<Word>, {across * down * others.count}, static_cast<Word*>(move.out),
         static_cast<const Word*>(move.in), plane, Offsets<int64_t, 2>(others), Divider<int32_t>(across),
         Divider<int32_t>(down), move.guard);
}

template <class Word>
void move_as(Context& context, const Move& move) {
  if (const int axis = transposed_axis(move.loop); axis != 0) return transpose<Word>(context, move, axis);
  visit_index(is_narrow(move.loop), [&]<class Index>() {
    launch(context, move_kernel<Word, Index>, {divide_up(move.loop.count, kWordsPerThread * kBlockSize)},
           static_cast<Word*>(move.out), static_cast<const Word*>(move.in), move.pattern,
           static_cast<Index>(move.loop.count), move.tail_bytes, Offsets<Index, 2>(move.loop), move.guard);
  });
}

// Doubles the word for as long as contiguous rows stay aligned to it.
void widen(Move& move) {
  Loop<2>& loop = move.loop;
  if (loop.strides[0][0] != 1 || (move.in != nullptr && loop.strides[0][1] != 1)) return;
  int64_t lengths = loop.rank == 1 ? 0 : loop.sizes[0];
  for (int axis = 1; axis < loop.rank; ++axis)
    lengths |= std::abs(loop.strides[axis][0]) | std::abs(loop.strides[axis][1]);
  while (move.word_bytes < kPackBytes && lengths % 2 == 0 && loop.sizes[0] > 1 &&
         is_aligned(move.out, 2 * move.word_bytes) && is_aligned(move.in, 2 * move.word_bytes)) {
    const int64_t odd = loop.sizes[0] % 2;
    move.tail_bytes += static_cast<int>(odd * move.word_bytes);
    loop.count /= 2;
    loop.sizes[0] /= 2;
    for (int axis = 1; axis < loop.rank; ++axis) {
      for (int64_t& stride : loop.strides[axis]) stride /= 2;
    }
    std::memcpy(&move.pattern.bytes[move.word_bytes], move.pattern.bytes.data(), move.word_bytes);
    move.word_bytes *= 2;
    lengths /= 2;
  }
}

void run(Context& context, Move move) {
  if (is_aligned(move.out, move.word_bytes) && is_aligned(move.in, move.word_bytes)) {
    widen(move);
    visit_word(move.word_bytes, [&]<class Word>() { move_as<Word>(context, move); });
  } else if (move.word_bytes == sizeof(math::Complex<float>)) {  // Aligned to its parts only.
    move_as<math::Complex<float>>(context, move);
  } else {
    move_as<math::Complex<double>>(context, move);
  }
}

}  // namespace

void copy(Context& context, const CopyCall& call) {
  if (call.out.dtype != call.in.dtype) return cast(context, call);
  run(context,
      {call.out.data, call.in.data, {}, call.loop, size_of(call.out.dtype), 0, context.write_guard(call.in_place)});
}

void fill(Context& context, const FillCall& call) {
  Move move{call.out.data, nullptr, call.value, {}, size_of(call.out.dtype), 0, context.write_guard(call.in_place)};
  for (int axis = 0; axis < call.loop.rank; ++axis) {
    move.loop.add_outer(call.loop.sizes[axis], {call.loop.strides[axis][0], 0});
  }
  run(context, move);
}

}  // namespace reel::cuda
