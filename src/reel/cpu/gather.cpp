#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/picked_table.h>
#include <reel/cpu/row_walk.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/gather.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <int kBytes>
HWY_INLINE void copy_bytes(uint8_t* to, const uint8_t* from) {
  if constexpr (kBytes > 16 && HWY_MAX_BYTES > 16) {
    const hn::CappedTag<uint8_t, kBytes> d;
    for (size_t i = 0; i < kBytes; i += hn::Lanes(d)) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  } else {
    std::memcpy(to, from, kBytes);
  }
}

// Single elements of lanes that share their offsets, where each load and each instruction counts.
template <int kBytes>
HWY_NOINLINE void copy_paired(uint8_t* out, const uint8_t* base, const RowBatch& batch) {
  constexpr int kTogether = std::min(16 / kBytes, 8);
  const int64_t per_group = batch.lookahead.per_group;
  const uint64_t* pair = batch.pairs;
  const uint64_t* const end = pair + batch.count / kGroupRows * (kGroupRows / 2);
  for (int64_t swept = batch.lookahead.start, goal = swept + per_group; pair != end; goal += per_group) {
    for (; swept < goal; swept += 2 * kLineBytes) {
      prefetch(base, swept);
      prefetch(base, swept + kLineBytes);
    }
#pragma GCC unroll 8
    for (int j = 0; j < kGroupRows; j += kTogether, out += kTogether * kBytes) {
      std::array<hwy::UnsignedFromSize<kBytes>, kTogether> rows;
      for (int k = 0; k < kTogether; k += 2, ++pair) {
        std::memcpy(&rows[k], base + (*pair & UINT32_MAX), kBytes);
        std::memcpy(&rows[k + 1], base + (*pair >> 32), kBytes);
      }
      std::memcpy(out, rows.data(), sizeof rows);
    }
  }
  for (int64_t j = batch.count / kGroupRows * kGroupRows; j < batch.count; ++j, out += kBytes) {
    copy_bytes<kBytes>(out, base + batch.offsets[j]);
  }
}

template <int kBytes>
void copy_exact(uint8_t* out, const uint8_t* base, const RowBatch& batch) {
  if constexpr (kBytes <= 8) {
    if (batch.pairs != nullptr && batch.lookahead.kind != Lookahead::rows) return copy_paired<kBytes>(out, base, batch);
  }
  // Several small elements are joined in a register and stored at once.
  constexpr int kTogether = kBytes <= 8 ? std::min(16 / kBytes, 8) : 1;
  for_each_short_row<kTogether>(batch, base, [=, offsets = batch.offsets]<int kRows>(int64_t j) HWY_ATTR {
    if constexpr (kRows == 1) {
      copy_bytes<kBytes>(out + j * kBytes, base + offsets[j]);
    } else {
      std::array<hwy::UnsignedFromSize<std::min(kBytes, 8)>, kRows> rows;
      for (int k = 0; k < kRows; ++k) std::memcpy(&rows[k], base + offsets[j + k], sizeof rows[k]);
      std::memcpy(out + j * kBytes, rows.data(), sizeof rows);
    }
  });
}

// Rows of `kBytes` to twice that, as two pieces that may overlap.
template <int kBytes>
void copy_ends(uint8_t* out, const uint8_t* base, const RowBatch& batch, int64_t bytes) {
  for_each_short_row(batch, base, [=, offsets = batch.offsets]<int>(int64_t j) HWY_ATTR {
    const uint8_t* const row = base + offsets[j];
    copy_bytes<kBytes>(out + j * bytes, row);
    copy_bytes<kBytes>(out + (j + 1) * bytes - kBytes, row + bytes - kBytes);
  });
}

void copy_long(uint8_t* out, const uint8_t* base, const RowBatch& batch, int64_t bytes) {
  const int64_t* const offsets = batch.offsets;
  const Lookahead lookahead = batch.lookahead;
  const int64_t ahead = rows_ahead(bytes);
  for (int64_t j = 0, count = batch.count, last = batch.listed - 1; j < count; ++j, out += bytes) {
    lookahead.prefetch_index(j);
    const uint8_t* const row = base + offsets[j];
    const uint8_t* const later = base + offsets[std::min(j + ahead, last)];
    for (int64_t i = 0; i < bytes - kLineBytes; i += kLineBytes) {
      prefetch(later, i);
      copy_bytes<kLineBytes>(out + i, row + i);
    }
    prefetch(later, bytes - kLineBytes);
    prefetch(later, bytes - 1);
    copy_bytes<kLineBytes>(out + bytes - kLineBytes, row + bytes - kLineBytes);
  }
}

// Packs a batch's rows of `bytes` bytes into `out`.
void copy_rows(uint8_t* out, const uint8_t* base, const RowBatch& batch, int64_t bytes) {
  switch (bytes) {
    case 1: return copy_exact<1>(out, base, batch);
    case 2: return copy_exact<2>(out, base, batch);
    case 4: return copy_exact<4>(out, base, batch);
    case 8: return copy_exact<8>(out, base, batch);
    case 16: return copy_exact<16>(out, base, batch);
    case 32: return copy_exact<32>(out, base, batch);
    default: break;
  }
  if (bytes >= kLineBytes) return copy_long(out, base, batch, bytes);
  if (bytes > 32) return copy_ends<32>(out, base, batch, bytes);
  if (bytes > 16) return copy_ends<16>(out, base, batch, bytes);
  if (bytes > 8) return copy_ends<8>(out, base, batch, bytes);
  if (bytes > 4) return copy_ends<4>(out, base, batch, bytes);
  copy_ends<2>(out, base, batch, bytes);
}

template <class Word>
void copy_strided_as(uint8_t* HWY_RESTRICT out, const uint8_t* base, const RowBatch& batch, int64_t width,
                     int64_t step) {
  constexpr int64_t kBytes = sizeof(Word);
  const int64_t span = (width - 1) * step * kBytes;
  // Rows that leave most of their lines unused are not prefetched.
  const int64_t reach = std::abs(step) * kBytes < kLineBytes ? std::abs(span) + kLineBytes : 0;
  const int64_t ahead = rows_ahead(reach + 1);
  for (int64_t j = 0, count = batch.count, last = batch.listed - 1; j < count; ++j, out += width * kBytes) {
    const int64_t later = batch.offsets[std::min(j + ahead, last)] + std::min<int64_t>(span, 0);
    for (int64_t at = 0; at < reach; at += kLineBytes) prefetch(base, later + at);
    const uint8_t* const row = base + batch.offsets[j];
    const auto copy_word = [&](int64_t to, int64_t from) {
      Word word;
      std::memcpy(&word, row + from * kBytes, kBytes);
      std::memcpy(out + to * kBytes, &word, kBytes);
    };
    if (step == 0) {
      for (int64_t i = 0; i < width; ++i) copy_word(i, 0);
    } else {
      for (int64_t i = 0; i < width; ++i) copy_word(i, i * step);
    }
  }
}

// Packs rows of `width` elements of `element` bytes, at most 8, that lie `step` elements apart.
void copy_strided(uint8_t* out, const uint8_t* base, const RowBatch& batch, int64_t width, int64_t step,
                  int64_t element) {
  switch (element) {
    case 1: return copy_strided_as<uint8_t>(out, base, batch, width, step);
    case 2: return copy_strided_as<uint16_t>(out, base, batch, width, step);
    case 4: return copy_strided_as<uint32_t>(out, base, batch, width, step);
    default: return copy_strided_as<uint64_t>(out, base, batch, width, step);
  }
}

// `to` is aligned to a line.
HWY_INLINE void stream_line(uint8_t* to, const uint8_t* from) {
  const hn::CappedTag<uint64_t, kLineBytes / sizeof(uint64_t)> d;
  for (size_t i = 0; i < kLineBytes; i += hn::Lanes(d) * sizeof(uint64_t)) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const uint64_t*>(from + i)), d, reinterpret_cast<uint64_t*>(to + i));
  }
}

// As `copy_long`, but past the caches. Only whole lines of the output can be streamed, so one that spans two rows is
// pieced together first.
void stream_rows(uint8_t* out, const uint8_t* base, const RowBatch& batch, int64_t bytes) {
  const int64_t* const offsets = batch.offsets;
  const int64_t ahead = rows_ahead(bytes);
  alignas(kLineBytes) std::array<uint8_t, 2 * kLineBytes> seam;  // The end of one row, and the start of the next.
  for (int64_t j = 0, count = batch.count, last = batch.listed - 1; j < count; ++j, out += bytes) {
    const uint8_t* const row = base + offsets[j];
    const uint8_t* const later = base + offsets[std::min(j + ahead, last)];
    auto i = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(out) % kLineBytes);
    if (i != 0) {
      prefetch(later, 0);
      if (j == 0) {
        std::memcpy(out, row, i);
      } else {
        copy_bytes<kLineBytes>(seam.data(), base + offsets[j - 1] + bytes - kLineBytes);
        copy_bytes<kLineBytes>(seam.data() + kLineBytes, row);
        stream_line(out + i - kLineBytes, seam.data() + i);
      }
    }
    for (; i + kLineBytes <= bytes; i += kLineBytes) {
      prefetch(later, i);
      stream_line(out + i, row + i);
    }
    prefetch(later, i - (i == bytes));
    prefetch(later, bytes - 1);
    if (j + 1 == count) std::memcpy(out + i, row + i, bytes - i);
  }
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(copy_rows);
HWY_EXPORT(stream_rows);
HWY_EXPORT(copy_strided);

// This much output for each thread would push the table out of the last cache, and be gone itself before it is read.
// Threads share the bandwidth of streaming stores, but each has its own path to the cache.
constexpr int64_t kStreamedBytes = 10 << 20;
// A strided axis at least this long is walked by a loop of its own; a shorter one has each element listed.
constexpr int64_t kStridedRow = 8;
// A transposed table is first made contiguous if it has at most this many elements for each one picked, and is too
// large for the scattered reads to hit L2.
constexpr int64_t kTransposeWholeRatio = 3;

// Calls `copy(out, base, batch)` for all the rows, and `finish()` on each thread that did.
template <class Copy, class Finish>
void gather_rows(const Picks& picks, const RowShape& shape, const Copy& copy, const Finish& finish) {
  const int64_t element = size_of(picks.dtype);
  const int64_t bytes = shape.width * element;
  parallel_for(shape.total, rows_per_thread(bytes), [&](int64_t begin, int64_t end) {
    RowWalk(picks, shape, element).for_each_batch(begin, end, [&](const RowBatch& batch) {
      copy(static_cast<uint8_t*>(picks.values) + batch.first * bytes,
           static_cast<const uint8_t*>(picks.table) + batch.base, batch);
    });
    finish();
  });
}

void gather_adjacent(const Picks& picks) {
  const RowShape shape(picks);
  const int64_t bytes = shape.width * size_of(picks.dtype);
  const bool streams = shape.total * bytes >= kStreamedBytes * get_num_threads() && bytes >= kLineBytes;
  const auto kernel = streams ? &HWY_DYNAMIC_DISPATCH(stream_rows) : &HWY_DYNAMIC_DISPATCH(copy_rows);
  gather_rows(
      picks, shape, [&](uint8_t* out, const uint8_t* base, const RowBatch& batch) { kernel(out, base, batch, bytes); },
      [&] {
        if (streams) hwy::FlushStream();
      });
}

[[gnu::noinline]] void gather_strided(const Picks& picks) {
  const int64_t element = size_of(picks.dtype);
  const int64_t width = picks.inner.sizes[0];
  const int64_t step = picks.inner.strides[0][0];
  const int64_t elements = table_elements(picks);
  const bool transposed = std::abs(step) * element >= kLineBytes && elements > kCachedTableBytes / element;
  if (transposed && elements <= kTransposeWholeRatio * value_elements(picks)) {
    const Scratch<std::byte> table(allocator(), elements * element);
    copy_from_table({table.data(), picks.dtype}, picks);
    return gather_adjacent(on_contiguous_table(picks, table.data()));
  }
  if (element > 8) return gather_adjacent(picks);
  gather_rows(
      picks, RowShape(picks, true),
      [&](uint8_t* out, const uint8_t* base, const RowBatch& batch) {
        HWY_DYNAMIC_DISPATCH(copy_strided)(out, base, batch, width, step, element);
      },
      [] {});
}

}  // namespace

void gather(const GatherCall& call) {
  const Picks& picks = call.picks;
  const bool strided = !picks.per_element && picks.inner.strides[0][0] != 1 && picks.inner.sizes[0] >= kStridedRow;
  strided ? gather_strided(picks) : gather_adjacent(picks);
}

}  // namespace reel::cpu
#endif
