// Hands lanes to the short or the long sort, and shares them among threads.
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/sort_long.h>
#include <reel/cpu/sort_short.h>

namespace reel::cpu {
namespace {

// Lanes that are not contiguous are transposed in tiles of about this many elements, which stay in L2, but of at least
// so many lanes, so that whole cache lines are used.
constexpr int64_t kTileElements = 16384;
constexpr int64_t kTileLanes = 16;
// With fewer lanes each, threads would fight over the lines of the output. They share each tile instead.
constexpr int64_t kLanesApart = 64;

template <class T>
T* advanced(T* data, int64_t elements, DType dtype) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return data == nullptr ? nullptr : static_cast<Byte*>(data) + elements * size_of(dtype);
}

// Contiguous lanes, one after another.
struct Rows {
  SortInput in;
  void* values;
  int64_t* indices;
  int64_t length;

  Rows from(int64_t lane) const {
    const int64_t first = lane * length;
    return {{advanced(in.data, first, in.dtype), in.dtype, in.descending},
            advanced(values, first, in.dtype),
            indices + first,
            length};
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

// Threads take whole lanes as far as those go round. The rest, if they are long enough, are each shared by all.
void sort_rows(const Rows& rows, int64_t lanes, int threads) {
  const int64_t whole = rows.length >= 2 * kSortGrain ? lanes - lanes % threads : lanes;
  const auto parts = static_cast<int>(std::clamp<int64_t>(whole, 1, threads));
  for_each_part(parts, [&](int part) {
    const int64_t begin = part_start(whole, parts, part);
    const int64_t end = part_start(whole, parts, part + 1);
    if (rows.length <= kShortLength) return sort_short_rows(rows.from(begin), end - begin);
    for (int64_t lane = begin; lane < end; ++lane) sort_long_row(rows.from(lane), 1);
  });
  for (int64_t lane = whole; lane < lanes; ++lane) sort_long_row(rows.from(lane), threads);
}

// Sorts the lanes [begin, end), counted in the order of [outer, inner], through contiguous copies.
void sort_columns(const SortCall& call, int64_t begin, int64_t end, int threads) {
  const auto [outer, length, inner] = call.lanes;
  const DType dtype = call.in.dtype;
  const int64_t most =
      std::min(std::max(kTileElements / length / kTileLanes, int64_t{1}) * kTileLanes * threads, end - begin);
  const Scratch<std::byte> in(allocator(), most * length * size_of(dtype));
  const Scratch<std::byte> values(allocator(), call.values == nullptr ? 0 : most * length * size_of(dtype));
  const Scratch<int64_t> indices(allocator(), most * length);
  while (begin < end) {
    // A tile is some columns of one [length, inner] slab, or several whole slabs.
    const int64_t column = begin % inner;
    const int64_t room = std::min(most, end - begin);
    const int64_t columns = std::min(room, inner - column);
    const int64_t slabs = columns == inner ? room / inner : 1;
    const int64_t first = (begin - column) * length + column;
    Loop<2> gather;
    gather.add_outer(length, {1, inner});
    gather.add_outer(columns, {length, 1});
    gather.add_outer(slabs, {length * columns, length * inner});
    Loop<2> spread;
    spread.add_outer(columns, {1, length});
    spread.add_outer(length, {inner, 1});
    spread.add_outer(slabs, {length * inner, length * columns});

    copy({{in.data(), dtype}, {advanced(call.in.data, first, dtype), dtype}, gather, false});
    sort_rows({{in.data(), dtype, call.descending}, values.data(), indices.data(), length}, slabs * columns, threads);
    copy({{call.indices + first, int64}, {indices.data(), int64}, spread, false});
    if (call.values != nullptr)
      copy({{advanced(call.values, first, dtype), dtype}, {values.data(), dtype}, spread, false});
    begin += slabs * columns;
  }
}

}  // namespace

void sort(const SortCall& call) {
  const Lanes& lanes = call.lanes;
  const int64_t count = lanes.outer * lanes.inner;
  const int threads = parts_for(count * lanes.length, kSortGrain);
  if (lanes.inner == 1) {
    const SortInput in{call.in.data, call.in.dtype, call.descending};
    return sort_rows({in, call.values, call.indices, lanes.length}, count, threads);
  }
  if (count < threads * kLanesApart) return sort_columns(call, 0, count, threads);
  for_each_part(threads, [&](int part) {
    sort_columns(call, part_start(count, threads, part), part_start(count, threads, part + 1), 1);
  });
}

}  // namespace reel::cpu
