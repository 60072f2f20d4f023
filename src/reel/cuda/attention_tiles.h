// What the kernels of attention and of its gradient share.
//
// A block owns some rows, either queries or keys, and tiles of the other kind stream past it through two buffers in
// shared memory. Each warp holds its own rows' scores and sums in registers, so no two write to one place. A head wider
// than the kernel is cut into slices: a block sums the scores over all of them, and writes one.
#pragma once
#include <reel/core/attention_calls.h>
#include <reel/core/philox.h>
#include <reel/cuda/attention_products.h>
#include <reel/cuda/exponentials.h>

#include <numbers>

namespace reel::cuda {

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;
/// Asking for no more blocks on a multiprocessor leaves a thread all 255 registers.
inline constexpr int kResidentBlocks = 2;

/// Scores are kept in units of ln(2), so that a weight is one instruction.
template <class Wide>
inline constexpr Wide kPerScore = std::numbers::log2e_v<Wide>;

REEL_DEVICE double power_of_two(double x) { return std::exp2(x); }
REEL_DEVICE float power_of_two(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return std::exp2(x);
#endif
}

/// `thread_in_block`, read anew. The compiler would otherwise keep every address that follows from it in registers
/// throughout the loop over tiles, and spill the sums for them.
REEL_DEVICE int thread_afresh() {
#ifdef __CUDA_ARCH__
  int thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
#else
  return thread_in_block();
#endif
}

/// What a softmax subtracts from scores with this maximum.
template <class Wide>
REEL_DEVICE Wide shift_for(Wide maximum) {
  return maximum == -kInfinity<Wide> ? 0 : maximum;
}

template <class Wide>
REEL_DEVICE Wide sum_in_quad(Wide x) {
  x += shuffle_xor(x, 1);
  return x + shuffle_xor(x, 2);
}

/// Whether every row of every matrix is made of aligned packs.
inline bool lies_in_packs(const Attention& call) {
  int64_t counts = call.key_width | call.value_width;
  for (int part = 0; part < Attention::kParts; ++part) {
    if (part == Attention::mask) continue;
    if (!is_aligned(call.data[part])) return false;
    counts |= call.pitches[part];
    for (int axis = 0; axis < call.heads.rank; ++axis) counts |= call.heads.strides[axis][part];
  }
  return counts % (kPackBytes / size_of(call.dtype)) == 0;
}

/// One matrix of one head.
template <class T>
struct HeadMatrix {
  T* data;
  int64_t pitch, rows, width;
};

template <class T, Attention::Part kPart>
REEL_DEVICE HeadMatrix<T> matrix_of(const Attention& call, int64_t offset) {
  constexpr bool kOfKeys = kPart == Attention::key || kPart == Attention::key_gradient;
  constexpr bool kOfValues = kPart == Attention::value || kPart == Attention::value_gradient;
  constexpr bool kOfQueries = kPart == Attention::query || kPart == Attention::query_gradient;
  return {static_cast<T*>(call.data[kPart]) + offset, call.pitches[kPart],
          kOfKeys || kOfValues ? call.keys : call.queries, kOfKeys || kOfQueries ? call.key_width : call.value_width};
}

/// How many of `count` things from `first` on lie within a tile of `most`.
REEL_DEVICE int part_within(int64_t count, int64_t first, int most) {
  return static_cast<int>(std::clamp<int64_t>(count - first, 0, most));
}

/// The sizes of a kernel's tiles, and the steps on them. With `kOwnsKeys`, rows are keys and columns are queries.
template <class T, int kSliceWidth, int kStrips, int kTileColumns, bool kOwnsKeys = false>
struct Tiling {
  using Element = T;
  using Wide = Accumulation<T>;
  static constexpr bool kByKeys = kOwnsKeys;
  static constexpr int kWidth = kSliceWidth, kColumns = kTileColumns, kLines = 2 * kStrips;
  static constexpr int kWarpRows = 16 * kStrips, kRows = kAttentionWarps * kWarpRows;
  static constexpr int kRow = kPitch<T, kWidth>, kPack = kPackSize<T>;
  using Scores = WarpMatrix<Wide, kStrips, kColumns>;
  using Sums = WarpMatrix<Wide, kStrips, kWidth>;

  /// Where a warp's scores start.
  struct Corner {
    int64_t query, key;
  };

  /// A warp's room for its piece of the mask, which is padded against conflicts between banks.
  static constexpr int kMaskKeys = kByKeys ? kWarpRows : kColumns, kMaskQueries = kByKeys ? kColumns : kWarpRows;
  static constexpr int kMaskRow = kMaskKeys + (kByKeys ? 4 : 8);

  /// The shared memory of a block that keeps a `Room`, and after it the warps' pieces of the mask.
  template <class Room>
  static int64_t shared_bytes(const Attention& call) {
    const int64_t rows = call.data[Attention::mask] == nullptr ? 0 : mask_rows(call);
    return sizeof(Room) + kAttentionWarps * rows * kMaskRow * sizeof(Wide);
  }

  /// Starts to fetch a slice of `kCount` rows from `first` on, with zeros for what the matrix lacks.
  template <int kCount>
  static REEL_DEVICE void fetch(T* tile, HeadMatrix<T> from, int64_t first, int slice, bool in_packs) {
    const int row = own_pack_row(), column = own_pack_column();
    const int rows = part_within(from.rows, first + row, kCount);
    const int columns = part_within(from.width, int64_t{slice} * kWidth + column, kPack);
    const int64_t start = (first + row) * from.pitch + int64_t{slice} * kWidth + column;
    tile += row * kRow + column;
    if (in_packs) {
#pragma unroll 1
      for (int i = 0; i < kCount; i += kRowsAtOnce) {
        const bool is_present = i < rows && columns > 0;
        start_copy(tile + i * kRow, from.data + (is_present ? start + i * from.pitch : 0), is_present);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < kCount; i += kRowsAtOnce) {
      Pack<T, kPack> pack;
#pragma unroll
      for (int j = 0; j < kPack; ++j) pack[j] = i < rows && j < columns ? from.data[start + i * from.pitch + j] : T{};
      store_pack(tile + i * kRow, pack);
    }
  }

  /// Writes a warp's sums, each line times its factor, by way of the warp's own rows in shared memory.
  template <class Factors>
  static REEL_DEVICE void write(Sums& sums, const Factors& factor_of, T* room, HeadMatrix<T> to, int64_t first,
                                int slice, bool in_packs) {
    __syncwarp();
    sums.each([&](Wide sum, int line, int place) {
      room[Sums::row_of(line) * kRow + Sums::column_of(place)] = convert<T>(sum * factor_of(line));
    });
    __syncwarp();
    const int rows = part_within(to.rows, first, kWarpRows);
    const int columns = part_within(to.width, int64_t{slice} * kWidth, kWidth);
    const int step = in_packs ? kPack : 1;
    for (int i = thread_in_warp() * step; i < rows * kWidth; i += kWarpSize * step) {
      const int row = i / kWidth, column = i % kWidth;
      if (column >= columns) continue;
      T* const target = to.data + (first + row) * to.pitch + int64_t{slice} * kWidth + column;
      if (in_packs) {
        store_pack(target, load_pack<kPack>(room + row * kRow + column));
      } else {
        *target = room[row * kRow + column];
      }
    }
  }

  /// Whether the mask or the causal rule may hide anything in the tile of a block that starts here.
  static REEL_DEVICE bool may_hide(const Attention& call, Corner block) {
    return call.data[Attention::mask] != nullptr ||
           (call.causal && block.key + (kByKeys ? kRows : kColumns) > block.query + 1);
  }

  /// Whether a warp has anything to do in its tile.
  static REEL_DEVICE bool is_in_sight(const Attention& call, Corner corner) {
    return corner.query < call.queries && corner.key < call.keys &&
           (!call.causal || corner.key < corner.query + kMaskQueries);
  }

  /// Turns dot products into scores, with -inf for hidden keys and for columns past the last.
  static REEL_DEVICE void score(Scores& scores, const Attention& call, int64_t mask_offset, Corner corner,
                                void* mask_room) {
    constexpr Wide kHidden = -kInfinity<Wide>;
    const Wide scale = static_cast<Wide>(call.scale) * kPerScore<Wide>;
    scores.each([&](Wide& x, int /*line*/, int /*place*/) { x *= scale; });
    if (call.data[Attention::mask] != nullptr) {
      Wide* const terms = static_cast<Wide*>(mask_room) + warp_in_block() * mask_rows(call) * kMaskRow;
      stage_mask(terms, call, mask_offset, corner);
      const int pitch = mask_rows(call) == 1 ? 0 : kMaskRow;
      scores.each([&](Wide& x, int line, int place) {
        const Wide term = terms[query_of(line, place) * pitch + key_of(line, place)];
        x = term == kHidden ? kHidden : x + term;
      });
    }
    const int columns = part_within(kByKeys ? call.queries : call.keys, kByKeys ? corner.query : corner.key, kColumns);
    // How far a key of the tile may be ahead of a query.
    const int lead = call.causal && corner.query - corner.key < kMaskKeys ? corner.query - corner.key : kMaskKeys;
    if (columns == kColumns && lead >= kMaskKeys - 1) return;
    scores.each([&](Wide& x, int line, int place) {
      if (Scores::column_of(place) >= columns || key_of(line, place) - query_of(line, place) > lead) x = kHidden;
    });
  }

  /// Which of a thread's weights dropout keeps.
  class Kept {
   public:
    REEL_DEVICE Kept(const Attention& call, int64_t head, Corner corner) {
      static_assert(Attention::kPatch == 16 && kLines * kColumns / 4 <= 64);
#pragma unroll 1
      for (int i = 0; i < kStrips * kColumns / 8; ++i) {
        const int line = i / (kColumns / 8) * 2, place = i % (kColumns / 8) / 2 * 16 + i % 2;
        const philox::Words words =
            philox::bits(call.dropout.draw,
                         call.block_of(head, corner.query + query_of(line, place), corner.key + key_of(line, place)));
        unsigned four = 0;
#pragma unroll
        for (int word = 0; word < 4; ++word) four |= unsigned{words[word] > call.dropout.last_dropped} << word;
        bits_ |= uint64_t{four} << 4 * i;
      }
    }

    REEL_DEVICE bool operator()(int line, int place) const {
      const int word = kByKeys ? Attention::word_of(place, 8 * line) : Attention::word_of(8 * line, place);
      return (bits_ >> (4 * (line / 2 * (kColumns / 8) + place / 16 * 2 + place % 2) + word) & 1) != 0;
    }

   private:
    uint64_t bits_ = 0;
  };

  /// Whether the packs of a tile that this thread fetched hold an infinity or a NaN.
  static REEL_DEVICE bool fetched_nonfinite(const T* tile) {
    // One more than the largest exponent carries into the sign.
    using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr Word kExponents = std::is_same_v<T, Float16>    ? 0x7C007C00U
                                : std::is_same_v<T, BFloat16> ? 0x7F807F80U
                                                              : std::bit_cast<Word>(kInfinity<Wide>);
    constexpr Word kOnes = kExponents & ~(kExponents << 1), kSigns = (kExponents << 1) & ~kExponents;
    constexpr int kWords = kPackBytes / sizeof(Word);
    Word carries = 0;
    tile += own_pack_row() * kRow + own_pack_column();
#pragma unroll 2
    for (int i = 0; i < kColumns; i += kRowsAtOnce) {
      const auto words = std::bit_cast<Pack<Word, kWords>>(load_pack<kPack>(tile + i * kRow));
#pragma unroll
      for (int j = 0; j < kWords; ++j) carries |= (words[j] & kExponents) + kOnes;
    }
    return (carries & kSigns) != 0;
  }

  /// Moves the NaNs and infinities of a tile's rows into those of their weights that are not zero, since the product
  /// would also spread them through the zeros. The whole block must call it.
  static REEL_DEVICE void quarantine(T* tile, Scores& weights) {
    const auto is_bad = [&](int row, int column) { return !std::isfinite(convert<Wide>(tile[row * kRow + column])); };
    uint64_t bad_rows = 0;
#pragma unroll 1
    for (int first = 0; first < kColumns; first += kWarpSize) {
      const int row = std::min(first + thread_afresh() % kWarpSize, kColumns - 1);
      bool found = false;
#pragma unroll 1
      for (int column = 0; column < kWidth; ++column) found = found || is_bad(row, column);
      bad_rows |= uint64_t{__ballot_sync(kAllLanes, found)} << first;
    }
    __syncthreads();
#pragma unroll 1
    for (int i = thread_afresh(); i < kColumns * kWidth; i += kAttentionThreads) {
      if (is_bad(i / kWidth, i % kWidth)) tile[i / kWidth * kRow + i % kWidth] = T{};
    }
    __syncthreads();
    bad_rows >>= Scores::column_of(0);
    weights.each([&](Wide& weight, int /*line*/, int place) {
      if ((bad_rows >> place & 1) != 0 && weight != 0) weight = std::numeric_limits<Wide>::quiet_NaN();
    });
  }

 private:
  static constexpr int kPacksInRow = kWidth / kPack, kRowsAtOnce = kAttentionThreads / kPacksInRow;
  static_assert(kColumns % kRowsAtOnce == 0);

  static REEL_DEVICE int own_pack_row() { return thread_afresh() / kPacksInRow; }
  static REEL_DEVICE int own_pack_column() { return thread_afresh() % kPacksInRow * kPack; }

  static REEL_DEVICE int query_of(int line, int place) {
    return kByKeys ? Scores::column_of(place) : Scores::row_of(line);
  }
  static REEL_DEVICE int key_of(int line, int place) {
    return kByKeys ? Scores::row_of(line) : Scores::column_of(place);
  }

  // A mask of padding is the same for every query.
  REEL_PORTABLE static int mask_rows(const Attention& call) {
    return call.pitches[Attention::mask] == 0 ? 1 : kMaskQueries;
  }

  // Threads read along the keys. Past the end of the mask, its last row and column stand in.
  static REEL_DEVICE void stage_mask(Wide* terms, const Attention& call, int64_t offset, Corner corner) {
    constexpr int kKeysAtOnce = std::min(kMaskKeys, kWarpSize);
    const int thread = thread_afresh() % kWarpSize;
    const int64_t pitch = call.pitches[Attention::mask];
    const int rows = mask_rows(call), last_row = part_within(call.queries, corner.query, kMaskQueries) - 1;
    const auto stage = [&]<class M>(const M* mask) {
#pragma unroll 1
      for (int key = thread % kKeysAtOnce; key < kMaskKeys; key += kKeysAtOnce) {
        const M* const column =
            mask + offset + corner.query * pitch + std::min(corner.key + key, call.keys - 1) * call.mask_step;
#pragma unroll 8
        for (int row = thread / kKeysAtOnce; row < rows; row += kWarpSize / kKeysAtOnce) {
          terms[row * kMaskRow + key] = term_of(__ldg(column + std::min(row, last_row) * pitch));
        }
      }
    };
    const void* const mask = call.data[Attention::mask];
    __syncwarp();
    if (call.mask_dtype == bool_) {
      stage(static_cast<const uint8_t*>(mask));
    } else if (sizeof(T) != 2 || call.mask_dtype != call.dtype) {
      stage(static_cast<const Wide*>(mask));
    } else if constexpr (sizeof(T) == 2) {
      stage(static_cast<const uint16_t*>(mask));
    }
    __syncwarp();
  }

  static REEL_DEVICE Wide term_of(uint8_t is_visible) { return is_visible != 0 ? 0 : -kInfinity<Wide>; }
  static REEL_DEVICE Wide term_of(uint16_t bits) { return term_of(convert<Wide>(std::bit_cast<T>(bits))); }
  // The lowest finite number is a common mask, and must stay finite.
  static REEL_DEVICE Wide term_of(Wide x) {
    constexpr Wide kLargest = std::numeric_limits<Wide>::max();
    return std::abs(x) > kLargest / 2 ? std::copysign(std::fmax(std::abs(x), kLargest), x) : x * kPerScore<Wide>;
  }
};

/// Calls `run.template operator()<T, kWidth>(is_last)` with the narrowest kernel that takes a head whole, or else the
/// widest. Unless that is the last choice, `run` may return false for want of shared memory, and gets a narrower one.
template <class Run>
void visit_attention_kernel(const Attention& call, const Run& run) {
  const int64_t width = std::max(call.key_width, call.value_width);
  visit_floating(call.dtype, [&]<class T>() {
    if constexpr (sizeof(T) <= 4) {
      if (width > 64 && run.template operator()<T, 128>(false)) return;
      if ((width > 32 || sizeof(T) == 2) && run.template operator()<T, 64>(sizeof(T) == 2)) return;
    }
    if constexpr (sizeof(T) >= 4) run.template operator()<T, 32>(true);
  });
}

}  // namespace reel::cuda
