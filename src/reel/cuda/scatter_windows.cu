// The scatter for short lanes and small calls. A warp builds one window of the table in shared memory, from the picks
// of the window's lanes in their order, so one launch reads the values once and writes the table once.
#include <reel/cuda/scatter.h>
#include <reel/cuda/shuffle.h>

namespace reel::cuda {
namespace {

/// A larger window rereads fewer picks; a smaller one leaves room for more warps.
constexpr int kWindowBytes = 4096;
constexpr int kWarpsPerBlock = kBlockSize / kWarpSize;
/// More would spill registers.
constexpr int kBlocksPerMultiprocessor = 4;
/// The steps whose reads a warp has in flight. A step takes one value for each thread.
constexpr int kStepsAhead = 4;

/// How the table is cut. A window is `rows` rows of 2 to the power of `column_bits` adjacent lanes.
struct Windows {
  explicit Windows(const Picks& picks) {
    const int64_t size = picks.indices.bounds.size;
    const int64_t slots = kWindowBytes / size_of(accumulation_dtype(picks.dtype));
    lanes = picks.outer.count * picks.inner.count;
    // Contiguous lanes share a warp only if one alone would leave its threads idle.
    const int64_t useful = picks.inner.count > 1 ? lanes : std::min(lanes, kStepsAhead * kWarpSize / picks.count);
    const int64_t columns = std::clamp<int64_t>(std::min(slots / size, useful), 1, kWarpSize);
    column_bits = std::countr_zero(std::bit_floor<uint64_t>(columns));
    per_lane = divide_up(size, slots >> column_bits);
    rows = static_cast<int>(divide_up(size, per_lane));
    row_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(rows - 1)));
    count = divide_up(lanes, 1 << column_bits) * per_lane;
    steps = divide_up(picks.count, kWarpSize >> column_bits);
    first_column_threads = static_cast<unsigned>(kAllLanes / ((uint64_t{1} << (1 << column_bits)) - 1));
  }

  int column_bits, row_bits, rows;
  unsigned first_column_threads;  ///< A mask of the warp.
  int64_t lanes, per_lane, count;
  int64_t steps;  ///< For each window.
};

struct Problem {
  Windows windows;
  Divider<int64_t> per_lane, inner;
  Divider<int32_t> rows;
  int64_t size, count;
  bool per_element, fresh;
  WriteGuard guard;
  IndexArray indices;
  TableLayout<int64_t> table;
};

/// Those of the `candidates` whose `row` equals this thread's. Ballots are faster than the matching instruction, whose
/// time grows with the number of distinct values.
REEL_DEVICE unsigned same_row(unsigned candidates, int row, int row_bits) {
  for (int bit = 1; bit < 1 << row_bits; bit *= 2) {
    const bool set = (row & bit) != 0;
    const unsigned votes = __ballot_sync(kAllLanes, set);
    candidates &= set ? votes : ~votes;
  }
  return candidates;
}

/// Combines this thread's `value` with those of its later `peers`, by pointer jumping.
template <class Rule, class Partial>
REEL_DEVICE Partial combine_peers(const Rule& rule, Partial value, unsigned peers) {
  int next = __ffs(static_cast<int>(peers & (~1U << thread_in_warp()))) - 1;
  while (__ballot_sync(kAllLanes, next >= 0) != 0) {
    const int source = next >= 0 ? next : thread_in_warp();
    const Partial later = shuffle(value, source);
    if (next >= 0) value = rule.combine(value, later);
    next = shuffle(next, source);
  }
  return value;
}

template <class Rule, class T = typename Rule::Element>
__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor)
    build_windows(T* __restrict__ table, const T* __restrict__ values, const __grid_constant__ Problem problem,
                  const __grid_constant__ Rule rule) {
  using Partial = typename Rule::Partial;
  __shared__ Partial memory[kWarpsPerBlock][kWindowBytes / sizeof(Partial)];
  Partial* const window = memory[warp_in_block()];
  const Windows& windows = problem.windows;
  const int64_t number = thread_in_grid() / kWarpSize;
  if (number >= windows.count || problem.guard.blocks()) return;

  const auto [group, part] = problem.per_lane.divide(number);
  const int column = thread_in_warp() & ((1 << windows.column_bits) - 1);
  const int first_pick = thread_in_warp() >> windows.column_bits;
  const int picks_per_step = kWarpSize >> windows.column_bits;
  const int64_t first_lane = group << windows.column_bits;
  const int columns = static_cast<int>(std::min<int64_t>(1 << windows.column_bits, windows.lanes - first_lane));
  const auto [o, i] = problem.inner.divide(first_lane + std::min(column, columns - 1));
  const int64_t inner = problem.inner.divisor();
  const int64_t first_row = part * windows.rows;
  const int rows = static_cast<int>(std::min<int64_t>(windows.rows, problem.size - first_row));
  const int slots = rows << windows.column_bits;
  const int count = column < columns ? static_cast<int>(problem.count) : 0;

  const auto for_each_element = [&, o = o, i = i](auto visit) {
    const int64_t origin = problem.table.lane(o, i) + first_row * problem.table.stride;
    if (inner == 1 && windows.column_bits > 0) {
      // The window has whole lanes, and adjacent threads go along them.
      for (int first = 0; first < columns * rows; first += kWarpSize) {
        const auto [lane, row] = problem.rows.divide(first + thread_in_warp());
        const int64_t element = shuffle(origin, lane) + row * problem.table.stride;
        if (lane < columns) visit(table[element], window[(row << windows.column_bits) + lane]);
      }
      return;
    }
    if (column >= columns) return;
    int64_t element = origin + first_pick * problem.table.stride;
    const int64_t advance = picks_per_step * problem.table.stride;
#pragma unroll 4
    for (int slot = thread_in_warp(); slot < slots; slot += kWarpSize, element += advance) {
      visit(table[element], window[slot]);
    }
  };
  if (rule.assigns()) {
    for_each_element([](const T& element, Partial& slot) { slot = convert<Partial>(element); });
  } else {
    for (int slot = thread_in_warp(); slot < slots; slot += kWarpSize) window[slot] = rule.identity()[0];
  }
  __syncwarp();

  const int64_t first_value = o * problem.count * inner + i;
  const auto value_position = [&](int k) { return first_value + k * inner; };
  const auto index_position = [&](int k) { return problem.per_element ? value_position(k) : k; };
  for (int step = 0; step < windows.steps; step += kStepsAhead) {
    std::array<T, kStepsAhead> picked{};
    std::array<int64_t, kStepsAhead> indices{};
#pragma unroll
    for (int n = 0; n < kStepsAhead; ++n) {
      const int k = (step + n) * picks_per_step + first_pick;
      if (k >= count) continue;
      picked[n] = values[value_position(k)];
      indices[n] = problem.indices.read(index_position(k));
    }
#pragma unroll
    for (int n = 0; n < kStepsAhead; ++n) {
      const int k = (step + n) * picks_per_step + first_pick;
      const int64_t offset = (k < count ? problem.indices.check(indices[n], index_position(k)) : -1) - first_row;
      const bool inside = offset >= 0 && offset < rows;
      const unsigned hits = __ballot_sync(kAllLanes, inside);
      if (hits == 0) continue;
      const int row = static_cast<int>(offset);
      const unsigned peers =
          same_row(inside ? hits & windows.first_column_threads << column : 0, row, windows.row_bits);
      const Partial result = combine_peers(rule, convert<Partial>(picked[n]), peers);
      if (__ffs(static_cast<int>(peers)) == thread_in_warp() + 1) {
        Partial& slot = window[(row << windows.column_bits) + column];
        slot = rule.combine(slot, result);
      }
      __syncwarp();
    }
  }

  if (problem.fresh) return for_each_element([&](T& element, Partial result) { element = rule.update(T{}, result); });
  // Even adding -0.0 would change the bits of a NaN.
  for_each_element([&](T& element, Partial result) {
    if (!rule.changes_nothing(result)) element = rule.update(element, result);
  });
}

}  // namespace

bool suits_windows(const ScatterCall& call) {
  // A warp takes its steps one after another, which bounds both its time and the length of a running sum.
  constexpr int64_t kMostSteps = 256;
  // Up to this much work and this many steps, a launch costs more than the kernel.
  constexpr int64_t kSmallWork = 1 << 18;
  constexpr int64_t kSmallSteps = 16;
  // A sort moves each pick about this many times as often as a window does.
  constexpr int64_t kSortCost = 16;
  // From this width, one sorted index moves a whole sector.
  constexpr int64_t kWideRowBytes = 32;

  const Picks& picks = call.picks;
  const Windows windows(picks);
  if (windows.steps > kMostSteps) return false;
  const int64_t elements = picks.outer.count * picks.indices.bounds.size * picks.inner.count;
  const int64_t reads = count_values(picks) * windows.per_lane;
  if (windows.steps <= kSmallSteps && elements + reads <= kSmallWork) return true;
  if (!picks.per_element && picks.inner.count * size_of(picks.dtype) >= kWideRowBytes) return false;
  return elements + reads <= kSortCost * count_values(picks) + (call.fresh ? 2 * elements : 0);
}

void scatter_in_windows(Context& context, const ScatterCall& call, const IndexArray& indices) {
  const Picks& picks = call.picks;
  const Windows windows(picks);
  const Problem problem{.windows = windows,
                        .per_lane = Divider<int64_t>(windows.per_lane),
                        .inner = Divider<int64_t>(picks.inner.count),
                        .rows = Divider<int32_t>(windows.rows),
                        .size = picks.indices.bounds.size,
                        .count = picks.count,
                        .per_element = picks.per_element,
                        .fresh = call.fresh,
                        .guard = context.write_guard(call.in_place),
                        .indices = indices,
                        .table = TableLayout<int64_t>(picks)};
  visit_rule(call, [&]<class Rule>(const Rule& rule) {
    using T = typename Rule::Element;
    launch(context, build_windows<Rule>, {divide_up(windows.count, kWarpsPerBlock)}, static_cast<T*>(picks.table),
           static_cast<const T*>(picks.values), problem, rule);
  });
}

}  // namespace reel::cuda
