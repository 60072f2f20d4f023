// The first pass reads the input once and keeps a bit per element. The second turns the bits into coordinates,
// or copies the elements that they mark.
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

#include <bit>
#include <cstring>

#ifndef REEL_CPU_NONZERO_ONCE
#define REEL_CPU_NONZERO_ONCE
namespace reel::cpu {
namespace {

constexpr int64_t kWordBits = 64;
// Elements per counter. A group is the unit of work, and its positions must fit L1 beside the output.
constexpr int64_t kGroup = 4096;
// Groups that are worth waking a thread for.
constexpr int64_t kGroupGrain = 32;

// The positions of the set bits of each byte. Highway's Compress is as fast only with AVX-512.
alignas(16) constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned rest = byte, at = 0; rest != 0; rest &= rest - 1) table[byte][at++] = std::countr_zero(rest);
  }
  return table;
}();

// The layout of a call's marks: the bits, then for each group how many nonzero elements come before it, then the total.
template <class Word>
struct Marks {
  Marks(Word* data, int64_t count)
      : words((count + kWordBits - 1) / kWordBits),
        groups((count + kGroup - 1) / kGroup),
        bits(data),
        before(data + words) {}

  int64_t words, groups;
  Word* bits;
  Word* before;
};

}  // namespace
}  // namespace reel::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/nonzero.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// With more nonzero elements than this per word, looking up each byte beats finding bits one by one.
constexpr int64_t kDenseBitsPerWord = 2;
// Coordinates are formed for this many elements at a time.
constexpr int64_t kTile = 256;

// A bit for each of 64 elements of `kParts` parts, set if any part has a bit of `significant`.
template <class Part, int kParts>
HWY_INLINE uint64_t mark_word(const uint8_t* in, Part significant) {
  const hn::CappedTag<Part, kWordBits> d;
  const auto* const parts = reinterpret_cast<const Part*>(in);
  uint64_t word = 0;
  for (size_t i = 0; i < kWordBits; i += hn::Lanes(d)) {
    auto value = hn::LoadU(d, parts + i * kParts);
    if constexpr (kParts == 2) {
      auto other = value;
      hn::LoadInterleaved2(d, parts + i * kParts, value, other);
      value = hn::Or(value, other);
    }
    uint64_t zeros = 0;
    hn::StoreMaskBits(d, hn::Eq(hn::And(value, hn::Set(d, significant)), hn::Zero(d)),
                      reinterpret_cast<uint8_t*>(&zeros));
    word |= zeros << i;
  }
  return ~word;
}

template <class Part, int kParts = 1>
int64_t mark_as(const uint8_t* in, int64_t count, uint64_t significant, uint64_t* bits) {
  constexpr int64_t kBytes = sizeof(Part) * kParts;
  int64_t found = 0;
  for (; count >= kWordBits; count -= kWordBits, in += kWordBits * kBytes, ++bits) {
    *bits = mark_word<Part, kParts>(in, static_cast<Part>(significant));
    found += std::popcount(*bits);
  }
  if (count > 0) {
    alignas(Part) std::array<uint8_t, kWordBits * kBytes> padded{};
    std::memcpy(padded.data(), in, count * kBytes);
    *bits = mark_word<Part, kParts>(padded.data(), static_cast<Part>(significant));
    found += std::popcount(*bits);
  }
  return found;
}

// Sets the bits of the elements [first, first + count), and counts them. Only the sign of a float does not matter.
int64_t mark(Buffer in, int64_t first, int64_t count, uint64_t* bits) {
  const int64_t element = size_of(in.dtype);
  const auto* const data = static_cast<const uint8_t*>(in.data) + first * element;
  const uint64_t significant = in.dtype == complex64  ? 0x7FFFFFFF7FFFFFFFU
                               : is_inexact(in.dtype) ? ~(uint64_t{1} << (8 * size_of(real_dtype(in.dtype)) - 1))
                                                      : ~uint64_t{0};
  switch (element) {
    case 1: return mark_as<uint8_t>(data, count, significant, bits);
    case 2: return mark_as<uint16_t>(data, count, significant, bits);
    case 4: return mark_as<uint32_t>(data, count, significant, bits);
    case 8: return mark_as<uint64_t>(data, count, significant, bits);
    default: return mark_as<uint64_t, 2>(data, count, significant, bits);
  }
}

// Lists the positions of the `found` set bits, and may write eight more.
void list_positions(const uint64_t* bits, int64_t words, int64_t found, uint16_t* HWY_RESTRICT out) {
  if (found > words * kDenseBitsPerWord) {
    const hn::CappedTag<uint16_t, 8> d;
    auto first = hn::Zero(d);
    for (int64_t w = 0; w < words; ++w) {
#pragma GCC unroll 8
      for (int shift = 0; shift < kWordBits; shift += 8) {
        const auto byte = static_cast<uint8_t>(bits[w] >> shift);
        for (size_t i = 0; i < 8; i += hn::Lanes(d)) {
          hn::StoreU(hn::Add(first, hn::LoadU(d, &kSetBits[byte][i])), d, out + i);
        }
        out += std::popcount(uint32_t{byte});
        first = hn::Add(first, hn::Set(d, 8));
      }
    }
    return;
  }
  // Writing a few positions whether or not they exist spares most words a branch that no processor can predict.
  constexpr int kUnconditional = 4;
  constexpr uint64_t kTopBit = uint64_t{1} << 63;
  for (int64_t w = 0; w < words; ++w) {
    uint64_t word = bits[w];
    uint16_t* next = out;
    out += std::popcount(word);
    do {
      for (int i = 0; i < kUnconditional; ++i, word &= word - 1) {
        *next++ = static_cast<uint16_t>(w * kWordBits + hwy::Num0BitsBelowLS1Bit_Nonzero64(word | kTopBit));
      }
    } while (word != 0);
  }
}

// Adds each of `steps` to the coordinate `start` of an axis, and leaves in it the carry into the next axis.
// A sum is below 2^13, so the rounding of the quotient stays far within the half that is added.
void step_axis(uint16_t* HWY_RESTRICT steps, int64_t count, int64_t start, int64_t size, int64_t* HWY_RESTRICT out) {
  if (size > kGroup) {
    for (int64_t j = 0; j < count; ++j) {
      const int64_t sum = start + steps[j];
      out[j] = sum >= size ? sum - size : sum;
      steps[j] = sum >= size ? 1 : 0;
    }
    return;
  }
  const float inverse = 1.0F / static_cast<float>(size);
  for (int64_t j = 0; j < count; ++j) {
    const int32_t sum = static_cast<int32_t>(start) + steps[j];
    const auto carry = static_cast<int32_t>((static_cast<float>(sum) + 0.5F) * inverse);
    steps[j] = static_cast<uint16_t>(carry);
    out[j] = sum - carry * static_cast<int32_t>(size);
  }
}

using Columns = std::array<std::array<int64_t, kTile>, kMaxRank>;

// `kRank` is 0 for a rank that is not known at compile time.
template <int kRank>
void interleave(const Columns& columns, int64_t count, int rank, int64_t* HWY_RESTRICT out) {
  if constexpr (kRank != 0) rank = kRank;
  for (int64_t j = 0; j < count; ++j) {
    for (int axis = 0; axis < rank; ++axis) out[j * rank + axis] = columns[axis][j];
  }
}

using GroupPositions = std::array<uint16_t, kGroup + 8>;

// Lists the `found` marks of a group, from its word `skipped` on. Positions count from that word.
void list_group(const Marks<const uint64_t>& marks, int64_t group, int64_t skipped, int64_t found, uint16_t* out) {
  const int64_t word = group * (kGroup / kWordBits);
  list_positions(marks.bits + word + skipped, std::min(kGroup / kWordBits, marks.words - word) - skipped, found, out);
}

void write_group(const WriteNonzeroCall& call, int64_t group) {
  const Marks marks(static_cast<const uint64_t*>(call.marks), call.count);
  const auto first = static_cast<int64_t>(marks.before[group]);
  const auto found = static_cast<int64_t>(marks.before[group + 1]) - first;
  if (found == 0) return;
  alignas(64) GroupPositions positions;
  list_group(marks, group, 0, found, positions.data());

  const int rank = call.rank;
  std::array<int64_t, kMaxRank> start;
  start[0] = group * kGroup;
  for (int axis = rank - 1; axis > 0; --axis) {
    start[axis] = start[0] % call.sizes[axis];
    start[0] /= call.sizes[axis];
  }

  const bool direct = call.by_axis || rank == 1;
  alignas(64) Columns columns;
  for (int64_t done = 0; done < found; done += kTile) {
    const int64_t count = std::min(kTile, found - done);
    uint16_t* const steps = positions.data() + done;
    for (int axis = rank - 1; axis >= 0; --axis) {
      int64_t* const column = direct ? call.out + axis * call.found + first + done : columns[axis].data();
      if (axis > 0) {
        step_axis(steps, count, start[axis], call.sizes[axis], column);
      } else {
        for (int64_t j = 0, base = start[0]; j < count; ++j) column[j] = base + steps[j];
      }
    }
    if (direct) continue;
    int64_t* const out = call.out + (first + done) * rank;
    switch (rank) {
      case 2: interleave<2>(columns, count, rank, out); break;
      case 3: interleave<3>(columns, count, rank, out); break;
      case 4: interleave<4>(columns, count, rank, out); break;
      default: interleave<0>(columns, count, rank, out);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
template <int kBytes>
constexpr int64_t kCompressed = 0;

template <int kBytes>
void compress(const uint8_t* in, uint64_t bits, uint8_t* out);
#else
// How many elements one shuffle compresses, or 0 where that does not beat copying them one by one.
template <int kBytes>
constexpr int64_t kCompressed = kBytes <= 2                  ? 8
                                : HWY_MAX_BYTES / kBytes < 4 ? 0
                                : kBytes <= 8                ? std::min(HWY_MAX_BYTES, 64) / kBytes
                                                             : 0;

// Writes `kCompressed` elements, of which the first are those that `bits` mark.
template <int kBytes>
HWY_INLINE void compress(const uint8_t* in, uint64_t bits, uint8_t* out) {
  const hn::CappedTag<uint8_t, kCompressed<kBytes> * kBytes> bytes;
  const auto data = hn::LoadU(bytes, in);
  if constexpr (kBytes <= 2) {
    const hn::FixedTag<uint16_t, 8> d;
    const auto positions = hn::Load(d, kSetBits[bits].data());
    if constexpr (kBytes == 1) {
      hn::StoreU(hn::TableLookupBytes(data, hn::TruncateTo(bytes, positions)), bytes, out);
    } else {
      const auto pairs = hn::Add(hn::Mul(positions, hn::Set(d, 0x0202)), hn::Set(d, 0x0100));
      hn::StoreU(hn::TableLookupBytes(data, hn::BitCast(bytes, pairs)), bytes, out);
    }
  } else {
    const hn::Repartition<hwy::UnsignedFromSize<kBytes>, decltype(bytes)> d;
    auto kept = hn::BitCast(d, data);
    if constexpr (kCompressed < kBytes >> 8) {
      // In a register: compressing into memory is microcoded on some of AMD's processors.
      kept = hn::CompressBits(kept, reinterpret_cast<const uint8_t*>(&bits));
    } else {
      const auto positions = hn::PromoteTo(hn::Rebind<uint32_t, decltype(d)>(),
                                           hn::Load(hn::Rebind<uint16_t, decltype(d)>(), kSetBits[bits].data()));
      if constexpr (kBytes == 4) {
        kept = hn::TableLookupLanes(kept, hn::IndicesFromVec(d, positions));
      } else {
        kept = hn::TableLookupLanes(kept, hn::IndicesFromVec(d, hn::PromoteTo(d, positions)));
      }
    }
    hn::StoreU(hn::BitCast(bytes, kept), bytes, out);
  }
}
#endif

template <int kBytes>
void compact_as(const CompactCall& call, int64_t begin, int64_t end) {
  const Marks marks(static_cast<const uint64_t*>(call.marks), call.count);
  auto* const out = static_cast<uint8_t*>(call.out);
  [[maybe_unused]] const auto limit = static_cast<int64_t>(marks.before[end]);
  alignas(64) GroupPositions positions;
  for (int64_t group = begin; group < end; ++group) {
    const auto* in = static_cast<const uint8_t*>(call.in.data) + group * kGroup * kBytes;
    auto at = static_cast<int64_t>(marks.before[group]);
    const auto stop = static_cast<int64_t>(marks.before[group + 1]);
    if (stop - at == kGroup) {
      std::memcpy(out + at * kBytes, in, kGroup * kBytes);
      continue;
    }
    int64_t word = 0;
    if constexpr (constexpr int64_t kStep = kCompressed<kBytes>; kStep != 0) {
      // Two shuffles cost about as much as one element. What they write in excess must stay in this thread's output.
      const int64_t words = 2 * (stop - at) * kStep >= kGroup ? kGroup / kWordBits : 0;
      for (; word < words && at + kWordBits <= limit; ++word, in += kWordBits * kBytes) {
        const uint64_t bits = marks.bits[group * (kGroup / kWordBits) + word];
#pragma GCC unroll 8
        for (int64_t i = 0; i < kWordBits; i += kStep) {
          const uint64_t some = bits >> i & ((uint64_t{1} << kStep) - 1);
          compress<kBytes>(in + i * kBytes, some, out + at * kBytes);
          at += std::popcount(some);
        }
      }
    }
    if (at == stop) continue;
    list_group(marks, group, word, stop - at, positions.data());
#pragma GCC unroll 4
    for (int64_t j = 0; j < stop - at; ++j) std::memcpy(out + (at + j) * kBytes, in + positions[j] * kBytes, kBytes);
  }
}

void compact_groups(const CompactCall& call, int64_t begin, int64_t end) {
  switch (size_of(call.in.dtype)) {
    case 1: return compact_as<1>(call, begin, end);
    case 2: return compact_as<2>(call, begin, end);
    case 4: return compact_as<4>(call, begin, end);
    case 8: return compact_as<8>(call, begin, end);
    default: return compact_as<16>(call, begin, end);
  }
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {
HWY_EXPORT(mark);
HWY_EXPORT(write_group);
HWY_EXPORT(compact_groups);

// Calls `body(begin, end)` on ranges of groups. Threads share the output evenly, wherever in the input it comes from.
template <class Call, class Body>
void share_groups(const Call& call, int64_t columns, const Body& body) {
  const Marks marks(static_cast<const uint64_t*>(call.marks), call.count);
  // An element of the output costs about as much as sixteen elements that are zero.
  const int parts = parts_for(marks.groups + call.found * columns * 16 / kGroup, 4 * kGroupGrain);
  const auto cut = [&](int at) {
    const uint64_t first = part_start(call.found, parts, at);
    return std::lower_bound(marks.before, marks.before + marks.groups, first) - marks.before;
  };
  for_each_part(parts, [&](int part) { body(cut(part), cut(part + 1)); });
}

}  // namespace

int64_t count_nonzero(const CountNonzeroCall& call) {
  const Marks marks(static_cast<uint64_t*>(call.marks), call.count);
  parallel_for(marks.groups, kGroupGrain, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const int64_t first = group * kGroup;
      marks.before[group + 1] = HWY_DYNAMIC_DISPATCH(mark)(call.in, first, std::min(kGroup, call.count - first),
                                                           marks.bits + first / kWordBits);
    }
  });
  marks.before[0] = 0;
  for (int64_t group = 0; group < marks.groups; ++group) marks.before[group + 1] += marks.before[group];
  return static_cast<int64_t>(marks.before[marks.groups]);
}

void write_nonzero(const WriteNonzeroCall& call) {
  if (call.rank == 0) return;
  share_groups(call, call.rank, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) HWY_DYNAMIC_DISPATCH(write_group)(call, group);
  });
}

void compact(const CompactCall& call) {
  share_groups(call, 1, [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(compact_groups)(call, begin, end); });
}

}  // namespace reel::cpu
#endif
