// Chooses the route of a scatter, and holds the simplest one.
#include <reel/cuda/kernels.h>
#include <reel/cuda/scatter.h>

namespace reel::cuda {
namespace {

constexpr int kValuesPerThread = 4;

template <class Rule, class Index, class T = typename Rule::Element>
__global__ void __launch_bounds__(kBlockSize)
    scatter_distinct(T* __restrict__ table, const T* __restrict__ values,
                     const __grid_constant__ Pairing<Index> pairing, bool fresh, WriteGuard guard) {
  if (guard.blocks()) return;
  const auto pairs = pairing.template pairs<kValuesPerThread>();
  std::array<T, kValuesPerThread> old{};
  std::array<T, kValuesPerThread> added{};
#pragma unroll
  for (int n = 0; n < kValuesPerThread; ++n) {
    if (pairs[n].valid) added[n] = values[pairs[n].value];
    if (pairs[n].valid && !fresh) old[n] = table[pairs[n].element];
  }
#pragma unroll
  for (int n = 0; n < kValuesPerThread; ++n) {
    if (pairs[n].valid) table[pairs[n].element] = updated<Rule>(old[n], convert<typename Rule::Partial>(added[n]));
  }
}

void scatter_directly(Context& context, const ScatterAddCall& call, const IndexArray& indices) {
  const Picks& picks = call.picks;
  visit_rule(call, [&]<class Rule>() {
    visit_index(is_narrow(picks), [&]<class Index>() {
      using T = typename Rule::Element;
      const Pairing<Index> pairing(picks, indices);
      launch(context, scatter_distinct<Rule, Index>, pairing.template grid<kValuesPerThread>(),
             static_cast<T*>(picks.table), static_cast<const T*>(picks.values), pairing, call.fresh,
             context.write_guard(call.in_place));
    });
  });
}

}  // namespace

void scatter_add(Context& context, const ScatterAddCall& call) {
  const IndexArray indices(context, call.picks.indices);
  if (call.picks.indices.bounds.size == 0) return check_all(context, indices, count_indices(call.picks));
  // Sorting reads every index before anything is written, so it needs no pass to check them.
  if (!call.distinct && !suits_windows(call)) return scatter_sorted(context, call, indices);
  if (call.in_place) check_all(context, indices, count_indices(call.picks));
  if (call.distinct) return scatter_directly(context, call, indices);
  scatter_in_windows(context, call, indices);
}

}  // namespace reel::cuda
