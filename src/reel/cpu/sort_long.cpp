// Packs each key above its position in a 64-bit word. A stable radix pass on the leading bits splits the words into
// buckets that fit L1, where a counting sort or the network of sort_short.h finishes them. Where a key is too wide for
// its word, ties are sorted again by the bits that were left out.
#include <reel/cpu/allocator.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/prefetch.h>
#include <reel/cpu/sort_long.h>
#include <reel/cpu/sort_short.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <numeric>
#include <span>

namespace reel::cpu {
namespace {

// Keys go from one pass to the next through a buffer of this many.
constexpr int64_t kChunk = 512;
// A radix pass counts keys in bins, then joins neighbours into buckets of like size. The counters of 2^12 bins fit L1.
// Floats crowd into a few exponents, so they need more bins, and touch few of them.
constexpr int kBinBits = 12;
constexpr int kFloatBinBits = 16;
// More buckets leave less to sort in each, but every bucket is a stream of writes that the caches must hold open.
constexpr int64_t kPreferredBuckets = 256;
constexpr int64_t kMostBuckets = 1024;
constexpr int64_t kSmallestBucket = 256;
// Counting beats the network if there are no more than this many possible keys per word, and so many in all.
constexpr int64_t kCountingKeysPerWord = 4;
constexpr int64_t kCountingKeys = 4096;
// Counters have 32 bits, so no part of a pass takes more words than this.
constexpr int64_t kLargestPart = int64_t{1} << 31;

int parts_of(int64_t count, int threads) {
  return static_cast<int>(std::clamp<int64_t>(count / kSortGrain, 1, threads));
}

// Calls `body(part, first, count)` for chunks that cover [0, total), in order within each part.
template <class Body>
void for_each_chunk(int64_t total, int parts, const Body& body) {
  for_each_part(parts, [&](int part) {
    const int64_t end = part_start(total, parts, part + 1);
    for (int64_t at = part_start(total, parts, part); at < end; at += kChunk) {
      body(part, at, std::min(kChunk, end - at));
    }
  });
}

// Calls `write(k, locate(k))` for k below `count`. Finding several addresses before writing through any keeps loads
// from waiting behind stores whose addresses are not yet known.
template <class Locate, class Write>
[[gnu::always_inline]] inline void for_each_in_groups(int64_t count, const Locate& locate, const Write& write) {
  constexpr int kGroup = 4;
  int64_t k = 0;
  for (; k + kGroup <= count; k += kGroup) {
    std::array<decltype(locate(k)), kGroup> places;
    for (int i = 0; i < kGroup; ++i) places[i] = locate(k + i);
    for (int i = 0; i < kGroup; ++i) write(k + i, places[i]);
  }
  for (; k < count; ++k) write(k, locate(k));
}

// A `Source` is called as `source(first, count, buffer)` for a chunk, and returns its keys, in the buffer or elsewhere.
using Chunk = std::array<uint64_t, kChunk>;

template <class Source>
KeyRange range_of_source(const Source& source, int64_t total, int threads) {
  const int parts = parts_of(total, threads);
  struct alignas(64) PartRange : KeyRange {};
  const Scratch<PartRange> ranges(allocator(), parts);
  std::uninitialized_default_construct_n(ranges.data(), parts);
  for_each_chunk(total, parts, [&](int part, int64_t first, int64_t count) {
    alignas(64) Chunk buffer;
    ranges.data()[part].include(range_of(source(first, count, buffer), count));
  });
  for (int part = 1; part < parts; ++part) ranges.data()->include(ranges.data()[part]);
  return *ranges.data();
}

int64_t bucket_capacity(int64_t total) {
  if (total > kMostBuckets * kShortLength) return total / kPreferredBuckets;
  const auto preferred = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(total / kPreferredBuckets)));
  // One short of a power of two, or evenly spread keys would have all the streams compete for a few sets of the cache.
  return std::clamp(preferred, kSmallestBucket, kShortLength) - 1;
}

// Words that are still to be sorted, in which equal keys have ascending positions.
struct Bucket {
  uint64_t* words;
  int64_t count;
  KeyRange bounds;  // Of the words without their positions. They may be loose.
};

// One stable radix pass, which moves words into buckets of ascending keys.
class Distribution {
 public:
  Distribution(const KeyRange& range, int bin_bits, int64_t total, int threads)
      : total_(total),
        threads_(parts_of(total, threads)),
        parts_(std::max(threads_, static_cast<int>(total / kLargestPart) + 1)),
        range_(range),
        shift_(range.shift_for(std::min(bin_bits, static_cast<int>(std::bit_width(static_cast<uint64_t>(total))) - 3))),
        bins_(static_cast<int64_t>((range.high - range.low) >> shift_) + 1),
        completes_(shift_ == range.exact_shift() && bins_ <= kMostBuckets),
        capacity_(completes_ ? 0 : bucket_capacity(total)),
        most_buckets_(completes_ ? bins_ : 2 * total / capacity_ + 2),
        buckets_(allocator(), most_buckets_) {}

  // Whether the keys are so few that each gets a bucket, which leaves nothing to sort.
  bool completes() const { return completes_; }

  // A pass that completes the sort writes only the bits `kept`.
  template <class Source>
  void move(const Source& source, uint64_t* out, uint64_t kept) {
    // Each part has its own counters and cursors, a cache line away from the next part's.
    const int64_t counter_stride = bins_ + 16;
    const int64_t cursor_stride = most_buckets_ + 8;
    const Scratch<uint32_t> counters(allocator(), parts_ * counter_stride);
    const Scratch<uint16_t> bucket_of_bin(allocator(), bins_);
    const Scratch<uint64_t*> cursors(allocator(), parts_ * cursor_stride);

    std::fill_n(counters.data(), parts_ * counter_stride, 0);
    for_each_chunk(total_, parts_, [&](int part, int64_t first, int64_t count) {
      alignas(64) Chunk buffer;
      count_bins(source(first, count, buffer), count, counters.data() + part * counter_stride);
    });

    for (int64_t first = 0; first < bins_; ++bucket_count_) {
      const int64_t end = end_of_bucket(counters.data(), counter_stride, first);
      std::fill(bucket_of_bin.data() + first, bucket_of_bin.data() + end, static_cast<uint16_t>(bucket_count_));
      uint64_t* const start = out;
      for (int part = 0; part < parts_; ++part) {
        const uint32_t* const counts = counters.data() + part * counter_stride;
        cursors.data()[part * cursor_stride + bucket_count_] = out;
        out += std::accumulate(counts + first, counts + end, uint32_t{0});
      }
      buckets_.data()[bucket_count_] = {start, out - start, bounds_of_bins(first, end)};
      first = end;
    }

    for_each_chunk(total_, parts_, [&](int part, int64_t first, int64_t count) {
      alignas(64) Chunk buffer;
      place(source(first, count, buffer), count, completes_ ? kept : ~uint64_t{0}, bucket_of_bin.data(),
            cursors.data() + part * cursor_stride);
    });
  }

  // Calls `finish(bucket, threads)` for each bucket. One too large to be a thread's share gets all the threads.
  template <class Finish>
  void for_each_bucket(const Finish& finish) const {
    const std::span<const Bucket> buckets(buckets_.data(), bucket_count_);
    const int64_t share = threads_ == 1 ? total_ : std::max(total_ / (2 * threads_), 2 * kSortGrain);
    std::atomic<size_t> next = 0;
    for_each_part(threads_, [&](int) {
      for (size_t at = next++; at < buckets.size(); at = next++) {
        if (buckets[at].count <= share) finish(buckets[at], 1);
      }
    });
    for (const Bucket& bucket : buckets) {
      if (bucket.count > share) finish(bucket, threads_);
    }
  }

 private:
  KeyRange bounds_of_bins(uint64_t first, int64_t end) const {
    KeyRange bounds = range_;
    bounds.low += first << shift_;
    if (end < bins_)
      bounds.high = range_.low + (static_cast<uint64_t>(end) << shift_) - (uint64_t{1} << range_.exact_shift());
    return bounds;
  }

  void count_bins(const uint64_t* words, int64_t count, uint32_t* counters) const {
    const uint64_t low = range_.low;
    const int shift = shift_;
    for_each_in_groups(
        count, [=](int64_t k) { return counters + ((words[k] - low) >> shift); },
        [](int64_t, uint32_t* counter) { ++*counter; });
  }

  void place(const uint64_t* words, int64_t count, uint64_t kept, const uint16_t* bucket_of_bin,
             uint64_t** cursors) const {
    const uint64_t low = range_.low;
    const int shift = shift_;
    for_each_in_groups(
        count, [=](int64_t k) { return cursors[bucket_of_bin[(words[k] - low) >> shift]]++; },
        [=](int64_t k, uint64_t* to) {
          *to = words[k] & kept;
          prefetch(to, kLineBytes / 4);
        });
  }

  // A bucket takes bins until the next would overfill it, so any two in a row hold more than the capacity.
  int64_t end_of_bucket(const uint32_t* counters, int64_t stride, int64_t first) const {
    int64_t size = 0;
    for (int64_t bin = first; bin < bins_; ++bin) {
      for (int part = 0; part < parts_; ++part) size += counters[part * stride + bin];
      if (size > capacity_) return std::max(bin, first + 1);
    }
    return bins_;
  }

  int64_t total_;
  int threads_, parts_;
  KeyRange range_;
  int shift_;
  int64_t bins_;
  bool completes_;
  int64_t capacity_, most_buckets_;
  int64_t bucket_count_ = 0;
  Scratch<Bucket> buckets_;
};

// The bits of a word that hold its position, and those to keep once it is in its place.
struct WordMasks {
  uint64_t position, kept;
};

bool suits_counting(const KeyRange& range, int64_t count) {
  const uint64_t largest = (range.high - range.low) >> range.exact_shift();
  return largest < static_cast<uint64_t>(std::min(kCountingKeys, count * kCountingKeysPerWord));
}

// Each word learns its rank among its equals as it is counted, so that placing it updates no counter.
[[gnu::noinline]] void counting_sort(const uint64_t* from, int64_t count, const KeyRange& range, uint64_t kept,
                                     uint64_t* to) {
  static_assert(kShortLength < 65536);
  const int shift = range.exact_shift();
  const auto keys = static_cast<int64_t>((range.high - range.low) >> shift) + 1;
  std::array<uint16_t, kShortLength> ranks;
  alignas(64) std::array<uint16_t, kCountingKeys> starts;
  const auto start_of = [&, low = range.low](int64_t k) { return &starts[(from[k] - low) >> shift]; };
  std::fill_n(starts.begin(), keys, 0);
  for_each_in_groups(count, start_of, [&](int64_t k, uint16_t* counter) { ranks[k] = (*counter)++; });
  counts_to_starts(starts.data(), keys);
  for_each_in_groups(
      count, [&](int64_t k) { return to + *start_of(k) + ranks[k]; },
      [&](int64_t k, uint64_t* place) { *place = from[k] & kept; });
}

void mask_words(uint64_t* words, int64_t count, uint64_t kept) {
  for (int64_t k = 0; k < count; ++k) words[k] &= kept;
}

[[gnu::noinline]] void sort_few_words(const Bucket& bucket, WordMasks masks) {
  uint64_t* const words = bucket.words;
  const int64_t count = bucket.count;
  const KeyRange range =
      suits_counting(bucket.bounds, count) ? bucket.bounds : range_of(words, count).without(masks.position);
  if (range.all_equal()) return mask_words(words, count, masks.kept);
  alignas(64) std::array<uint64_t, kShortLength> copy;
  std::copy_n(words, count, copy.begin());
  if (suits_counting(range, count)) return counting_sort(copy.data(), count, range, masks.kept, words);
  sort_short(copy.data(), range, 1, count, reinterpret_cast<int64_t*>(words));
#pragma GCC unroll 4
  for (int64_t k = 0; k < count; ++k) words[k] = copy[words[k]] & masks.kept;
}

void sort_words(const Bucket& bucket, WordMasks masks, int threads) {
  uint64_t* const words = bucket.words;
  const int64_t total = bucket.count;
  if (total < 2) return mask_words(words, total, masks.kept);
  if (total <= kShortLength) return sort_few_words(bucket, masks);
  const int parts = parts_of(total, threads);
  const auto in_place = [&](int64_t first, int64_t, Chunk&) { return words + first; };
  const KeyRange range =
      bucket.bounds.all_equal() ? bucket.bounds : range_of_source(in_place, total, threads).without(masks.position);
  if (range.all_equal()) {
    return for_each_chunk(total, parts,
                          [&](int, int64_t first, int64_t count) { mask_words(words + first, count, masks.kept); });
  }
  Distribution pass(range, kBinBits, total, threads);
  {
    const Scratch<uint64_t> copy(allocator(), total);
    for_each_chunk(total, parts,
                   [&](int, int64_t first, int64_t count) { std::copy_n(words + first, count, copy.data() + first); });
    pass.move([&](int64_t first, int64_t, Chunk&) { return copy.data() + first; }, words, masks.kept);
  }
  if (pass.completes()) return;
  pass.for_each_bucket([&](const Bucket& part, int share) { sort_words(part, masks, share); });
}

class LaneSort {
 public:
  LaneSort(const SortInput& in, int64_t length, int threads)
      : in_(in),
        length_(length),
        threads_(threads),
        position_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(length - 1)))),
        position_mask_((uint64_t{1} << position_bits_) - 1),
        range_(range_of_source(
            [&](int64_t first, int64_t count, Chunk& buffer) {
              load_keys(in, first, count, buffer.data());
              return buffer.data();
            },
            length, threads)) {}

  void run(uint64_t* words) const {
    const int shift = range_.shift_for(64 - position_bits_);
    const bool exact = shift == range_.exact_shift();
    const uint64_t highest = (range_.high - range_.low) >> shift << position_bits_;
    Distribution pass(words_up_to(highest), is_floating(in_.dtype) ? kFloatBinBits : kBinBits, length_, threads_);
    pass.move(
        [&](int64_t first, int64_t count, Chunk& buffer) {
          const int64_t element = size_of(in_.dtype);
          for (int64_t at = 0; at < count * element; at += kLineBytes) {
            prefetch(in_.data, (first + count) * element + at);
          }
          load_words(in_, first, count, range_.low, shift, position_bits_, buffer.data());
          return buffer.data();
        },
        words, exact ? position_mask_ : ~uint64_t{0});
    if (exact && pass.completes()) return;
    pass.for_each_bucket([&](const Bucket& bucket, int threads) { finish(bucket, shift, threads); });
  }

 private:
  KeyRange words_up_to(uint64_t highest) const { return {0, highest, ~position_mask_, 0}; }

  // Sorts words that hold the digits at `shift`, then each run of ties by the next digit, and leaves the positions.
  void finish(const Bucket& bucket, int shift, int threads) const {
    const uint64_t mask = position_mask_;
    if (shift == range_.exact_shift()) return sort_words(bucket, {mask, mask}, threads);
    sort_words(bucket, {mask, ~uint64_t{0}}, threads);
    const int next_shift = std::max(range_.exact_shift(), shift - (64 - position_bits_));
    const auto tie = [mask](uint64_t a, uint64_t b) { return (a ^ b) <= mask; };
    for (uint64_t *words = bucket.words, *const end = words + bucket.count; words != end;) {
      uint64_t* const run = std::adjacent_find(words, end, tie);
      mask_words(words, run - words, mask);
      words = std::find_if_not(run, end, [&](uint64_t word) { return tie(word, *run); });
      for_each_chunk(words - run, parts_of(words - run, threads),
                     [&](int, int64_t first, int64_t count) { reload_words(run + first, count, next_shift); });
      if (run != end) finish({run, words - run, words_up_to(~mask)}, next_shift, threads);
    }
  }

  // Only elements of 64 bits, or lanes of more than 2^32, come here.
  void reload_words(uint64_t* words, int64_t count, int shift) const {
    alignas(64) Chunk elements;
    alignas(64) Chunk keys;
    mask_words(words, count, position_mask_);
    pick_elements(in_, reinterpret_cast<const int64_t*>(words), count, elements.data());
    load_keys({elements.data(), in_.dtype, in_.descending}, 0, count, keys.data());
    for (int64_t k = 0; k < count; ++k) words[k] |= (keys[k] - range_.low) >> shift << position_bits_;
  }

  SortInput in_;
  int64_t length_;
  int threads_, position_bits_;
  uint64_t position_mask_;
  KeyRange range_;
};

// Whether each key and the next satisfy `in_order`. Most unsorted lanes fail in the first chunk.
template <class InOrder>
bool is_ordered(const SortInput& in, int64_t length, InOrder in_order) {
  alignas(64) Chunk keys;
  for (int64_t first = 0, count = 16; first + 1 < length; first += count - 1, count = kChunk) {
    count = std::min(count, length - first);
    load_keys(in, first, count, keys.data());
    if (std::adjacent_find(keys.begin(), keys.begin() + count, std::not_fn(in_order)) != keys.begin() + count) {
      return false;
    }
  }
  return true;
}

}  // namespace

void sort_long(const SortInput& in, int64_t length, int64_t* order, int threads) {
  if (is_ordered(in, length, std::less_equal{})) return std::iota(order, order + length, int64_t{0});
  if (is_ordered(in, length, std::greater{})) {
    return std::iota(std::reverse_iterator(order + length), std::reverse_iterator(order), int64_t{0});
  }
  LaneSort(in, length, threads).run(reinterpret_cast<uint64_t*>(order));
}

}  // namespace reel::cpu
