// Kernels that reduce picked rows as they read them: the sums of bags, and dot products of pairs.
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/row_walk.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/bag.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The most sums that stay in registers on every target. Wider rows take several passes over a bag.
constexpr int kMostVectors = 8;
// A wide row is read in several passes, each of which needs this many of its pieces in flight.
constexpr int64_t kFewestAhead = 4;
// Winners are found for this many columns at a time.
constexpr int64_t kWinnerColumns = 256;

// How many entries ahead to prefetch, or 0 if the table is in the cache.
int64_t entries_ahead(const BagCall& call) {
  const int64_t row_bytes = call.width * size_of(call.dtype);
  return call.ids.bounds.size <= kCachedTableBytes / row_bytes ? 0 : std::max(rows_ahead(row_bytes), kFewestAhead);
}

// Calls `visit(k, row)` for the entries of a bag that are not skipped. `row` starts at the first of some columns.
template <class S, class Visit>
HWY_INLINE void for_each_entry(const BagCall& call, const int64_t* ids, int64_t bag, int64_t column, int64_t columns,
                               int64_t ahead, const Visit& visit) {
  const S* const table = static_cast<const S*>(call.table) + (call.count == 0 ? 0 : column);
  const int64_t stride = call.stride;
  const int64_t end = std::min(call.offsets[bag + 1], call.count);
  const int64_t prefetched_end = ahead == 0 ? 0 : std::min(end, call.count - ahead);
  int64_t k = std::max<int64_t>(call.offsets[bag], 0);
  for (; k < prefetched_end; ++k) {
    const S* const later = table + ids[k + ahead] * stride;
    for (int64_t i = 0; i < columns; i += kLineBytes / sizeof(S)) prefetch(later + i, 0);
    prefetch(later + columns - 1, 0);
    if (ids[k] != call.skipped) visit(k, table + ids[k] * stride);
  }
  for (; k < end; ++k) {
    if (ids[k] != call.skipped) visit(k, table + ids[k] * stride);
  }
}

// Rows of at least a vector need no mask: the last vectors overlap, and form the same sums twice.
template <class S, int kVectors, class Count = Whole>
HWY_NOINLINE void sum_bags_as(const BagCall call, const int64_t* ids, int64_t begin, int64_t end, Count lanes = {}) {
  using T = Wide<S>;
  constexpr int64_t kLanes = Vector<T>::kLanes;
  const int64_t columns = std::min(kVectors * kLanes, call.width);
  const int64_t last_vector = std::max<int64_t>(columns - kLanes, 0);
  const auto start = [=](int v) { return v < kVectors / 2 ? v * kLanes : std::min(v * kLanes, last_vector); };
  const int64_t ahead = entries_ahead(call);
  const S* const weights = static_cast<const S*>(call.weights);
  for (int64_t bag = begin; bag < end; ++bag) {
    for (int64_t done = 0; done < call.width; done += columns) {
      const int64_t column = std::min(done, call.width - columns);
      // In a narrow row two sets of sums take turns, since one would wait for its own additions.
      Vector<T> sums[kVectors], others[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[v] = others[v] = Vector<T>(0);
      for_each_entry<S>(call, ids, bag, column, columns, ahead, [&](int64_t k, const S* row) REEL_VECTOR_LAMBDA {
        const Vector<T> weight(weights == nullptr ? T(1) : static_cast<T>(weights[k]));
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = fma(weight, load(row + start(v), lanes), sums[v]);
          if constexpr (kVectors <= 2) std::swap(sums[v], others[v]);
        }
      });
      S* const out = static_cast<S*>(call.out) + bag * call.width + column;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) store(kVectors <= 2 ? sums[v] + others[v] : sums[v], out + start(v), lanes);
    }
  }
}

template <class S>
void sum_bags(const BagCall& call, const int64_t* ids, int64_t begin, int64_t end) {
  constexpr int64_t kLanes = Vector<Wide<S>>::kLanes;
  if (call.width <= kLanes) return sum_bags_as<S, 1>(call, ids, begin, end, call.width);
  if (call.width <= 2 * kLanes) return sum_bags_as<S, 2>(call, ids, begin, end);
  if (call.width <= 4 * kLanes) return sum_bags_as<S, 4>(call, ids, begin, end);
  sum_bags_as<S, kMostVectors>(call, ids, begin, end);
}

template <class S>
HWY_NOINLINE void find_winners(const BagCall call, const int64_t* ids, int64_t begin, int64_t end) {
  using T = Wide<S>;
  const int64_t ahead = entries_ahead(call);
  for (int64_t bag = begin; bag < end; ++bag) {
    for (int64_t column = 0; column < call.width; column += kWinnerColumns) {
      const int64_t columns = std::min(kWinnerColumns, call.width - column);
      int64_t* const winners = static_cast<int64_t*>(call.out) + bag * call.width + column;
      alignas(64) std::array<T, kWinnerColumns> best;
      bool first = true;
      for_each_entry<S>(call, ids, bag, column, columns, ahead, [&](int64_t k, const S* row) REEL_VECTOR_LAMBDA {
        const int64_t id = ids[k];
        if (std::exchange(first, false)) {
          for (int64_t i = 0; i < columns; ++i) best[i] = static_cast<T>(row[i]);
          std::fill_n(winners, columns, id);
          return;
        }
#pragma omp simd
        for (int64_t i = 0; i < columns; ++i) {
          const auto value = static_cast<T>(row[i]);
          const T old = best[i];
          const int64_t holder = winners[i];
          const bool wins = !(value <= old) & !std::isnan(old);
          best[i] = wins ? value : old;
          winners[i] = wins ? id : holder;
        }
      });
      if (first) std::fill_n(winners, columns, 0);
    }
  }
}

template <class S>
HWY_NOINLINE void dot_rows(const RowDotCall call, const int64_t* lefts, const int64_t* rights, int64_t begin,
                           int64_t end) {
  using T = Wide<S>;
  constexpr int64_t kLanes = Vector<T>::kLanes;
  const auto left = [&](int64_t k) { return static_cast<const S*>(call.left.table) + lefts[k] * call.left.stride; };
  const auto right = [&](int64_t k) { return static_cast<const S*>(call.right.table) + rights[k] * call.right.stride; };
  const int64_t ahead = rows_ahead(2 * call.width * int64_t{sizeof(S)});
  for (int64_t k = begin; k < end; ++k) {
    const S* const a = left(k);
    const S* const b = right(k);
    const S* const later_a = left(std::min(k + ahead, end - 1));
    const S* const later_b = right(std::min(k + ahead, end - 1));
    Vector<T> sum(0), other(0);
    for_each_vector<T>(call.width, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
      if (i % std::max<int64_t>(kLineBytes / sizeof(S), kLanes) == 0) {
        prefetch(later_a + i, 0);
        prefetch(later_b + i, 0);
      }
      // Two sums take turns, which halves the chain of additions.
      const Vector<T> next = fma(load(a + i, count), load(b + i, count), other);
      other = sum;
      sum = next;
    });
    prefetch(later_a + call.width - 1, 0);
    prefetch(later_b + call.width - 1, 0);
    static_cast<S*>(call.out)[k] = S(first_lane(fold(sum + other, Plus())));
  }
}

}  // namespace

void bag_range(const BagCall& call, const int64_t* ids, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() {
    call.winners ? find_winners<S>(call, ids, begin, end) : sum_bags<S>(call, ids, begin, end);
  });
}

void dot_range(const RowDotCall& call, const int64_t* lefts, const int64_t* rights, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() { dot_rows<S>(call, lefts, rights, begin, end); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(bag_range);
HWY_EXPORT(dot_range);

// The first bag before which `rows` rows are read and written. It never falls as `rows` grows, whatever the offsets.
int64_t bag_after(const BagCall& call, int64_t rows) {
  int64_t low = 0;
  for (int64_t high = call.bags; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (std::clamp<int64_t>(call.offsets[middle], 0, call.count) + middle < rows) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

void bag(const BagCall& call) {
  const Positions ids(call.ids, call.count);
  const int64_t rows = call.count + call.bags;
  const int parts = parts_for(rows, rows_per_thread(call.width * size_of(call.dtype)));
  const auto cut = [&](int at) { return bag_after(call, part_start(rows, parts, at)); };
  for_each_part(parts, [&](int part) { HWY_DYNAMIC_DISPATCH(bag_range)(call, ids.data(), cut(part), cut(part + 1)); });
}

void row_dot(const RowDotCall& call) {
  const Positions lefts(call.left.rows, call.count);
  const Positions rights(call.right.rows, call.count);
  parallel_for(call.count, rows_per_thread(2 * call.width * size_of(call.dtype)), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(dot_range)(call, lefts.data(), rights.data(), begin, end);
  });
}

}  // namespace reel::cpu
#endif
