// Bags of rows. Threads stand side by side along a row, and those that share a column form a team. A short bag goes to
// a small team, and a long one to its whole block. So that a huge bag occupies the whole GPU, an earlier launch cuts
// the entries into equal chunks and folds those that lie within one bag.
#include <reel/core/sort_key.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/rows.h>
#include <reel/cuda/team.h>

#include <cmath>

namespace reel::cuda {
namespace {

/// The entries whose rows a thread has in flight.
constexpr int kEntriesAhead = 4;
/// Up to this many entries for each member, a team keeps a bag. More leave its neighbours waiting; fewer make the block
/// meet more often.
constexpr int kLongestShare = 64;
/// The fewest entries of a chunk for each member. More make the chunks cheaper, and leave the ends of a bag longer.
constexpr int kChunkShare = 32;
/// Enough chunks to fill a GPU. This bounds the working memory, and what one block has to join.
constexpr int64_t kMostChunks = 1024;
/// More would spill registers.
constexpr int kChunkBlocksPerMultiprocessor = 4;

/// Each fold turns an element of entry `k` into a state, joins states in any order, and makes a result of the total.
template <class T>
struct WeightedSum {
  using Element = T;
  using State = Accumulation<T>;
  using Result = T;

  static REEL_DEVICE State empty() { return 0; }
  static REEL_DEVICE State take(State sum, T value, State weight, int64_t /*k*/) {
    return std::fma(weight, convert<State>(value), sum);
  }
  static REEL_DEVICE State join(State a, State b) { return a + b; }
  static REEL_DEVICE Result result(State sum, const IndexArray& /*ids*/) { return convert<T>(sum); }
};

template <class T>
struct Winner {
  using Element = T;
  struct State {
    uint64_t key;
    int64_t k;
  };
  using Result = int64_t;

  /// Every float has a larger key.
  static REEL_DEVICE State empty() { return {0, -1}; }
  static REEL_DEVICE State take(State best, T value, Accumulation<T> /*weight*/, int64_t k) {
    return join(best, {sort_key(value), k});
  }
  static REEL_DEVICE State join(State a, State b) { return a.key > b.key || (a.key == b.key && a.k < b.k) ? a : b; }
  static REEL_DEVICE Result result(State best, const IndexArray& ids) {
    return best.k < 0 ? 0 : ids.check(ids.read(best.k), best.k);
  }
};

struct Run {
  int64_t first, end;

  REEL_DEVICE int64_t length() const { return end - first; }
};

/// How the work is shared out. A column is one pack of each row.
struct Plan {
  Plan(const BagCall& call, int pack_size)
      : offsets(call.offsets), bags(call.bags), count(call.count), columns(call.width / pack_size) {
    const auto log2_up = [](int64_t n) { return std::countr_zero(std::bit_ceil<uint64_t>(n)); };
    const int spacing_log2 = log2_up(std::min<int64_t>(columns, kWarpSize));
    const int wanted_log2 = log2_up(count / bags / kEntriesAhead);
    team = {std::min(wanted_log2, log2_up(kWarpSize) - spacing_log2), spacing_log2};
    block = {log2_up(kBlockSize) - spacing_log2, spacing_log2};
    column_groups = static_cast<unsigned>(divide_up(columns, team.spacing()));
    // Few bags of many entries get a block each.
    teams = count / bags > kLongestShare * team.size() ? 1 : kBlockSize / team.span();
    bag_groups = divide_up(bags, teams);
    chunk_log2 = log2_up(std::max<int64_t>(kChunkShare * block.size(), divide_up(count, kMostChunks)));
    chunks = count >> chunk_log2 > 1 ? count >> chunk_log2 : 0;
  }

  Grid grid(int64_t groups) const { return {groups * column_groups, kBlockSize, kBlockSize * kTeamValueBytes}; }

  REEL_DEVICE int64_t group() const { return blockIdx.x / column_groups; }
  /// May be `columns` or more.
  REEL_DEVICE int64_t column() const {
    return int64_t{blockIdx.x % column_groups} * team.spacing() + (thread_in_block() & (team.spacing() - 1));
  }

  REEL_DEVICE int64_t offset(int64_t bag) const { return std::min(std::max<int64_t>(offsets[bag], 0), count); }
  REEL_DEVICE Run entries(int64_t bag) const { return {offset(bag), std::max(offset(bag), offset(bag + 1))}; }

  /// The last bag that starts at or before entry `k`, if the offsets ascend. Every thread of the block must call it.
  REEL_DEVICE int64_t find_bag(int64_t k) const {
    int64_t bag = 0;
    for (int64_t choices = bags; choices > 1;) {
      const int64_t step = divide_up(choices, kBlockSize);
      const int64_t probe = (thread_in_block() + 1) * step;
      const int64_t passed = step * __syncthreads_count(probe < choices && offset(bag + probe) <= k);
      bag += passed;
      choices = std::min(step, choices - passed);
    }
    return bag;
  }

  const int64_t* offsets;
  int64_t bags, count, columns;
  Team team{}, block{};
  unsigned column_groups;  ///< The blocks that take the same entries.
  int teams;               ///< The bags of one block.
  int64_t bag_groups;
  int chunk_log2;
  int64_t chunks;
};

template <class Fold, int N>
struct Bags {
  using T = typename Fold::Element;
  using States = Pack<typename Fold::State, N>;

  static REEL_DEVICE States empty() {
    States states;
#pragma unroll
    for (int i = 0; i < N; ++i) states[i] = Fold::empty();
    return states;
  }

  /// This thread's part of `run`, which `team` shares.
  REEL_DEVICE States take(States states, Run run, Team team) const {
    const int64_t column = plan.column();
    if (column >= plan.columns) return states;
    for (int64_t first = run.first + team.member(); first < run.end; first += kEntriesAhead * team.size()) {
      std::array<int64_t, kEntriesAhead> ids;
      std::array<Accumulation<T>, kEntriesAhead> factors;
      std::array<Pack<T, N>, kEntriesAhead> values{};
      const auto entry = [&](int n) { return first + n * team.size(); };
#pragma unroll
      for (int n = 0; n < kEntriesAhead; ++n) {
        const int64_t k = std::min(entry(n), run.end - 1);
        ids[n] = rows.indices.read(k);
        factors[n] = weights != nullptr ? convert<Accumulation<T>>(weights[k]) : 1;
      }
#pragma unroll
      for (int n = 0; n < kEntriesAhead; ++n) {
        ids[n] = entry(n) < run.end ? rows.indices.check(ids[n], entry(n)) : -1;
        if (ids[n] == skipped) ids[n] = -1;
      }
#pragma unroll
      for (int n = 0; n < kEntriesAhead; ++n) {
        if (ids[n] >= 0) values[n] = rows.template load<N>(ids[n], column);
      }
#pragma unroll
      for (int n = 0; n < kEntriesAhead; ++n) {
        if (ids[n] < 0) continue;
#pragma unroll
        for (int i = 0; i < N; ++i) states[i] = Fold::take(states[i], values[n][i], factors[n], entry(n));
      }
    }
    return states;
  }

  /// This thread's part of the chunks in `run`, which the block shares.
  REEL_DEVICE States take_chunks(Run run) const {
    States states = empty();
    const int64_t column = plan.column();
    if (column >= plan.columns) return states;
#pragma unroll 4
    for (int64_t chunk = run.first + plan.block.member(); chunk < run.end; chunk += plan.block.size()) {
      const States other = totals[chunk * plan.columns + column];
#pragma unroll
      for (int i = 0; i < N; ++i) states[i] = Fold::join(states[i], other[i]);
    }
    return states;
  }

  /// Joins the members' states, and returns whether this thread is the one to store them.
  REEL_DEVICE bool join(States& states, Team team) const {
#pragma unroll
    for (int i = 0; i < N; ++i) states[i] = team.reduce(states[i], [](auto a, auto b) { return Fold::join(a, b); });
    return team.member() == 0 && plan.column() < plan.columns;
  }

  REEL_DEVICE void store(int64_t bag, const States& states) const {
    Pack<typename Fold::Result, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) results[i] = Fold::result(states[i], rows.indices);
    store_pack(out + (bag * plan.columns + plan.column()) * N, results);
  }

  Plan plan;
  typename Fold::Result* out;
  PickedRows<T> rows;
  const T* weights;
  int64_t skipped;
  bool* folded;    ///< By chunk: whether it has `totals`.
  States* totals;  ///< [chunks, columns].
};

template <class Problem>
__global__ void __launch_bounds__(kBlockSize, kChunkBlocksPerMultiprocessor)
    fold_chunks(const __grid_constant__ Problem problem) {
  const Plan& plan = problem.plan;
  const int64_t chunk = plan.group();
  const Run run{chunk << plan.chunk_log2, (chunk + 1) << plan.chunk_log2};
  const Run bag = plan.entries(plan.find_bag(run.first));
  const bool inside = bag.first <= run.first && run.end <= bag.end;
  if (plan.column() == 0 && thread_in_block() == 0) problem.folded[chunk] = inside;
  if (!inside) return;
  auto states = problem.take(Problem::empty(), run, plan.block);
  if (problem.join(states, plan.block)) problem.totals[chunk * plan.columns + plan.column()] = states;
}

/// Every thread of the block must call it.
template <class Problem>
REEL_DEVICE void fold_long_bag(const Problem& problem, int64_t bag) {
  const Plan& plan = problem.plan;
  const Run run = plan.entries(bag);
  Run chunks{((run.first - 1) >> plan.chunk_log2) + 1, std::min(run.end >> plan.chunk_log2, plan.chunks)};
  // Offsets that do not ascend can hide a bag from its chunks.
  bool missing = chunks.length() <= 0;
  for (int64_t chunk = chunks.first + thread_in_block(); chunk < chunks.end; chunk += kBlockSize) {
    missing = missing || !problem.folded[chunk];
  }
  Run covered{chunks.first << plan.chunk_log2, chunks.end << plan.chunk_log2};
  if (__syncthreads_or(missing) != 0) chunks = covered = {run.end, run.end};

  auto states = problem.take_chunks(chunks);
#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    states = problem.take(states, side == 0 ? Run{run.first, covered.first} : Run{covered.end, run.end}, plan.block);
  }
  if (problem.join(states, plan.block)) problem.store(bag, states);
}

template <class Problem>
__global__ void __launch_bounds__(kBlockSize) fold_bags(const __grid_constant__ Problem problem) {
  __shared__ bool is_long[kBlockSize];
  const Plan& plan = problem.plan;
  // Long bags tend to be neighbours, so neighbours go to different blocks.
  const auto bag_of = [&](int team) { return team * plan.bag_groups + plan.group(); };
  const int team = thread_in_block() / plan.team.span();
  const bool has_bag = team < plan.teams && bag_of(team) < plan.bags;
  const Run run = has_bag ? plan.entries(bag_of(team)) : Run{0, 0};
  const Run bagged{plan.offset(0), plan.offset(plan.bags)};
  const bool shares = run.length() > kLongestShare * plan.team.size();

  auto states = problem.take(Problem::empty(), shares ? Run{0, 0} : run, plan.team);
  if (problem.join(states, plan.team) && has_bag && !shares) problem.store(bag_of(team), states);

  // An id must be valid even if it is in no bag.
  const IndexArray& ids = problem.rows.indices;
  for (int64_t k = thread_in_grid(); k < bagged.first; k += threads_in_grid()) ids.check(ids.read(k), k);
  for (int64_t k = bagged.end + thread_in_grid(); k < plan.count; k += threads_in_grid()) ids.check(ids.read(k), k);

  if (thread_in_block() == team * plan.team.span()) is_long[team] = shares;
  if (__syncthreads_or(shares) == 0) return;
  for (int other = 0; other < plan.teams; ++other) {
    if (is_long[other]) fold_long_bag(problem, bag_of(other));
  }
}

template <class Fold, int N, class T = typename Fold::Element>
void fold_all(Context& context, const BagCall& call, const PickedRows<T>& rows) {
  using Problem = Bags<Fold, N>;
  const Plan plan(call, N);
  const auto folded = context.scratch<bool>(plan.chunks);
  const auto totals = context.scratch<typename Problem::States>(plan.chunks * plan.columns);
  const Problem problem{.plan = plan,
                        .out = static_cast<typename Fold::Result*>(call.out),
                        .rows = rows,
                        .weights = static_cast<const T*>(call.weights),
                        .skipped = call.skipped,
                        .folded = folded.data(),
                        .totals = totals.data()};
  if (plan.chunks > 0) launch(context, fold_chunks<Problem>, plan.grid(plan.chunks), problem);
  launch(context, fold_bags<Problem>, plan.grid(plan.bag_groups), problem);
}

}  // namespace

void sum_bags(Context& context, const BagCall& call) {
  visit_floating(call.dtype, [&]<class T>() {
    const PickedRows<T> rows(context, call.table, call.stride, call.ids);
    if (call.winners) return fold_all<Winner<T>, 1>(context, call, rows);
    if (rows.in_packs(call.width) && is_aligned(call.out)) {
      return fold_all<WeightedSum<T>, kPackSize<T>>(context, call, rows);
    }
    fold_all<WeightedSum<T>, 1>(context, call, rows);
  });
}

}  // namespace reel::cuda
