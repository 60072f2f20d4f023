// The general scatter. Picks are sorted by destination, and equal shares of them go to blocks, and within a block to
// teams of threads that stand side by side along a row. A run of one destination may cross shares. A block joins what
// its teams have of such runs, and passes its own first and last run on, as the picks of a far smaller next level.
#include <reel/cuda/network_sort.h>
#include <reel/cuda/pack.h>
#include <reel/cuda/radix_sort.h>
#include <reel/cuda/scatter.h>

namespace reel::cuda {
namespace {

/// The most picks that a block takes. If all of a call's fit, the block sorts them itself.
constexpr int kPickBits = 10;
constexpr int kBlockPicks = 1 << kPickBits;
/// The picks whose values a thread has in flight.
constexpr int kPicksAhead = 4;
/// A team's share is the length of a running sum. Short ones finish a small level sooner, and long ones spend less of
/// a large level on joining.
constexpr int kShortShare = 16;
constexpr int kLongShare = 32;
constexpr int64_t kFewestForLongShares = 1 << 18;
/// The destination of an invalid pick, and of the padding after the last.
constexpr int64_t kNowhere = std::numeric_limits<int64_t>::min();

/// Numbers the destinations: rows, or elements in row-major order if each value has an index of its own.
class Destinations {
 public:
  Destinations(const Picks& picks, const IndexArray& indices)
      : size_(picks.indices.bounds.size),
        inner_(picks.inner.count),
        count_(picks.per_element ? picks.outer.count * size_ * inner_ : size_),
        per_element_(picks.per_element),
        indices_(indices),
        values_(picks.count, inner_) {}

  /// Also the key of an invalid pick, which therefore sorts last.
  REEL_PORTABLE int64_t count() const { return count_; }

  REEL_DEVICE int64_t read(int64_t pick) const { return indices_.read(pick); }
  REEL_DEVICE int64_t key(int64_t index, int64_t pick) const {
    const int64_t row = indices_.check(index, pick);
    if (row < 0) return count_;
    if (!per_element_) return row;
    const auto place = values_(pick);
    return (place.o * size_ + row) * inner_ + place.i;
  }

 private:
  int64_t size_, inner_, count_;
  bool per_element_;
  IndexArray indices_;
  Unflatten<int64_t> values_;
};

/// What all levels share. A column is what one thread of a team takes of each pick: a pack of adjacent values.
struct Problem {
  bool per_element, ignores_old, in_place;
  WriteGuard guard;
  int64_t columns;
  Divider<int64_t> inner_columns;  ///< Those of one outer position.
  int64_t outer_stride;            ///< The values'.
  Destinations destinations;
  Unflatten<int64_t> elements;
  TableLayout<int64_t> table;

  /// What the destination `key` adds to a column's offset in the table.
  REEL_DEVICE int64_t target(int64_t key) const {
    if (key >= destinations.count()) return kNowhere;
    if (!per_element) return key * table.stride;
    const auto [o, row, i] = elements(key);
    return table.lane(o, i) + row * table.stride;
  }
};

/// One launch: where its picks come from, and how they are shared out.
struct Level {
  enum class Picks : uint8_t { unsorted, sorted_by_narrow_keys, sorted_by_wide_keys, passed_on };

  Picks picks;
  int64_t count;
  int64_t pick_stride;       ///< The values'.
  const void* keys;          ///< Targets, for picks that were passed on.
  const int64_t* positions;  ///< Of sorted picks.
  int team_size = 0, teams = 0, share = 0;
  unsigned column_groups = 0;       ///< The blocks that take the same picks.
  int sorting_threads = 0;          ///< For unsorted picks.
  int64_t* next_targets = nullptr;  ///< Null in the last level.
};

/// A block's picks in shared memory. The gaps keep teams, which read a share apart, in different banks.
struct BlockPicks {
  static REEL_DEVICE int slot(int pick) { return pick + pick / 16; }

  int64_t targets[kBlockPicks + kBlockPicks / 16];
  int64_t sources[kBlockPicks + kBlockPicks / 16];
};

/// Sorts all of the call's picks into `block`, and returns whether this thread met an invalid one.
REEL_DEVICE bool sort_picks(BlockPicks& block, const Problem& problem, const Level& level) {
  constexpr int kSlots = kBlockPicks / kBlockSize;
  const int count = static_cast<int>(level.count);
  const int thread = thread_in_block();
  const Destinations& destinations = problem.destinations;
  std::array<int64_t, kSlots> entries;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) entries[n] = destinations.read(std::min(thread * kSlots + n, count - 1));
  bool invalid = false;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) {
    const int pick = thread * kSlots + n;
    const int64_t key = pick < count ? destinations.key(entries[n], pick) : destinations.count();
    invalid = invalid || (pick < count && key == destinations.count());
    entries[n] = key << kPickBits | pick;
  }
  // Threads past the first team hold only padding, which is in order as it stands.
  const int team_size = level.sorting_threads;
  SortingNetwork<int64_t, kSlots>(thread & (team_size - 1), team_size, block.sources).sort(entries);
#pragma unroll
  for (int n = 0; n < kSlots; ++n) {
    const int slot = BlockPicks::slot(thread * kSlots + n);
    block.targets[slot] = problem.target(entries[n] >> kPickBits);
    block.sources[slot] = (entries[n] & (kBlockPicks - 1)) * level.pick_stride;
  }
  return invalid;
}

/// Reads the picks from number `first` on, which are in order, into `block`.
REEL_DEVICE void read_picks(BlockPicks& block, const Problem& problem, const Level& level, int64_t first) {
  constexpr int kSlots = kBlockPicks / kBlockSize;
  const int count = static_cast<int>(std::min<int64_t>(level.teams * level.share, level.count - first));
  const bool passed_on = level.picks == Level::Picks::passed_on;
  std::array<int64_t, kSlots> keys;
  std::array<int64_t, kSlots> positions;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) {
    const int64_t pick = first + std::min(n * kBlockSize + thread_in_block(), count - 1);
    keys[n] = level.picks == Level::Picks::sorted_by_narrow_keys ? static_cast<const uint32_t*>(level.keys)[pick]
                                                                 : static_cast<const int64_t*>(level.keys)[pick];
    positions[n] = passed_on ? pick : level.positions[pick];
  }
#pragma unroll
  for (int n = 0; n < kSlots; ++n) {
    const int pick = n * kBlockSize + thread_in_block();
    block.targets[BlockPicks::slot(pick)] = pick >= count ? kNowhere : passed_on ? keys[n] : problem.target(keys[n]);
    block.sources[BlockPicks::slot(pick)] = positions[n] * level.pick_stride;
  }
}

/// `In` is the element type in the first level, and the rule's partial results in the others.
template <class Rule, int N, class In>
__global__ void __launch_bounds__(kBlockSize)
    combine_runs(typename Rule::Element* __restrict__ table, const In* __restrict__ values,
                 typename Rule::Partial* __restrict__ next_values, const __grid_constant__ Problem problem,
                 const __grid_constant__ Level level, const __grid_constant__ Rule rule) {
  using Elements = Pack<typename Rule::Element, N>;
  using Partials = Pack<typename Rule::Partial, N>;
  __shared__ BlockPicks block;
  __shared__ Partials tails[kBlockSize];

  const int thread = thread_in_block();
  const int64_t number = blockIdx.x / level.column_groups;
  bool invalid = false;
  if (level.picks == Level::Picks::unsorted) {
    invalid = sort_picks(block, problem, level);
  } else {
    read_picks(block, problem, level, number * level.teams * level.share);
  }
  if (__syncthreads_or(problem.guard.blocks() || (invalid && problem.in_place)) != 0) return;

  const int team = thread / level.team_size;
  const int64_t column = int64_t{blockIdx.x % level.column_groups} * level.team_size + thread % level.team_size;
  const bool active = team < level.teams && column < problem.columns;
  const auto [o, i] = problem.inner_columns.divide(active ? column : 0);
  table += problem.table.lane(o, i * N);
  values += level.picks == Level::Picks::passed_on ? (active ? column * N : 0) : o * problem.outer_stride + i * N;
  const auto target_of = [&](int pick) { return block.targets[BlockPicks::slot(pick)]; };
  const int first = active ? team * level.share : 0;
  const int end = first + level.share;
  const int64_t head_target = target_of(first);
  const int64_t tail_target = target_of(end - 1);
  const Partials identity = rule.template identity<N>();

  // The runs that lie wholly within the share go straight to the table.
  Partials head = identity;
  Partials tail = identity;
  for (int pick = first; active && pick < end; pick += kPicksAhead) {
    std::array<int64_t, kPicksAhead + 1> targets;
    std::array<Pack<In, N>, kPicksAhead> picked{};
    std::array<Elements, kPicksAhead> old{};
#pragma unroll
    for (int n = 0; n <= kPicksAhead; ++n) targets[n] = target_of(std::min(pick + n, end - 1));
    if (targets[0] == kNowhere) break;
#pragma unroll
    for (int n = 0; n < kPicksAhead; ++n) {
      if (targets[n] != kNowhere) picked[n] = load_pack<N>(values + block.sources[BlockPicks::slot(pick + n)]);
      const bool writes = targets[n] != targets[n + 1] && targets[n] != head_target;
      if (writes && !problem.ignores_old) old[n] = load_pack<N>(table + targets[n]);
    }
#pragma unroll
    for (int n = 0; n < kPicksAhead; ++n) {
      tail = rule.combine(tail, picked[n]);
      if (targets[n] == targets[n + 1]) continue;
      if (targets[n] == head_target) {
        head = tail;
      } else {
        store_pack(table + targets[n], rule.update(old[n], tail));
      }
      tail = identity;
    }
  }

  // A scan over the teams extends each last run back to its start, or to the start of the block.
  tails[thread] = tail;
  for (int distance = 1;; distance *= 2) {
    const bool joins = active && team >= distance && tail_target != kNowhere &&
                       target_of(end - 1 - distance * level.share) == tail_target;
    if (__syncthreads_or(joins) == 0) break;
    if (joins) tail = rule.combine(tails[thread - distance * level.team_size], tail);
    __syncthreads();
    tails[thread] = tail;
  }
  if (!active) return;

  const int64_t first_target = target_of(0);
  const int64_t last_target = target_of(level.teams * level.share - 1);
  const auto pass_on = [&](int side, int64_t target, const Partials& result) {
    if (column == 0) level.next_targets[2 * number + side] = target;
    store_pack(next_values + ((2 * number + side) * problem.columns + column) * N, result);
  };
  const auto finish = [&](int64_t target, const Partials& result) {
    if (level.next_targets != nullptr && (target == first_target || target == last_target)) {
      if (first_target == last_target) pass_on(0, target, identity);
      pass_on(target == last_target ? 1 : 0, target, result);
    } else if (target != kNowhere) {
      store_pack(table + target, rule.update(problem.ignores_old ? Elements{} : load_pack<N>(table + target), result));
    }
  };
  if (head_target != tail_target) {
    const bool continues = team > 0 && target_of(first - 1) == head_target;
    finish(head_target, continues ? rule.combine(tails[thread - level.team_size], head) : head);
  }
  if (team == level.teams - 1 || target_of(end) != tail_target) finish(tail_target, tail);
}

/// Shares out the picks of `level`, and returns the number of blocks that take different ones.
int64_t share_out(Level& level, int64_t columns) {
  // Narrower teams are more, and so let one block take all the picks that it has sorted.
  const bool sorts = level.picks == Level::Picks::unsorted;
  const int64_t widest = sorts ? kBlockSize / divide_up(level.count, kShortShare) : kWarpSize;
  level.column_groups = static_cast<unsigned>(divide_up(columns, std::min<int64_t>(widest, kWarpSize)));
  level.team_size = static_cast<int>(divide_up(columns, level.column_groups));
  level.teams = kBlockSize / level.team_size;
  const int64_t wanted = std::min<int64_t>(level.count < kFewestForLongShares ? kShortShare : kLongShare,
                                           divide_up(std::min<int64_t>(level.count, kBlockPicks), level.teams));
  level.share = static_cast<int>(divide_up(wanted, kPicksAhead)) * kPicksAhead;
  level.teams = std::min(level.teams, kBlockPicks / level.share);
  if (sorts) level.sorting_threads = std::bit_ceil<unsigned>(network_team_size(level.count, kBlockPicks / kBlockSize));
  return divide_up(level.count, level.teams * level.share);
}

template <class Rule, int N, class In>
void combine_levels(Context& context, const Rule& rule, typename Rule::Element* table, const In* values,
                    const Problem& problem, Level level) {
  using Partial = typename Rule::Partial;
  const int64_t blocks = share_out(level, problem.columns);
  const int64_t passed_on = blocks > 1 ? 2 * blocks : 0;
  const auto next_targets = context.scratch<int64_t>(passed_on);
  const auto next_values = context.scratch<Partial>(passed_on * problem.columns * N);
  level.next_targets = next_targets.data();
  launch(context, combine_runs<Rule, N, In>, {blocks * level.column_groups}, table, values, next_values.data(), problem,
         level, rule);
  if (passed_on == 0) return;
  combine_levels<Rule, N, Partial>(context, rule, table, next_values.data(), problem,
                                   {Level::Picks::passed_on, passed_on, problem.columns * N, next_targets.data(), {}});
}

template <class Rule, int N>
void combine_picks(Context& context, const Rule& rule, const ScatterCall& call, const Destinations& destinations,
                   Level level) {
  using T = typename Rule::Element;
  const Picks& picks = call.picks;
  const int64_t inner_columns = picks.per_element ? 1 : picks.inner.count / N;
  const Problem problem{.per_element = picks.per_element,
                        .ignores_old = call.fresh || rule.assigns(),
                        .in_place = call.in_place,
                        .guard = context.write_guard(call.in_place),
                        .columns = picks.per_element ? 1 : picks.outer.count * inner_columns,
                        .inner_columns = Divider<int64_t>(inner_columns),
                        .outer_stride = picks.count * picks.inner.count,
                        .destinations = destinations,
                        .elements = {picks.indices.bounds.size, picks.inner.count},
                        .table = TableLayout<int64_t>(picks)};
  combine_levels<Rule, N>(context, rule, static_cast<T*>(picks.table), static_cast<const T*>(picks.values), problem,
                          level);
}

template <class Key>
void sort_destinations(Context& context, const Destinations& destinations, int64_t count, void* keys,
                       int64_t* positions) {
  const auto key_bits = static_cast<int>(std::bit_width<uint64_t>(destinations.count()));
  RadixSort<Key>(context, 1, count, key_bits).run(destinations, {positions, keys, sizeof(Key)});
}

}  // namespace

void scatter_sorted(Context& context, const ScatterCall& call, const IndexArray& indices) {
  const Picks& picks = call.picks;
  const Destinations destinations(picks, indices);
  const int64_t count = count_indices(picks);
  const bool narrow = is_narrow(destinations.count());
  const int64_t sorted = count > kBlockPicks ? count : 0;
  const auto keys = context.scratch<uint32_t>(narrow ? sorted : 2 * sorted);
  const auto positions = context.scratch<int64_t>(sorted);
  Level level{Level::Picks::unsorted, count, picks.per_element ? 1 : picks.inner.count, keys.data(), positions.data()};
  if (sorted > 0) {
    level.picks = narrow ? Level::Picks::sorted_by_narrow_keys : Level::Picks::sorted_by_wide_keys;
    (narrow ? sort_destinations<uint32_t> : sort_destinations<uint64_t>)(context, destinations, count, keys.data(),
                                                                         positions.data());
  }
  if (call.fresh) {
    const int64_t bytes = picks.outer.count * picks.indices.bounds.size * picks.inner.count * size_of(picks.dtype);
    check(cudaMemsetAsync(picks.table, 0, bytes, context.stream()), "clear a table");
  }
  visit_rule(call, [&]<class Rule>(const Rule& rule) {
    using T = typename Rule::Element;
    // Whole packs of small integers would cost much code for little use.
    constexpr int kWide = std::is_integral_v<T> ? std::min(kPackSize<T>, 4) : kPackSize<T>;
    const bool wide = widest_access(picks) >= kWide * int64_t{sizeof(T)};
    (wide ? combine_picks<Rule, kWide> : combine_picks<Rule, 1>)(context, rule, call, destinations, level);
  });
}

}  // namespace reel::cuda
