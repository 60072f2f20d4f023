// Packs the leading bits of each key above its position in a 32-bit entry, and sorts the entries with a bitonic
// network. The position makes the sort stable. Where the leading bits tie, the rest of the keys decide afterwards.
//
// vqsort takes one array per call and seeds a generator each time. The network sorts many short lanes at once.
#include <reel/cpu/allocator.h>
#include <reel/cpu/sort_short.h>

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/sort_short.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<uint32_t, 16>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr int kLanes = hn::MaxLanes(d);
// A block stays in registers, with room to spare on targets that have sixteen.
constexpr int kRows = 8;
constexpr int kBlock = kRows * kLanes;
constexpr uint32_t kPadding = ~uint32_t{0};
// Insertion sorts ties up to this many faster than the network can be set up.
constexpr int64_t kFewTies = 12;

constexpr int64_t whole_blocks(int64_t count) { return (count + kBlock - 1) / kBlock * kBlock; }

// Lane i of the result is lane i ^ kXor. Shuffles within 128 bits are the cheapest.
template <int kXor, class V>
HWY_INLINE V partners(V v) {
  if constexpr (kXor == 0) {
    return v;
  } else if constexpr (kXor == 1) {
    return Shuffle2301(v);
  } else if constexpr (kXor == 2) {
    return Shuffle1032(v);
  } else if constexpr (kXor == 3) {
    return Shuffle0123(v);
  } else {
    return hn::TableLookupLanes(v, hn::IndicesFromVec(d, hn::Xor(hn::Iota(d, 0), hn::Set(d, kXor))));
  }
}

// Orders lane i of `low` with lane i ^ kXor of `high`.
template <int kXor>
HWY_INLINE void exchange(Vector& low, Vector& high) {
  const Vector other = partners<kXor>(high);
  high = partners<kXor>(hn::Max(low, other));
  low = hn::Min(low, other);
}

// Orders each entry i of a block with entry i ^ kXor.
template <int kXor>
HWY_INLINE void exchange(Vector (&rows)[kRows]) {
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    if constexpr (kXor < kLanes) {
      const Vector other = partners<kXor>(rows[row]);
      const auto upper = hn::TestBit(hn::Iota(d, 0), hn::Set(d, std::bit_floor(unsigned{kXor})));
      rows[row] = hn::IfThenElse(upper, hn::Max(rows[row], other), hn::Min(rows[row], other));
    } else if (const int other = row ^ (kXor / kLanes); row < other) {
      exchange<kXor % kLanes>(rows[row], rows[other]);
    }
  }
}

// Sorts each bitonic group of `kSize` entries.
template <int kSize>
HWY_INLINE void finish_merge(Vector (&rows)[kRows]) {
  if constexpr (kSize > 1) {
    exchange<kSize / 2>(rows);
    finish_merge<kSize / 2>(rows);
  }
}

// Merges sorted groups of `kSize / 2` entries, and goes on until the groups have `size` or fill the block.
template <int kSize>
HWY_INLINE void merge_up_to(Vector (&rows)[kRows], int64_t size) {
  exchange<kSize - 1>(rows);
  finish_merge<kSize / 2>(rows);
  if constexpr (kSize < kBlock) {
    if (kSize < size) merge_up_to<2 * kSize>(rows, size);
  }
}

template <bool kFinishMerge>
void pass_over_blocks(uint32_t* entries, int64_t count, int64_t size) {
  for (uint32_t* block = entries; block < entries + count; block += kBlock) {
    Vector rows[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) rows[row] = hn::Load(d, block + row * kLanes);
    kFinishMerge ? finish_merge<kBlock>(rows) : merge_up_to<2>(rows, size);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) hn::Store(rows[row], d, block + row * kLanes);
  }
}

// The step of `exchange` for partners in different blocks. Every step puts the smaller entry first, so a partner past
// the end acts as padding, and `count` need not be a power of two.
template <int kLaneXor>
void exchange_blocks(uint32_t* entries, int64_t count, int64_t block_xor) {
  for (int64_t block = 0; block < count; block += kBlock) {
    const int64_t other = block ^ block_xor;
    if (other < block || other >= count) continue;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      uint32_t* const first = entries + block + row * kLanes;
      uint32_t* const second = entries + other + (kLaneXor < 0 ? row : kRows - 1 - row) * kLanes;
      Vector low = hn::Load(d, first);
      Vector high = hn::Load(d, second);
      exchange<std::max(kLaneXor, 0)>(low, high);
      hn::Store(low, d, first);
      hn::Store(high, d, second);
    }
  }
}

// Sorts `lanes` groups of `stride` entries: a power of two, or whole blocks. The last block is padded.
void run_network(uint32_t* entries, int64_t lanes, int64_t stride) {
  pass_over_blocks<false>(entries, lanes * stride, stride);
  for (int64_t size = 2 * kBlock; size / 2 < stride; size *= 2) {
    for (uint32_t* lane = entries; lane < entries + lanes * stride; lane += stride) {
      exchange_blocks<kLanes - 1>(lane, stride, size - kBlock);
      for (int64_t distance = size / 4; distance >= kBlock; distance /= 2) exchange_blocks<-1>(lane, stride, distance);
    }
    pass_over_blocks<true>(entries, lanes * stride, stride);
  }
}

// Finishes entries that are sorted by digits with too few bits.
struct TieBreaker {
  KeyRange range;
  int position_bits;

  uint32_t position_mask() const { return (uint32_t{1} << position_bits) - 1; }

  // The entries are laid out as for `run_network`, and a vector past them is readable.
  void break_ties(uint32_t* entries, const uint64_t* keys, int64_t lanes, int64_t length, int64_t stride,
                  int shift) const {
    if (shift == range.exact_shift()) return;
    const uint32_t mask = position_mask();
    int64_t lane = 0;
    for (int64_t at = 0; at < lanes * stride;) {
      // Padding differs from padding in no bit, and subtracting one makes that the largest difference.
      const Vector difference = hn::Xor(hn::LoadU(d, entries + at), hn::LoadU(d, entries + at + 1));
      const int64_t tie = hn::FindFirstTrue(d, hn::Lt(hn::Sub(difference, hn::Set(d, 1)), hn::Set(d, mask)));
      if (tie < 0) {
        at += kLanes;
        continue;
      }
      const int64_t first = at + tie;
      while ((lane + 1) * stride <= first) ++lane;
      if (lane == lanes) return;
      at = first + 1;
      while (at < lane * stride + length && (entries[at] ^ entries[first]) <= mask) ++at;
      sort_run(entries + first, at - first, keys + lane * length, shift);
    }
  }

  // Sorts entries whose digits at `shift` are equal.
  void sort_run(uint32_t* run, int64_t count, const uint64_t* keys, int shift) const {
    const uint32_t mask = position_mask();
    int64_t sorted = 1;
    while (sorted < count && keys[run[sorted - 1] & mask] <= keys[run[sorted] & mask]) ++sorted;
    if (count - sorted > kFewTies) return sort_by_next_digit(run, count, keys, shift);
    for (; sorted < count; ++sorted) {
      const uint32_t entry = run[sorted];
      int64_t at = sorted;
      for (; at > 0 && keys[run[at - 1] & mask] > keys[entry & mask]; --at) run[at] = run[at - 1];
      run[at] = entry;
    }
  }

  HWY_NOINLINE void sort_by_next_digit(uint32_t* run, int64_t count, const uint64_t* keys, int shift) const {
    shift = std::max(range.exact_shift(), shift - (32 - position_bits));
    const int64_t stride = whole_blocks(count);
    const Scratch<uint32_t> scratch(allocator(), stride + kLanes);
    uint32_t* const entries = scratch.data();
    for (int64_t k = 0; k < count; ++k) {
      const uint32_t position = run[k] & position_mask();
      entries[k] = static_cast<uint32_t>((keys[position] - range.low) >> shift) << position_bits | position;
    }
    std::fill(entries + count, entries + stride + kLanes, kPadding);
    run_network(entries, 1, stride);
    break_ties(entries, keys, 1, count, stride, shift);
    std::copy_n(entries, count, run);
  }
};

void sort_lanes(const uint64_t* keys, const KeyRange& range, int64_t lanes, int64_t length, int64_t* order) {
  const int position_bits = std::bit_width(static_cast<uint64_t>(length - 1));
  const int shift = range.shift_for(32 - position_bits);
  const int64_t stride = length <= kBlock ? int64_t{1} << position_bits : whole_blocks(length);
  const int64_t count = lanes * length;

  // Whole vectors are moved between the lanes' packed and padded layouts; each lane overwrites the excess of the last.
  HWY_ALIGN std::array<uint32_t, kShortLength + kLanes> packed;
  HWY_ALIGN std::array<uint32_t, kShortLength + kLanes> entries;
  digits_of(keys, count, range.low, shift, packed.data());
  hn::StoreU(hn::Zero(d), d, packed.data() + count);
  const Vector padding = hn::Set(d, kPadding);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t k = 0;
    for (; k < length; k += kLanes) {
      const Vector positions = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<uint32_t>(k)));
      const Vector digits = hn::ShiftLeftSame(hn::LoadU(d, &packed[lane * length + k]), position_bits);
      const auto real = hn::Lt(positions, hn::Set(d, static_cast<uint32_t>(length)));
      hn::StoreU(hn::IfThenElse(real, hn::Or(digits, positions), padding), d, &entries[lane * stride + k]);
    }
    for (; k < stride; k += kLanes) hn::StoreU(padding, d, &entries[lane * stride + k]);
  }
  std::fill(&entries[lanes * stride], entries.data() + whole_blocks(lanes * stride) + kLanes, kPadding);

  run_network(entries.data(), lanes, stride);
  const TieBreaker ties{range, position_bits};
  ties.break_ties(entries.data(), keys, lanes, length, stride, shift);

  const uint32_t* sorted = entries.data();
  if (lanes > 1 && stride > length) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t k = 0; k < length; k += kLanes) {
        hn::StoreU(hn::LoadU(d, &entries[lane * stride + k]), d, &packed[lane * length + k]);
      }
    }
    sorted = packed.data();
  }
  const uint32_t mask = ties.position_mask();
  for (int64_t k = 0; k < count; ++k) order[k] = sorted[k] & mask;
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {
HWY_EXPORT(sort_lanes);
}

void sort_short(const uint64_t* keys, const KeyRange& range, int64_t lanes, int64_t length, int64_t* order) {
  HWY_DYNAMIC_DISPATCH(sort_lanes)(keys, range, lanes, length, order);
}

}  // namespace reel::cpu
#endif
