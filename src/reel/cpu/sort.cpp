// Hands lanes to the short or the long sort, and shares them among threads. Top-k sorts only a shortlist of each.
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/shortlist.h>
#include <reel/cpu/sort_long.h>
#include <reel/cpu/sort_short.h>

#include <cstring>

namespace reel::cpu {
namespace {

// Lanes that are not contiguous are transposed in tiles of about this many elements, which stay in L2, but of at least
// so many lanes, so that whole cache lines are used.
constexpr int64_t kTileElements = 16384;
constexpr int64_t kTileLanes = 16;
// With fewer lanes each, threads would fight over the lines of the output. They share each tile instead.
constexpr int64_t kLanesApart = 64;
// Setting up a shortlist costs about as much as sorting this many elements, or the second number if it needs no sort.
constexpr int64_t kShortlistSetup = 128;
constexpr int64_t kFirstOnlySetup = 62;
// A shortlist reads this many elements in the time that a sort takes for one.
constexpr int64_t kShortlistSpeedup = 16;

template <class T>
T* advanced(T* data, int64_t elements, DType dtype) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return data == nullptr ? nullptr : static_cast<Byte*>(data) + elements * size_of(dtype);
}

// Contiguous lanes, one after another. The outputs have the first `keep` places of each.
struct Rows {
  SortInput in;
  void* values;
  int64_t* indices;
  int64_t length, keep;

  Rows from(int64_t lane) const {
    return {{advanced(in.data, lane * length, in.dtype), in.dtype, in.descending},
            advanced(values, lane * keep, in.dtype),
            indices + lane * keep,
            length,
            keep};
  }
};

void sort_short_rows(const Rows& all, int64_t total) {
  alignas(64) std::array<uint64_t, kShortLength> keys;
  const int64_t length = all.length;
  const int64_t step = short_lanes_per_call(length);
  for (int64_t first = 0; first < total; first += step) {
    const Rows rows = all.from(first);
    const int64_t lanes = std::min(step, total - first);
    const int64_t count = lanes * length;
    load_keys(rows.in, 0, count, keys.data());
    sort_short(keys.data(), range_of(keys.data(), count), lanes, length, rows.indices);
    if (rows.values == nullptr) continue;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Rows row = rows.from(lane);
      pick_elements(row.in, row.indices, length, row.values);
    }
  }
}

void sort_long_row(const Rows& row, int threads) {
  sort_long(row.in, row.length, row.indices, threads);
  if (row.values == nullptr) return;
  for_each_part(threads, [&](int part) {
    const int64_t first = part_start(row.length, threads, part);
    pick_elements(row.in, row.indices + first, part_start(row.length, threads, part + 1) - first,
                  advanced(row.values, first, row.in.dtype));
  });
}

void sort_whole_rows(const Rows& rows, int64_t lanes, int threads) {
  if (rows.length <= kShortLength) return sort_short_rows(rows, lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) sort_long_row(rows.from(lane), threads);
}

// Sorts whole lanes, a few at a time, and keeps the start of each.
void sort_and_cut(const Rows& rows, int64_t lanes, int threads) {
  const int64_t length = rows.length;
  const int64_t step = length <= kShortLength ? short_lanes_per_call(length) : 1;
  const Scratch<int64_t> order(allocator(), step * length);
  for (int64_t first = 0; first < lanes; first += step) {
    const int64_t count = std::min(step, lanes - first);
    const Rows whole{rows.from(first).in, nullptr, order.data(), length, length};
    sort_whole_rows(whole, count, threads);
    for (int64_t lane = 0; lane < count; ++lane) {
      const Rows row = rows.from(first + lane);
      std::copy_n(order.data() + lane * length, row.keep, row.indices);
      pick_elements(row.in, row.indices, row.keep, row.values);
    }
  }
}

// Each thread shortlists a stretch of a lane, and the lists are sorted together.
void sort_shortlists(const Rows& rows, int64_t lanes, int threads) {
  const int64_t length = rows.length;
  const int64_t keep = rows.keep;
  const int parts = std::min(threads, parts_for(length, std::max(kSortGrain * kShortlistSpeedup, 8 * keep)));
  const Shortlist plan(rows.in.dtype, part_start(length, parts, 1), keep);
  const int64_t room = plan.most_listed();
  const Scratch<std::byte> work(allocator(), parts * plan.work_bytes());
  const Scratch<int64_t> positions(allocator(), parts * room);
  const Scratch<int64_t> order(allocator(), parts * room);
  const Scratch<std::byte> listed(allocator(), parts * room * size_of(rows.in.dtype));
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const Rows row = rows.from(lane);
    int64_t* const counts = order.data();
    for_each_part(parts, [&](int part) {
      counts[part] = plan.list(row.in, part_start(row.length, parts, part), part_start(row.length, parts, part + 1),
                               work.data() + part * plan.work_bytes(), positions.data() + part * room);
    });
    int64_t count = counts[0];
    for (int part = 1; part < parts; count += counts[part++]) {
      std::memmove(positions.data() + count, positions.data() + part * room, counts[part] * sizeof(int64_t));
    }
    if (keep == 1 && parts == 1) {
      order.data()[0] = 0;
    } else {
      pick_elements(row.in, positions.data(), count, listed.data());
      const Rows list{{listed.data(), row.in.dtype, row.in.descending}, nullptr, order.data(), count, count};
      sort_whole_rows(list, 1, std::min(threads, parts_for(count, kSortGrain)));
    }
    for (int64_t k = 0; k < keep; ++k) row.indices[k] = positions.data()[order.data()[k]];
    pick_elements(row.in, row.indices, keep, row.values);
  }
}

bool shortlist_pays(int64_t length, int64_t keep) {
  return length > (keep == 1 ? kFirstOnlySetup : kShortlistSetup) + 2 * keep;
}

// Takes the lanes one after another, each on all the threads.
void sort_in_turn(const Rows& rows, int64_t lanes, int threads) {
  if (lanes == 0) return;
  if (shortlist_pays(rows.length, rows.keep)) return sort_shortlists(rows, lanes, threads);
  if (rows.keep < rows.length) return sort_and_cut(rows, lanes, threads);
  sort_whole_rows(rows, lanes, threads);
}

// Threads take whole lanes as far as those go round. The rest, if they are long enough, are each shared by all.
void sort_rows(const Rows& rows, int64_t lanes, int threads) {
  const int64_t whole = rows.length >= 2 * kSortGrain ? lanes - lanes % threads : lanes;
  const auto parts = static_cast<int>(std::clamp<int64_t>(whole, 1, threads));
  for_each_part(parts, [&](int part) {
    const int64_t begin = part_start(whole, parts, part);
    sort_in_turn(rows.from(begin), part_start(whole, parts, part + 1) - begin, 1);
  });
  sort_in_turn(rows.from(whole), lanes - whole, threads);
}

// Sorts the lanes [begin, end), counted in the order of [outer, inner], through contiguous copies.
void sort_columns(const SortCall& call, int64_t keep, int64_t begin, int64_t end, int threads) {
  const auto [outer, length, inner] = call.lanes;
  const DType dtype = call.in.dtype;
  const int64_t most =
      std::min(std::max(kTileElements / length / kTileLanes, int64_t{1}) * kTileLanes * threads, end - begin);
  const Scratch<std::byte> in(allocator(), most * length * size_of(dtype));
  const Scratch<std::byte> values(allocator(), call.values == nullptr ? 0 : most * keep * size_of(dtype));
  const Scratch<int64_t> indices(allocator(), most * keep);
  while (begin < end) {
    // A tile is some columns of one [length, inner] slab, or several whole slabs.
    const int64_t column = begin % inner;
    const int64_t room = std::min(most, end - begin);
    const int64_t columns = std::min(room, inner - column);
    const int64_t slabs = columns == inner ? room / inner : 1;
    const int64_t first = (begin - column) * length + column;
    const int64_t first_kept = (begin - column) * keep + column;
    Loop<2> gather;
    gather.add_outer(length, {1, inner});
    gather.add_outer(columns, {length, 1});
    gather.add_outer(slabs, {length * columns, length * inner});
    Loop<2> spread;
    spread.add_outer(columns, {1, keep});
    spread.add_outer(keep, {inner, 1});
    spread.add_outer(slabs, {keep * inner, keep * columns});

    copy({{in.data(), dtype}, {advanced(call.in.data, first, dtype), dtype}, gather, false});
    sort_rows({{in.data(), dtype, call.descending}, values.data(), indices.data(), length, keep}, slabs * columns,
              threads);
    copy({{call.indices + first_kept, int64}, {indices.data(), int64}, spread, false});
    if (call.values != nullptr)
      copy({{advanced(call.values, first_kept, dtype), dtype}, {values.data(), dtype}, spread, false});
    begin += slabs * columns;
  }
}

void sort_first(const SortCall& call, int64_t keep) {
  const Lanes& lanes = call.lanes;
  const int64_t count = lanes.outer * lanes.inner;
  const int64_t cost = shortlist_pays(lanes.length, keep) ? lanes.length / kShortlistSpeedup + 2 * keep : lanes.length;
  const int threads = parts_for(count * cost, kSortGrain);
  if (lanes.inner == 1) {
    const SortInput in{call.in.data, call.in.dtype, call.descending};
    return sort_rows({in, call.values, call.indices, lanes.length, keep}, count, threads);
  }
  if (count < threads * kLanesApart) return sort_columns(call, keep, 0, count, threads);
  for_each_part(threads, [&](int part) {
    sort_columns(call, keep, part_start(count, threads, part), part_start(count, threads, part + 1), 1);
  });
}

}  // namespace

void sort(const SortCall& call) { sort_first(call, call.lanes.length); }

void top(const TopCall& call) { sort_first(call.sort, call.keep); }

}  // namespace reel::cpu
