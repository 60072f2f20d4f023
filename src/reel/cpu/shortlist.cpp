// One pass without a branch keeps the least key of each column of each tile. A threshold that `keep` of these minima
// reach is reached by `keep` elements too, and bisection finds one that few more do. Only the tiles that hold such a
// minimum are read again. Unlike a heap or a running threshold, this takes no longer if the input is in order.
#include <reel/core/sort_key.h>
#include <reel/cpu/prefetch.h>
#include <reel/cpu/shortlist.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#ifndef REEL_CPU_SHORTLIST_ONCE
#define REEL_CPU_SHORTLIST_ONCE
namespace reel::cpu {
namespace {

// Tiles are read again this many elements at a time: a bit of a word for each.
constexpr int64_t kWordBits = 64;
constexpr int64_t kChunk = 8 * kWordBits;

// The first pass prefetches this far ahead, which carries on into the next lane.
constexpr int64_t kLeadBytes = 16384;

// With this many minima for each place, few of the first elements share a column, which keeps the threshold tight.
constexpr int64_t kMinimaPerPlace = 4;

// Bisection stops once no more minima than this reach the threshold: a few more to sort cost less than another round.
constexpr int64_t most_reaching(int64_t keep) { return keep + keep / 4 + 4; }

struct Stretch {
  SortInput in;
  int64_t begin, end, keep, rows;
};

}  // namespace
}  // namespace reel::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/shortlist.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Keys are signed here, since before AVX-512 only signed numbers compare.
template <class Key>
constexpr int64_t kColumns = kLineBytes / sizeof(Key);

template <class T>
HWY_INLINE SortKey<T> bits_at(const T* value) {
  SortKey<T> bits;  // Loading a 16-bit float as a struct would keep a loop scalar.
  std::memcpy(&bits, value, sizeof(T));
  return bits;
}

template <class T, class Key = std::make_signed_t<SortKey<T>>>
HWY_INLINE Key key_of(SortKey<T> bits, bool descending) {
  constexpr Key kLargest = std::numeric_limits<Key>::max();
  return static_cast<Key>(static_cast<Key>(sort_key(std::bit_cast<T>(bits))) ^ (descending ? kLargest : ~kLargest));
}

// The least key of each column of one or more whole lines.
//
// A float's key costs several times as much as a minimum. But seen on the circle of bit patterns, the float that comes
// first is the nearest one either upwards from one pattern or downwards from another, and only those two need a key.
// To ascend, these are 0 and -infinity. To descend, they are the first NaN with a sign and the last without.
template <class T, class Key>
HWY_INLINE void reduce_lines(const T* values, int64_t rows, bool descending, Key* HWY_RESTRICT minima) {
  using Bits = SortKey<T>;
  const hn::CappedTag<Key, kColumns<Key>> d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kVectors = kColumns<Key> / kLanes;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  Bits up = std::is_signed_v<T> ? kSign : 0;
  auto down = static_cast<Bits>(up - 1);
  if constexpr (!std::is_integral_v<T>) {
    const auto lowest = std::bit_cast<Bits>(T(-std::numeric_limits<float>::infinity()));
    up = descending ? lowest + 1 : 0;
    down = descending ? kSign - 1 : lowest;
  }
  // Distances are offset by the sign bit, to compare as signed numbers.
  const auto up_from = hn::Set(d, static_cast<Key>(up ^ kSign));
  const auto down_from = hn::Set(d, static_cast<Key>(down ^ kSign));
  hn::Vec<decltype(d)> above[kVectors], below[kVectors];
  for (int v = 0; v < kVectors; ++v) above[v] = below[v] = hn::Set(d, std::numeric_limits<Key>::max());
  for (int64_t row = 0; row < rows; ++row, values += kColumns<Key>) {
    prefetch(values, kLeadBytes);
    for (int v = 0; v < kVectors; ++v) {
      const auto bits = hn::LoadU(d, reinterpret_cast<const Key*>(values) + v * kLanes);
      above[v] = hn::Min(above[v], hn::Sub(bits, up_from));
      below[v] = hn::Min(below[v], hn::Sub(down_from, bits));
    }
  }
  alignas(kLineBytes) Key upper[kColumns<Key>], lower[kColumns<Key>];
  for (int v = 0; v < kVectors; ++v) {
    hn::Store(hn::Add(above[v], up_from), d, upper + v * kLanes);
    hn::Store(hn::Sub(down_from, below[v]), d, lower + v * kLanes);
  }
#pragma omp simd
  for (int i = 0; i < kColumns<Key>; ++i) {
    const Key first = key_of<T>(upper[i], descending);
    const Key second = key_of<T>(lower[i], descending);
    minima[i] = first < second ? first : second;
  }
}

// Writes a line of minima for each tile of `count` elements. A column with no element gets the largest key.
// Tiles of one row give the keys themselves, padded in the same way to a multiple of `kWordBits`.
template <class T, class Key = std::make_signed_t<SortKey<T>>>
void find_minima(const SortInput& in, int64_t first, int64_t count, int64_t rows, Key* HWY_RESTRICT minima) {
  constexpr Key kLargest = std::numeric_limits<Key>::max();
  const T* values = static_cast<const T*>(in.data) + first;
  const bool descending = in.descending;
  if (rows == 1) {
    std::fill_n(minima + (count - 1) / kWordBits * kWordBits, kWordBits, kLargest);
    for (int64_t k = 0; k < count; ++k) minima[k] = key_of<T>(bits_at(values + k), descending);
    return;
  }
  for (; count > 0; minima += kColumns<Key>) {
    const int64_t lines = std::min(rows, count / kColumns<Key>);
    if (lines == 0) {
      std::fill_n(minima, kColumns<Key>, kLargest);
    } else {
      reduce_lines(values, lines, descending, minima);
    }
    values += lines * kColumns<Key>;
    count -= lines * kColumns<Key>;
    if (lines == rows) continue;
    for (int64_t i = 0; i < count; ++i) minima[i] = std::min(minima[i], key_of<T>(bits_at(values + i), descending));
    return;
  }
}

// A bit for each of `kCount` keys, set if it is at most `threshold`.
template <int64_t kCount, class Key>
HWY_INLINE uint64_t reaching(const Key* keys, Key threshold) {
  const hn::CappedTag<Key, kColumns<Key>> d;
  uint64_t above = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < kCount; i += hn::Lanes(d)) {
    uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Gt(hn::LoadU(d, keys + i), hn::Set(d, threshold)), reinterpret_cast<uint8_t*>(&bits));
    above |= bits << i;
  }
  return ~above & (~uint64_t{0} >> (kWordBits - kCount));
}

template <class Key>
HWY_INLINE int64_t count_reaching(const Key* keys, int64_t count, Key threshold) {
  int64_t reached = 0;
  for (int64_t k = 0; k < count; k += kColumns<Key>)
    reached += std::popcount(reaching<kColumns<Key>>(keys + k, threshold));
  return reached;
}

// A threshold, at most `high`, that `keep` or more of the keys reach. More than `most` do only by being equal to it.
template <class Key>
Key bisect(const Key* keys, int64_t count, int64_t keep, int64_t most, Key low, Key high) {
  while (low < high) {
    const Key middle = std::midpoint(low, high);
    const int64_t reached = count_reaching(keys, count, middle);
    if (reached >= keep && reached <= most) return middle;
    const auto too_few = static_cast<Key>(-int{reached < keep});  // As a mask, since no processor can predict it.
    low = static_cast<Key>(low ^ ((low ^ (middle + 1)) & too_few));
    high = static_cast<Key>(middle ^ ((middle ^ high) & too_few));
  }
  return high;
}

// Bisects the minima of minima first, which is cheap and most often leaves nothing to do.
template <class Key>
Key find_threshold(const Key* minima, int64_t count, int64_t keep, Key* folded) {
  const hn::CappedTag<Key, kColumns<Key>> d;
  const int64_t fewer = std::min((kMinimaPerPlace * keep / kColumns<Key> + 1) * kColumns<Key>, count);
  for (int64_t i = 0; i < fewer; i += hn::Lanes(d)) {
    auto least = hn::Load(d, minima + i);
    for (int64_t k = i + fewer; k < count; k += fewer) least = hn::Min(least, hn::Load(d, minima + k));
    hn::Store(least, d, folded + i);
  }
  Key low = std::numeric_limits<Key>::max();
  Key high = std::numeric_limits<Key>::min();
  for (int64_t k = 0; k < fewer; ++k) {
    low = std::min(low, folded[k]);
    high = std::max(high, folded[k]);
  }
  if (keep == 1) return low;
  const int64_t most = most_reaching(keep);
  high = bisect(folded, fewer, keep, keep + keep / 8, low, high);
  return count_reaching(minima, count, high) <= most ? high : bisect(minima, count, keep, most, low, high);
}

template <class Key>
int64_t list_as(void (*minima_of)(const SortInput&, int64_t, int64_t, int64_t, Key*), const Stretch& stretch,
                std::byte* work, int64_t* positions) {
  const auto [in, begin, end, keep, rows] = stretch;
  const int64_t tile = rows * kColumns<Key>;
  const int64_t tiles = (end - begin + tile - 1) / tile;
  auto* const minima = reinterpret_cast<Key*>(work);
  minima_of(in, begin, end - begin, rows, minima);
  Key threshold = find_threshold(minima, tiles * kColumns<Key>, keep, minima + tiles * kColumns<Key>);

  alignas(kLineBytes) std::array<Key, kChunk> keys;
  int64_t listed = 0;
  bool ties_matter = true;
  int64_t fetched = end * int64_t{sizeof(Key)} + kLeadBytes;
  // Neighbouring tiles are read together if they are short.
  const int64_t step = std::max<int64_t>(kChunk / 2 / tile, 1);
  for (int64_t at = 0; at < tiles;) {
    if (reaching<kColumns<Key>>(minima + at * kColumns<Key>, threshold) == 0) {
      ++at;
      continue;
    }
    const int64_t stop = std::min(begin + (at + step) * tile, end);
    for (int64_t first = begin + at * tile; first < stop; first += kChunk) {
      const int64_t count = std::min(kChunk, stop - first);
      minima_of(in, first, count, 1, keys.data());
      for (int64_t k = 0; k < count; k += kWordBits) {
        // Memory would be idle until the next lane's first pass.
        for (size_t line = 0; line < sizeof(Key); ++line, fetched += kLineBytes) prefetch(in.data, fetched);
        uint64_t bits = reaching<kWordBits>(keys.data() + k, threshold);
        if (count - k < kWordBits) bits &= (uint64_t{1} << (count - k)) - 1;
        for (; bits != 0; bits &= bits - 1) positions[listed++] = first + k + std::countr_zero(bits);
        if (listed < keep || !ties_matter) continue;
        // From here on, an element that only equals the threshold comes after all that are listed.
        if (threshold == std::numeric_limits<Key>::min()) return listed;
        --threshold;
        ties_matter = false;
      }
    }
    at += step;
  }
  return listed;
}

int64_t list_stretch(const Stretch& stretch, std::byte* work, int64_t* positions) {
  return visit_dtype(stretch.in.dtype, [&]<class T>() {
    using Element = std::conditional_t<std::is_same_v<T, bool> || kIsComplex<T>, uint8_t, T>;
    return list_as(&find_minima<Element>, stretch, work, positions);
  });
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(list_stretch);

// A line of minima costs about as much as reading this many lines again. That is done for about `keep` tiles.
constexpr int64_t kMinimaCost = 2;
// Tiles with fewer rows cost more to set up than to read.
constexpr int64_t kFewestRows = 4;

}  // namespace

Shortlist::Shortlist(DType dtype, int64_t length, int64_t keep) : keep_(keep) {
  const int64_t lines = (length * size_of(dtype) + kLineBytes - 1) / kLineBytes;
  const auto balanced =
      static_cast<int64_t>(std::sqrt(static_cast<double>(kMinimaCost * lines) / static_cast<double>(keep)));
  rows_ = std::max<int64_t>(std::min(std::max(balanced, kFewestRows), length / (kMinimaPerPlace * keep)), 1);
  work_bytes_ = 2 * ((lines + rows_ - 1) / rows_) * kLineBytes + kWordBits * size_of(dtype);
  most_listed_ = std::min(length, most_reaching(keep) * rows_ + keep + kWordBits);
}

int64_t Shortlist::list(const SortInput& in, int64_t begin, int64_t end, std::byte* work, int64_t* positions) const {
  return HWY_DYNAMIC_DISPATCH(list_stretch)({in, begin, end, keep_, rows_}, work, positions);
}

}  // namespace reel::cpu
#endif
