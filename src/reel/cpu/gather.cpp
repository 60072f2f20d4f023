#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/row_walk.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/gather.cpp"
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

template <int kBytes>
void copy_exact(uint8_t* out, const uint8_t* table, const int64_t* offsets, int64_t count) {
#pragma GCC unroll 4
  for (int64_t j = 0; j < count; ++j) copy_bytes<kBytes>(out + j * kBytes, table + offsets[j]);
}

// Rows of `kBytes` to twice that, as two pieces that may overlap.
template <int kBytes>
void copy_ends(uint8_t* out, const uint8_t* table, const int64_t* offsets, int64_t count, int64_t bytes) {
  for (int64_t j = 0; j < count; ++j, out += bytes) {
    const uint8_t* const row = table + offsets[j];
    copy_bytes<kBytes>(out, row);
    copy_bytes<kBytes>(out + bytes - kBytes, row + bytes - kBytes);
  }
}

void copy_long(uint8_t* out, const uint8_t* table, const int64_t* offsets, int64_t count, int64_t bytes) {
  const int64_t ahead = rows_ahead(bytes);
  for (int64_t j = 0; j < count; ++j, out += bytes) {
    const uint8_t* const row = table + offsets[j];
    const uint8_t* const later = table + offsets[std::min(j + ahead, count - 1)];
    for (int64_t i = 0; i < bytes - kLineBytes; i += kLineBytes) {
      __builtin_prefetch(later + i);
      copy_bytes<kLineBytes>(out + i, row + i);
    }
    __builtin_prefetch(later + bytes - kLineBytes);
    __builtin_prefetch(later + bytes - 1);
    copy_bytes<kLineBytes>(out + bytes - kLineBytes, row + bytes - kLineBytes);
  }
}

// Packs the rows of `bytes` bytes that start at `table + offsets[j]` into `out`.
void copy_rows(uint8_t* out, const uint8_t* table, const int64_t* offsets, int64_t count, int64_t bytes) {
  switch (bytes) {
    case 1: return copy_exact<1>(out, table, offsets, count);
    case 2: return copy_exact<2>(out, table, offsets, count);
    case 4: return copy_exact<4>(out, table, offsets, count);
    case 8: return copy_exact<8>(out, table, offsets, count);
    case 16: return copy_exact<16>(out, table, offsets, count);
    case 32: return copy_exact<32>(out, table, offsets, count);
    default: break;
  }
  if (bytes >= 64) return copy_long(out, table, offsets, count, bytes);
  if (bytes > 32) return copy_ends<32>(out, table, offsets, count, bytes);
  if (bytes > 16) return copy_ends<16>(out, table, offsets, count, bytes);
  if (bytes > 8) return copy_ends<8>(out, table, offsets, count, bytes);
  if (bytes > 4) return copy_ends<4>(out, table, offsets, count, bytes);
  copy_ends<2>(out, table, offsets, count, bytes);
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {
HWY_EXPORT(copy_rows);
}

void gather(const GatherCall& call) {
  const Picks& picks = call.picks;
  const RowShape shape(picks);
  const int64_t element = size_of(picks.dtype);
  const int64_t bytes = shape.width * element;
  parallel_for(shape.total, rows_per_thread(bytes), [&](int64_t begin, int64_t end) {
    RowWalk(picks, shape, element).for_each_batch(begin, end, [&](const RowBatch& batch) {
      HWY_DYNAMIC_DISPATCH(copy_rows)
      (static_cast<uint8_t*>(picks.values) + batch.first * bytes, static_cast<const uint8_t*>(picks.table) + batch.base,
       batch.offsets, batch.count, bytes);
    });
  });
}

}  // namespace reel::cpu
#endif
