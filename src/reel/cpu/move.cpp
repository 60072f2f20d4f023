// Copies a panel bit for bit. Only the size of an element matters.
#include <hwy/cache_control.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/panel.h>

#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/move.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// From this many bytes on, the C library's loops repay the call.
constexpr int64_t kLibraryBytes = 1024;

// A panel whose strides count bytes.
struct Bytes {
  uint8_t* data;
  int64_t step, pitch;

  explicit Bytes(const Panel& panel)
      : data(static_cast<uint8_t*>(panel.data)),
        step(panel.step * size_of(panel.dtype)),
        pitch(panel.pitch * size_of(panel.dtype)) {}
  uint8_t* at(int64_t row, int64_t column) const { return data + row * pitch + column * step; }
};

// Writes contiguous rows of `bytes` in the largest pieces that fit. A row's last piece overlaps the one before it.
// If `Word` is not void, each row repeats one input of that type.
template <class Word, int64_t kPiece = HWY_MAX_BYTES>
HWY_INLINE void write_rows(Bytes out, Bytes in, int64_t bytes, int64_t rows) {
  using Lane = std::conditional_t<std::is_void_v<Word>, uint8_t, Word>;
  if constexpr (kPiece > sizeof(Lane)) {
    if (bytes < kPiece) return write_rows<Word, kPiece / 2>(out, in, bytes, rows);
  }
  const int64_t last = bytes - kPiece;
  for (int64_t row = 0; row < rows; ++row) {
    uint8_t* const to = out.at(row, 0);
    const uint8_t* const from = in.at(row, 0);
    if constexpr (std::is_void_v<Word>) {
      const hn::CappedTag<uint8_t, kPiece> tag;
      if constexpr (hn::MaxLanes(tag) == kPiece) {
        for (int64_t i = 0; i < last; i += kPiece) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
        hn::StoreU(hn::LoadU(tag, from + last), tag, to + last);
      } else {
        std::memcpy(to, from, bytes);
      }
    } else {
      const hn::CappedTag<Word, kPiece / sizeof(Word)> tag;
      constexpr int64_t kWidth = hn::MaxLanes(tag) * sizeof(Word);
      Word word;
      std::memcpy(&word, from, sizeof(Word));
      const auto piece = hn::Set(tag, word);
#pragma GCC unroll 2
      for (int64_t i = 0; i < bytes - kWidth; i += kWidth) std::memcpy(to + i, &piece, kWidth);
      std::memcpy(to + bytes - kWidth, &piece, kWidth);
    }
  }
}

// With the step a constant, the compiler turns this into loads and shuffles of whole vectors.
template <int64_t kSize, int64_t kStep>
void pick_elements(Bytes out, Bytes in, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    uint8_t* HWY_RESTRICT const to = out.at(row, 0);
    const uint8_t* HWY_RESTRICT const from = in.at(row, 0);
    for (int64_t i = 0; i < extent.columns; ++i) std::memcpy(to + i * kSize, from + i * kStep * kSize, kSize);
  }
}

template <int64_t kSize>
HWY_NOINLINE void move_elements(Bytes out, Bytes in, Extent extent) {
  // Below this length a row's loop costs more than a walk down the columns of a panel, which stays in cache.
  constexpr int64_t kShortRow = 8;
  if (extent.columns < std::min(kShortRow, extent.rows)) {
    std::swap(out.step, out.pitch);
    std::swap(in.step, in.pitch);
    std::swap(extent.columns, extent.rows);
  }
  if constexpr (kSize <= 8) {
    if (out.step == kSize && in.step == -kSize) return pick_elements<kSize, -1>(out, in, extent);
    if (out.step == kSize && in.step == 2 * kSize) return pick_elements<kSize, 2>(out, in, extent);
    if (out.step == kSize && in.step == 3 * kSize) return pick_elements<kSize, 3>(out, in, extent);
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < extent.columns; ++i) std::memcpy(out.at(row, i), in.at(row, i), kSize);
  }
}

#if HWY_TARGET != HWY_SCALAR

constexpr int64_t kBlockBytes = 16;

// A vector whose 16-byte blocks lie `stride` bytes apart in memory.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const uint8_t* from, [[maybe_unused]] int64_t stride) {
  constexpr int64_t kBlocks = hn::MaxLanes(Tag()) / kBlockBytes;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + kBlocks / 2 * stride, stride), load_blocks(half, from, stride));
  }
}

// Transposes a patch of one block's worth of rows and one vector's worth of columns. Interleaving works within
// blocks, so the loads do the part that crosses them.
template <class Word, bool kBypassCache = false, class Tag>
HWY_INLINE void transpose_patch(Tag tag, uint8_t* to, int64_t pitch, const uint8_t* from, int64_t step) {
  constexpr int64_t kRows = kBlockBytes / sizeof(Word);
  const hn::Repartition<uint8_t, Tag> bytes;
  // NOLINTBEGIN(*-avoid-c-arrays): std::array is not compiled for the target, so it cannot construct NEON's vectors.
  hn::Vec<Tag> rows[kRows];
  hn::Vec<Tag> before[kRows];
// NOLINTEND(*-avoid-c-arrays)
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) rows[i] = hn::BitCast(tag, load_blocks(bytes, from + i * step, kRows * step));
#pragma GCC unroll 4
  for (int64_t round = 1; round < kRows; round *= 2) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows; ++i) before[i] = rows[i];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(tag, before[i], before[i + kRows / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + kRows / 2]);
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows; ++i) {
    if constexpr (kBypassCache) {
      hn::Stream(hn::BitCast(bytes, rows[i]), bytes, to + i * pitch);
    } else {
      hn::StoreU(hn::BitCast(bytes, rows[i]), bytes, to + i * pitch);
    }
  }
}

// The output's rows and the input's columns are contiguous. The last patch along each side overlaps its neighbour.
template <class Word, int64_t kBytes = HWY_MAX_BYTES, bool kBypassCache = false>
HWY_NOINLINE void transpose(Bytes out, Bytes in, Extent extent) {
  constexpr int64_t kRows = kBlockBytes / sizeof(Word);
  constexpr int64_t kColumns = kBytes / sizeof(Word);
  if (extent.rows < kRows || extent.columns < kRows) return move_elements<sizeof(Word)>(out, in, extent);
  if constexpr (kBytes > kBlockBytes) {
    if (extent.columns < kColumns) return transpose<Word, kBytes / 2>(out, in, extent);
  }
  for (int64_t next_row = 0; next_row < extent.rows; next_row += kRows) {
    const int64_t row = std::min(next_row, extent.rows - kRows);
    for (int64_t next_column = 0; next_column < extent.columns; next_column += kColumns) {
      const int64_t column = std::min(next_column, extent.columns - kColumns);
      transpose_patch<Word, kBypassCache>(hn::CappedTag<Word, kColumns>(), out.at(row, column), out.pitch,
                                          in.at(row, column), in.step);
    }
  }
}

constexpr int64_t kCacheLine = 64;

// Runs of memory are fetched this many runs before they are copied.
constexpr int64_t kRunsAhead = 4;

// Transposes into a buffer in cache, reading down a few of the input's columns at a time while the next few arrive.
template <class Word>
HWY_NOINLINE void transpose_downwards(Bytes out, Bytes in, Extent extent) {
  // Columns a power of two apart share a set of the first-level cache, which has room for eight or twelve.
  constexpr int64_t kColumns =
      std::max<int64_t>(kBlockBytes, std::min<int64_t>(8 * sizeof(Word), HWY_MAX_BYTES)) / sizeof(Word);
  constexpr int64_t kRows = kBlockBytes / sizeof(Word);
  constexpr int64_t kPatchesPerLine = kCacheLine / kBlockBytes;
  constexpr int64_t kFetches = (kColumns + kPatchesPerLine - 1) / kPatchesPerLine;
  if (extent.rows < kRows || extent.columns < kColumns) return transpose<Word>(out, in, extent);
  for (int64_t next_column = 0; next_column < extent.columns; next_column += kColumns) {
    const int64_t column = std::min(next_column, extent.columns - kColumns);
    const int64_t ahead = std::min(column + kColumns, extent.columns - kColumns);
    for (int64_t next_row = 0; next_row < extent.rows; next_row += kRows) {
      const int64_t row = std::min(next_row, extent.rows - kRows);
      transpose_patch<Word>(hn::CappedTag<Word, kColumns>(), out.at(row, column), out.pitch, in.at(row, column),
                            in.step);
      const int64_t first = next_row / kRows % kPatchesPerLine * kFetches;
      for (int64_t i = 0; i < kFetches; ++i) __builtin_prefetch(in.at(row, ahead + (first + i) % kColumns), 0, 2);
    }
  }
}

// Copies contiguous rows. Each whole line of the output is either fetched a few rows early or never read at all.
HWY_NOINLINE void drain_rows(Bytes out, Bytes in, int64_t bytes, int64_t rows, bool bypass_cache) {
  const hn::ScalableTag<uint8_t> tag;
  for (int64_t row = 0; row < rows; ++row) {
    uint8_t* const to = out.at(row, 0);
    const uint8_t* const from = in.at(row, 0);
    const uint8_t* const ahead = out.at(std::min(row + kRunsAhead, rows - 1), 0);
    const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
    int64_t i = head;
    if (head > 0) std::memcpy(to, from, head);
    for (; i + kCacheLine <= bytes; i += kCacheLine) {
      if (!bypass_cache) __builtin_prefetch(ahead + i, 1);
      for (int64_t j = i; j < i + kCacheLine; j += HWY_MAX_BYTES) {
        if (bypass_cache) {
          hn::Stream(hn::LoadU(tag, from + j), tag, to + j);
        } else {
          hn::Store(hn::LoadU(tag, from + j), tag, to + j);
        }
      }
    }
    if (i < bytes) std::memcpy(to + i, from + i, bytes - i);
  }
}

// Copies contiguous columns.
HWY_NOINLINE void fetch_columns(Bytes out, Bytes in, int64_t bytes, int64_t columns) {
  for (int64_t column = 0; column < columns; ++column) {
    const uint8_t* const ahead = in.at(0, std::min(column + kRunsAhead, columns - 1));
    int64_t i = 0;
    for (; i + kCacheLine <= bytes; i += kCacheLine) {
      __builtin_prefetch(ahead + i);
      std::memcpy(out.at(0, column) + i, in.at(0, column) + i, kCacheLine);
    }
    if (i < bytes) std::memcpy(out.at(0, column) + i, in.at(0, column) + i, bytes - i);
  }
}

// One side passes through a buffer, so that memory sees long runs on both. If the output's rows are whole cache
// lines, they can leave straight from the registers and the buffer takes the input.
template <class Word>
HWY_NOINLINE void transpose_buffered(const Panel& to, const Panel& from, Extent extent, bool bypass_cache) {
  constexpr int64_t kSize = sizeof(Word);
  const Bytes out(to);
  const bool whole_lines =
      (reinterpret_cast<uintptr_t>(out.data) | out.pitch | (extent.columns * kSize)) % kCacheLine == 0;
  // Narrower vectors would leave several lines half written at once, which defeats the combining of streamed stores.
  const bool buffers_input = bypass_cache && whole_lines && HWY_MAX_BYTES >= kCacheLine;
  const int64_t run = (buffers_input ? extent.rows : extent.columns) * kSize;
  // An odd number of lines to a run spreads the runs over the cache's sets.
  const int64_t stride = ((run + kCacheLine - 1) / kCacheLine | 1) * kCacheLine;
  const Scratch<uint8_t> scratch(allocator(), stride * (buffers_input ? extent.columns : extent.rows));
  if (buffers_input) {
    const Bytes buffer(Panel{scratch.data(), to.dtype, stride / kSize, 1});
    fetch_columns(buffer, Bytes(from), run, extent.columns);
    transpose<Word, HWY_MAX_BYTES, true>(out, buffer, extent);
  } else {
    const Bytes buffer(Panel{scratch.data(), to.dtype, 1, stride / kSize});
    transpose_downwards<Word>(buffer, Bytes(from), extent);
    drain_rows(out, buffer, run, extent.rows, bypass_cache);
  }
  if (bypass_cache) hwy::FlushStream();
}

#endif

template <class Word>
HWY_NOINLINE void move_words(Bytes out, Bytes in, Extent extent) {
  constexpr int64_t kSize = sizeof(Word);
  if (out.step == kSize && in.step == 0) return write_rows<Word>(out, in, extent.columns * kSize, extent.rows);
#if HWY_TARGET != HWY_SCALAR
  if (out.step == kSize && in.pitch == kSize) return transpose<Word>(out, in, extent);
#endif
  move_elements<kSize>(out, in, extent);
}

}  // namespace

void move_panel(const Panel& to, const Panel& from, Extent extent) {
  const Bytes out(to);
  const Bytes in(from);
  const int64_t size = size_of(to.dtype);
  if (to.is_flat(extent) && from.is_flat(extent)) {
    std::memcpy(to.data, from.data, extent.count() * size);
  } else if (to.step == 1 && from.step == 1) {
    const int64_t bytes = extent.columns * size;
    if (bytes < kLibraryBytes) return write_rows<void>(out, in, bytes, extent.rows);
    for (int64_t row = 0; row < extent.rows; ++row) std::memcpy(out.at(row, 0), in.at(row, 0), bytes);
  } else {
    switch (size) {
      case 1: return move_words<uint8_t>(out, in, extent);
      case 2: return move_words<uint16_t>(out, in, extent);
      case 4: return move_words<uint32_t>(out, in, extent);
      case 8: return move_words<uint64_t>(out, in, extent);
      default: return move_elements<16>(out, in, extent);
    }
  }
}

void transpose_large_panel(const Panel& to, const Panel& from, Extent extent, [[maybe_unused]] bool bypass_cache) {
#if HWY_TARGET != HWY_SCALAR
  switch (size_of(to.dtype)) {
    case 1: return transpose_buffered<uint8_t>(to, from, extent, bypass_cache);
    case 2: return transpose_buffered<uint16_t>(to, from, extent, bypass_cache);
    case 4: return transpose_buffered<uint32_t>(to, from, extent, bypass_cache);
    case 8: return transpose_buffered<uint64_t>(to, from, extent, bypass_cache);
    default: break;
  }
#endif
  move_panel(to, from, extent);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(move_panel);
HWY_EXPORT(transpose_large_panel);

void transpose_large(const Panel& out, const Panel& in, Extent extent, bool bypass_cache) {
  HWY_DYNAMIC_DISPATCH(transpose_large_panel)(out, in, extent, bypass_cache);
}

void move(const Panel& out, const Panel& in, Extent extent) { HWY_DYNAMIC_DISPATCH(move_panel)(out, in, extent); }

}  // namespace reel::cpu
#endif
