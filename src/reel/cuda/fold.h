// Folds each lane into one state, with no atomics, and then optionally rewrites the lane from that state.
// Reductions, softmax and cross-entropy are all this, with a `Fold` that supplies:
//
//   State, Index, kBatch               what is accumulated; the type of positions; the elements read at a time
//   State empty()                      the state of no elements
//   Lane open(int64_t lane)            whatever locates the lane
//   State take(State, Lane, Batch)     accumulates some elements
//   State combine(State, State)        joins two states
//   State gather(Team, State)          optional: joins a team's states faster than `combine` would
//   State conclude(Lane, State, bool)  finishes the total; one thread per lane is told to write results
//   void emit(Lane, State, Batch)      optional: writes some elements
#pragma once
#include <reel/cuda/pack.h>
#include <reel/cuda/team.h>

namespace reel::cuda {

/// Enough loads in flight to hide the memory's latency, within the 64 registers that the largest block allows.
template <class Wide, class Index>
inline constexpr int kBatchOf = std::max<int>(128 / (sizeof(Wide) * sizeof(Index)), 2);

/// Some of a member's elements: `count` positions, `step` apart.
template <class Index, int kSize>
struct Batch {
  Index first;
  int step, count;

  REEL_DEVICE Index position(int i) const { return first + i * step; }

  /// Unsigned, or the compiler would widen it and keep a 64-bit address for each element in registers.
  REEL_DEVICE std::make_unsigned_t<Index> offset(int i, int64_t stride) const {
    using Unsigned = std::make_unsigned_t<Index>;
    return static_cast<Unsigned>(position(i)) * static_cast<Unsigned>(stride);
  }

  /// The elements of a lane that has the given stride, converted, and `filler` in the places past `count`.
  template <class Wide, class T>
  REEL_DEVICE Pack<Wide, kSize> load(const T* lane, int64_t stride, Wide filler) const {
    // All loads are issued before the first is needed.
    T raw[kSize] = {};
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i < count) raw[i] = lane[offset(i, stride)];
    }
    Pack<Wide, kSize> values;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = i < count ? convert<Wide>(raw[i]) : filler;
    return values;
  }

  /// Writes `value(i)` to each position of a lane.
  template <class T, class Value>
  REEL_DEVICE void store(T* lane, int64_t stride, Value value) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const T converted = convert<T>(value(i));
      if (i < count) lane[offset(i, stride)] = converted;
    }
  }
};

/// Calls `visit` with each of this thread's batches. The parts of a lane take turns.
template <class Index, int kSize, class Visit>
REEL_DEVICE void for_each_batch(const TeamPlan& plan, Visit visit) {
  const auto length = static_cast<Index>(plan.length);
  const Index round = kSize << plan.team.size_log2;
#pragma unroll 1
  for (Index first = plan.part() * round + plan.team.member(); first < length; first += plan.parts * round) {
    const Index left = ((length - first - 1) >> plan.team.size_log2) + 1;
    visit(Batch<Index, kSize>{first, plan.team.size(), left < kSize ? static_cast<int>(left) : kSize});
  }
}

/// Combines `values` as a balanced tree.
template <class T, int kSize, class Combine>
REEL_DEVICE T pairwise(Pack<T, kSize> values, Combine combine) {
#pragma unroll
  for (int i = 0; i < kSize - 1; ++i) values[i] = combine(values[2 * i % kSize], values[(2 * i + 1) % kSize]);
  return values[kSize - 2];
}

template <class Fold>
concept Emits = requires { &Fold::emit; };
template <class Fold>
concept Gathers = requires { &Fold::gather; };

template <class Fold, class State>
REEL_DEVICE State gather_team(const Fold& fold, const Team& team, State state) {
  if constexpr (Gathers<Fold>) {
    return fold.gather(team, state);
  } else {
    return team.reduce(state, [&](State a, State b) { return fold.combine(a, b); });
  }
}

template <class Fold, class Lane, class State>
REEL_DEVICE void emit_lane(const Fold& fold, const TeamPlan& plan, const Lane& lane, const State& total) {
  for_each_batch<typename Fold::Index, Fold::kBatch>(plan, [&](const auto& batch) { fold.emit(lane, total, batch); });
}

/// Does everything if lanes are whole. If they are in parts, it leaves a state for each in `partials`.
template <class Fold>
__global__ void __launch_bounds__(kMostTeamThreads, 1)
    fold_kernel(const __grid_constant__ Fold fold, TeamPlan plan, typename Fold::State* partials) {
  const int64_t number = plan.lane();
  const bool busy = number < plan.lanes;
  const auto lane = fold.open(busy ? number : 0);
  typename Fold::State state = fold.empty();
  if (busy) {
    for_each_batch<typename Fold::Index, Fold::kBatch>(
        plan, [&](const auto& batch) { state = fold.take(state, lane, batch); });
  }
  state = gather_team(fold, plan.team, state);
  if (!busy) return;
  const bool leads = plan.team.member() == 0;
  if (plan.parts > 1) {
    if (leads) partials[number * plan.parts + plan.part()] = state;
    return;
  }
  state = fold.conclude(lane, state, leads);
  if constexpr (Emits<Fold>) emit_lane(fold, plan, lane, state);
}

/// Concludes lanes from their partial states, and leaves each total in the place of the first.
template <class Fold>
__global__ void __launch_bounds__(kMostTeamThreads, 1)
    merge_kernel(const __grid_constant__ Fold fold, TeamPlan plan, typename Fold::State* partials) {
  const int64_t number = plan.lane();
  typename Fold::State state = fold.empty();
  for (int part = plan.team.member(); number < plan.lanes && part < plan.length; part += plan.team.size()) {
    state = fold.combine(state, partials[number * plan.length + part]);
  }
  state = gather_team(fold, plan.team, state);
  if (number < plan.lanes && plan.team.member() == 0) {
    partials[number * plan.length] = fold.conclude(fold.open(number), state, true);
  }
}

template <class Fold>
__global__ void __launch_bounds__(kMostTeamThreads, 1)
    emit_kernel(const __grid_constant__ Fold fold, TeamPlan plan, const typename Fold::State* partials) {
  const int64_t number = plan.lane();
  if (number >= plan.lanes) return;
  const typename Fold::State total = partials[number * plan.parts];
  emit_lane(fold, plan, fold.open(number), total);
}

/// `along` is as in TeamPlan.
template <class Fold>
void run_fold(Context& context, const Fold& fold, int64_t lanes, int64_t length, bool along) {
  const TeamPlan plan(lanes, length, along, Fold::kBatch);
  const auto partials = context.scratch<typename Fold::State>(plan.parts > 1 ? lanes * plan.parts : 0);
  launch(context, fold_kernel<Fold>, plan.grid(), fold, plan, partials.data());
  if (plan.parts == 1) return;
  const TeamPlan merging(lanes, plan.parts, /*along=*/true, /*batch=*/2, /*may_split=*/false);
  launch(context, merge_kernel<Fold>, merging.grid(), fold, merging, partials.data());
  if constexpr (Emits<Fold>) launch(context, emit_kernel<Fold>, plan.grid(), fold, plan, partials.data());
}

/// The offset of the first element of a lane of a row-major array. Its elements are `lanes.inner` apart.
REEL_DEVICE int64_t lane_start(const Lanes& lanes, int64_t lane) {
  const int64_t outer = lanes.inner == 1 ? lane : lane / lanes.inner;
  return outer * (lanes.length - 1) * lanes.inner + lane;
}

}  // namespace reel::cuda
