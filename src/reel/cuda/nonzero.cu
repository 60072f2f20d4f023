// nonzero and compaction. The first pass reads the input once and leaves a bit for each element and a count for each
// tile, whose running sums tell each tile of the second pass where its results go.
#include <reel/cuda/cub.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

#include <limits>

namespace reel::cuda {
namespace {

/// A block takes a tile, and in the second pass each of its threads takes one word of the tile's bits.
constexpr int kWordBits = 32;
constexpr int kTileSize = kBlockSize * kWordBits;
constexpr int kScanThreads = 1024;

/// The parts of a call's `marks`.
struct Marks {
  Marks(const void* memory, int64_t elements)
      : count(elements),
        tiles(divide_up(elements, kTileSize)),
        ends(static_cast<int64_t*>(const_cast<void*>(memory))),
        bits(reinterpret_cast<uint8_t*>(ends + tiles)) {}

  int64_t count, tiles;
  int64_t* ends;  ///< Each tile's count of nonzero elements, then the running sums of those.
  uint8_t* bits;  ///< In whole words, with zeros after the last element.
};

/// An element is `Parts` of `Part`. A thread takes eight adjacent ones at a time, which make a byte of marks.
/// Only the `significant` bits of a part make it nonzero.
template <class Part, int Parts>
__global__ void __launch_bounds__(kBlockSize) mark_tiles(Marks marks, const Part* __restrict__ in, Part significant) {
  constexpr int kRounds = kWordBits / 8;
  constexpr int kByteParts = 8 * Parts;
  __shared__ BlockSum<int, kBlockSize> block_sum;
  const auto byte_of = [&](int round) {
    return (int64_t{blockIdx.x} * kRounds + round) * kBlockSize + thread_in_block();
  };
  std::array<unsigned, kRounds> bytes{};
  if (is_aligned(in) && (int64_t{blockIdx.x} + 1) * kTileSize <= marks.count) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const auto parts = load_pack<kByteParts>(in + byte_of(round) * kByteParts);
#pragma unroll
      for (int n = 0; n < kByteParts; ++n) bytes[round] |= (parts[n] & significant) != 0 ? 1U << (n / Parts) : 0;
    }
  } else {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
#pragma unroll
      for (int n = 0; n < kByteParts; ++n) {
        const int64_t part = byte_of(round) * kByteParts + n;
        bytes[round] |= part < marks.count * Parts && (in[part] & significant) != 0 ? 1U << (n / Parts) : 0;
      }
    }
  }
  int found = 0;
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    if (byte_of(round) / kRounds * kWordBits < marks.count)
      marks.bits[byte_of(round)] = static_cast<uint8_t>(bytes[round]);
    found += __popc(bytes[round]);
  }
  int total = 0;
  block_sum.before(found, total);
  if (thread_in_block() == 0) marks.ends[blockIdx.x] = total;
}

/// For one block.
__global__ void __launch_bounds__(kScanThreads) sum_counts(Marks marks) {
  constexpr int kSlots = 8;
  __shared__ BlockSum<int, kScanThreads> block_sum;
  int64_t carried = 0;
  for (int64_t start = 0; start < marks.tiles; start += kScanThreads * kSlots) {
    const int64_t first = start + thread_in_block() * kSlots;
    std::array<int, kSlots> sums;
    int own = 0;
#pragma unroll
    for (int n = 0; n < kSlots; ++n) {
      own += first + n < marks.tiles ? static_cast<int>(marks.ends[first + n]) : 0;
      sums[n] = own;
    }
    int total = 0;
    const int64_t before = carried + block_sum.before(own, total);
#pragma unroll
    for (int n = 0; n < kSlots; ++n) {
      if (first + n < marks.tiles) marks.ends[first + n] = before + sums[n];
    }
    carried += total;
    __syncthreads();
  }
}

/// The nonzero elements of this block's tile, in order. Declare it `__shared__`.
class TileList {
 public:
  /// Lists them and returns their number. Every thread of the block must call it.
  REEL_DEVICE int fill(const Marks& marks) {
    const int64_t word = thread_in_grid();
    unsigned bits = word * kWordBits < marks.count ? reinterpret_cast<const uint32_t*>(marks.bits)[word] : 0;
    int total = 0;
    for (int n = block_sum_.before(__popc(bits), total); bits != 0; bits &= bits - 1, ++n) {
      offsets_[n] = static_cast<uint16_t>(thread_in_block() * kWordBits + __ffs(static_cast<int>(bits)) - 1);
    }
    __syncthreads();
    return total;
  }

  /// The flat position in the input of the tile's nonzero element number `n`.
  template <class Index>
  REEL_DEVICE Index position(int n) const {
    return static_cast<Index>(blockIdx.x) * kTileSize + offsets_[n];
  }

 private:
  BlockSum<int, kBlockSize> block_sum_;
  uint16_t offsets_[kTileSize];
};

template <class Index>
struct Coordinates {
  struct Axis {
    Divider<Index> stride, size;

    REEL_DEVICE int64_t of(Index position) const { return size.divide(stride.divide(position).quotient).remainder; }
  };

  int rank;
  bool by_axis;
  int64_t found;
  std::array<Axis, kMaxRank> axes;
};

/// Adjacent threads write adjacent coordinates, in either layout.
template <class Index>
__global__ void __launch_bounds__(kBlockSize)
    write_coordinates(int64_t* __restrict__ out, Marks marks, const __grid_constant__ Coordinates<Index> coordinates) {
  __shared__ TileList list;
  const int64_t end = marks.ends[blockIdx.x];
  const int found = list.fill(marks);
  const int64_t start = end - found;
  const int rank = coordinates.rank;
  if (coordinates.by_axis) {
    for (int a = 0; a < rank; ++a) {
      const auto axis = coordinates.axes[a];
      int64_t* const row = out + a * coordinates.found + start;
      for (int n = thread_in_block(); n < found; n += kBlockSize) row[n] = axis.of(list.position<Index>(n));
    }
    return;
  }
  const int step = kBlockSize / rank;
  if (thread_in_block() >= step * rank) return;
  const int a = thread_in_block() % rank;
  const auto axis = coordinates.axes[a];
  int64_t* const column = out + start * rank + a;
#pragma unroll 4
  for (int n = thread_in_block() / rank; n < found; n += step) column[n * rank] = axis.of(list.position<Index>(n));
}

/// An element is 2 to the power of `shift` words.
template <class Word>
__global__ void __launch_bounds__(kBlockSize)
    copy_marked(Word* __restrict__ out, const Word* __restrict__ in, Marks marks, int shift) {
  __shared__ TileList list;
  const int64_t end = marks.ends[blockIdx.x];
  const int found = list.fill(marks);
  out += (end - found) << shift;
#pragma unroll 8
  for (int n = thread_in_block(); n < found << shift; n += kBlockSize) {
    out[n] = in[(list.position<int64_t>(n >> shift) << shift) + (n & ((1 << shift) - 1))];
  }
}

template <class Part, int Parts = 1>
void mark(Context& context, const Marks& marks, const Buffer& in) {
  constexpr Part kAll = std::numeric_limits<Part>::max();
  launch(context, mark_tiles<Part, Parts>, {marks.tiles}, marks, static_cast<const Part*>(in.data),
         static_cast<Part>(is_inexact(in.dtype) ? kAll >> 1 : kAll));
}

}  // namespace

int64_t count_nonzero(Context& context, const CountNonzeroCall& call) {
  const Marks marks(call.marks, call.count);
  const bool has_parts = is_complex(call.in.dtype);
  switch (size_of(real_dtype(call.in.dtype))) {
    case 1: mark<uint8_t>(context, marks, call.in); break;
    case 2: mark<uint16_t>(context, marks, call.in); break;
    case 4: (has_parts ? mark<uint32_t, 2> : mark<uint32_t>)(context, marks, call.in); break;
    default: (has_parts ? mark<uint64_t, 2> : mark<uint64_t>)(context, marks, call.in); break;
  }
  if (marks.tiles > 1) launch(context, sum_counts, {1, kScanThreads}, marks);
  int64_t found = 0;
  context.download(&found, marks.ends + marks.tiles - 1, sizeof found);
  return found;
}

void write_nonzero(Context& context, const WriteNonzeroCall& call) {
  const Marks marks(call.marks, call.count);
  visit_index(is_narrow(call.count), [&]<class Index>() {
    Coordinates<Index> coordinates{call.rank, call.by_axis || call.rank == 1, call.found, {}};
    int64_t stride = 1;
    for (int axis = call.rank - 1; axis >= 0; --axis) {
      coordinates.axes[axis] = {Divider<Index>(stride), Divider<Index>(call.sizes[axis])};
      stride *= call.sizes[axis];
    }
    launch(context, write_coordinates<Index>, {marks.tiles}, call.out, marks, coordinates);
  });
}

void compact(Context& context, const CompactCall& call) {
  const Marks marks(call.marks, call.count);
  const int64_t bytes = size_of(call.in.dtype);
  // A complex number that is aligned only to its parts takes two words.
  const int shift = is_aligned(call.in.data, bytes) && is_aligned(call.out, bytes) ? 0 : 1;
  visit_word(bytes >> shift, [&]<class Word>() {
    launch(context, copy_marked<Word>, {marks.tiles}, static_cast<Word*>(call.out),
           static_cast<const Word*>(call.in.data), marks, shift);
  });
}

}  // namespace reel::cuda
