// Chooses the route of a scatter, and holds the two for distinct targets.
#include <reel/cuda/kernels.h>
#include <reel/cuda/scatter.h>

#include <optional>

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

/// A block's share of a permutation: 2 to the power of `column_bits` adjacent lanes, whole.
struct Strip {
  static constexpr int kThreads = 1024;

  int length, column_bits;
  int64_t inner;
  Divider<int64_t> across;  ///< The strips of one outer position.
  int64_t count, bytes;
};

/// Scattered writes of part of a sector are several times slower than whole ones, so lanes that fit are permuted in
/// shared memory. That pays only if they are too long for a warp's writes to meet, and enough to occupy the GPU.
std::optional<Strip> plan_strips(const Context& context, const Picks& picks) {
  constexpr int64_t kSectorBytes = 32;
  const int64_t element_bytes = size_of(picks.dtype);
  const int64_t inner = picks.inner.count;
  const int64_t fitting = context.shared_bytes_limit() / (picks.count * element_bytes);
  const bool is_permutation = picks.per_element && picks.count == picks.indices.bounds.size;
  if (!is_permutation || picks.count < Strip::kThreads || fitting < std::min<int64_t>(inner, 2)) return {};
  const int column_bits =
      std::countr_zero(std::bit_floor<uint64_t>(std::min({fitting, inner, kSectorBytes / element_bytes})));
  const int64_t across = divide_up(inner, 1 << column_bits);
  if (4 * picks.outer.count * across < context.multiprocessors()) return {};
  return Strip{static_cast<int>(picks.count),
               column_bits,
               inner,
               Divider<int64_t>(across),
               picks.outer.count * across,
               picks.count * element_bytes << column_bits};
}

template <class Rule, class T = typename Rule::Element>
__global__ void __launch_bounds__(Strip::kThreads, 1)
    permute_strips(T* __restrict__ table, const T* __restrict__ values, const __grid_constant__ IndexArray indices,
                   const __grid_constant__ TableLayout<int64_t> layout, Strip strip, Rule rule, bool fresh,
                   WriteGuard guard) {
  constexpr int kAhead = sizeof(T) > 8 ? 2 : kValuesPerThread;  // More would spill registers.
  if (guard.blocks()) return;
  const auto [o, number] = strip.across.divide(blockIdx.x);
  const int column = thread_in_block() & ((1 << strip.column_bits) - 1);
  const int first_row = thread_in_block() >> strip.column_bits;
  const int leap = Strip::kThreads >> strip.column_bits;
  const int64_t i = (number << strip.column_bits) + column;
  const int length = i < strip.inner ? strip.length : 0;
  const int64_t first_value = o * strip.length * strip.inner + i;
  T* const lane = dynamic_shared<T>() + column;

  for (int first = first_row; first < length; first += kAhead * leap) {
    const auto position = [&](int n) { return first_value + std::min(first + n * leap, length - 1) * strip.inner; };
    std::array<T, kAhead> read;
    std::array<int64_t, kAhead> rows;
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      read[n] = values[position(n)];
      rows[n] = indices.read(position(n));
    }
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      const int64_t row = indices.check(rows[n], position(n));
      if (row >= 0 && first + n * leap < length) lane[row << strip.column_bits] = read[n];
    }
  }
  __syncthreads();

  const int64_t origin = layout.lane(o, i);
  for (int row = first_row; row < length; row += leap) {
    T& element = table[origin + row * layout.stride];
    element = rule.update(fresh || rule.assigns() ? T{} : element,
                          convert<typename Rule::Partial>(lane[row << strip.column_bits]));
  }
}

void permute(Context& context, const ScatterCall& call, const IndexArray& indices) {
  const Picks& picks = call.picks;
  const std::optional<Strip> strip = plan_strips(context, picks);
  const WriteGuard guard = context.write_guard(call.in_place);
  visit_rule(call, [&]<class Rule>(const Rule& rule) {
    auto* const table = static_cast<typename Rule::Element*>(picks.table);
    const auto* const values = static_cast<const typename Rule::Element*>(picks.values);
    if (strip) {
      return launch(context, permute_strips<Rule>, {strip->count, Strip::kThreads, strip->bytes}, table, values,
                    indices, TableLayout<int64_t>(picks), *strip, rule, call.fresh, guard);
    }
    visit_index(is_narrow(picks), [&]<class Index>() {
      const Pairing<Index> pairing(picks, indices);
      launch(context, scatter_distinct<Rule, Index>, pairing.template grid<kValuesPerThread>(), table, values, pairing,
             rule, call.fresh, guard);
    });
  });
}

/// An assignment moves bits, so it takes them as the widest integers that it can. Only the rule for complex numbers,
/// which never converts them, is left with elements that no integer holds.
ScatterCall as_integers(ScatterCall call) {
  const int64_t bytes = std::min(widest_access(call.picks), size_of(int64));
  if (bytes < size_of(call.picks.dtype)) return call;
  call.picks = in_words(call.picks, bytes);
  call.picks.dtype = bytes == 1 ? int8 : bytes == 2 ? int16 : bytes == 4 ? int32 : int64;
  return call;
}

void route(Context& context, const ScatterCall& call) {
  const IndexArray indices(context, call.picks.indices);
  if (call.picks.indices.bounds.size == 0) return check_all(context, indices, count_indices(call.picks));
  // Sorting reads every index before anything is written, so it needs no pass to check them.
  if (!call.distinct && !suits_windows(call)) return scatter_sorted(context, call, indices);
  if (call.in_place) check_all(context, indices, count_indices(call.picks));
  if (call.distinct) return permute(context, call, indices);
  scatter_in_windows(context, call, indices);
}

// The sort costs far more than one more pass over the values, so the routes need not know of the scale.
void route_scaled(Context& context, ScatterCall call) {
  const DType dtype = call.picks.dtype;
  const int64_t count = count_values(call.picks);
  const Scratch<std::byte> scaled = context.scratch<std::byte>(count * size_of(dtype));
  MapCall multiply{Formula::multiply,
                   dtype,
                   false,
                   {Buffer{scaled.data(), dtype}, {call.picks.values, dtype}, {nullptr, dtype}},
                   {},
                   {}};
  if (dtype == float32) {
    multiply.constants[2] = std::bit_cast<Constant>(std::array<float, 4>{static_cast<float>(call.scale)});
  } else {
    multiply.constants[2] = std::bit_cast<Constant>(std::array<double, 2>{call.scale});
  }
  multiply.loop.add_outer(count, {1, 1, 0, 0});
  map(context, multiply);
  call.picks.values = scaled.data();
  route(context, call);
}

}  // namespace

void scatter(Context& context, const ScatterCall& call) {
  if (call.scale != 1) return route_scaled(context, call);
  call.combine == Combine::assign ? route(context, as_integers(call)) : route(context, call);
}

}  // namespace reel::cuda
