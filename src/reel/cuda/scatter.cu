// Chooses the route of a scatter, and holds the simplest one.
#include <reel/cuda/kernels.h>
#include <reel/cuda/scatter.h>

namespace reel::cuda {
namespace {

constexpr int kValuesPerThread = 4;

template <class Rule, class Index, class T = typename Rule::Element>
__global__ void __launch_bounds__(kBlockSize)
    scatter_distinct(T* __restrict__ table, const T* __restrict__ values,
                     const __grid_constant__ Pairing<Index> pairing, Rule rule, bool fresh, WriteGuard guard) {
  if (guard.blocks()) return;
  const auto pairs = pairing.template pairs<kValuesPerThread>();
  std::array<T, kValuesPerThread> old{};
  std::array<T, kValuesPerThread> added{};
#pragma unroll
  for (int n = 0; n < kValuesPerThread; ++n) {
    if (pairs[n].valid) added[n] = values[pairs[n].value];
    if (pairs[n].valid && !fresh && !rule.assigns()) old[n] = table[pairs[n].element];
  }
#pragma unroll
  for (int n = 0; n < kValuesPerThread; ++n) {
    if (pairs[n].valid) table[pairs[n].element] = rule.update(old[n], convert<typename Rule::Partial>(added[n]));
  }
}

void scatter_directly(Context& context, const ScatterAddCall& call, const IndexArray& indices) {
  const Picks& picks = call.picks;
  visit_rule(call, [&]<class Rule>(const Rule& rule) {
    visit_index(is_narrow(picks), [&]<class Index>() {
      using T = typename Rule::Element;
      const Pairing<Index> pairing(picks, indices);
      launch(context, scatter_distinct<Rule, Index>, pairing.template grid<kValuesPerThread>(),
             static_cast<T*>(picks.table), static_cast<const T*>(picks.values), pairing, rule, call.fresh,
             context.write_guard(call.in_place));
    });
  });
}

/// An assignment moves bits, so it takes them as the widest integers that it can. Only the rule for complex numbers,
/// which never converts them, is left with elements that no integer holds.
ScatterAddCall as_integers(ScatterAddCall call) {
  const int64_t bytes = std::min(widest_access(call.picks), size_of(int64));
  if (bytes < size_of(call.picks.dtype)) return call;
  call.picks = in_words(call.picks, bytes);
  call.picks.dtype = bytes == 1 ? int8 : bytes == 2 ? int16 : bytes == 4 ? int32 : int64;
  return call;
}

void route(Context& context, const ScatterAddCall& call) {
  const IndexArray indices(context, call.picks.indices);
  if (call.picks.indices.bounds.size == 0) return check_all(context, indices, count_indices(call.picks));
  // Sorting reads every index before anything is written, so it needs no pass to check them.
  if (!call.distinct && !suits_windows(call)) return scatter_sorted(context, call, indices);
  if (call.in_place) check_all(context, indices, count_indices(call.picks));
  if (call.distinct) return scatter_directly(context, call, indices);
  scatter_in_windows(context, call, indices);
}

}  // namespace

void scatter_add(Context& context, const ScatterAddCall& call) {
  call.combine == Combine::assign ? route(context, as_integers(call)) : route(context, call);
}

}  // namespace reel::cuda
