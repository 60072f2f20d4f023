// Sorts along an axis: short lanes by a network in registers, long ones by radix.
#include <reel/cuda/kernels.h>
#include <reel/cuda/network_sort.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>
#include <reel/cuda/radix_sort.h>
#include <reel/cuda/sort.h>

namespace reel::cuda {
namespace {

/// Entries in each thread. More need fewer shuffles, and more registers.
constexpr int kSlots = 8;
/// A network's cost for each element grows with the square of the length's logarithm, and here meets the radix sort's.
constexpr int kLongestNetwork = 4096;
/// Up to this length a block takes enough adjacent lanes to use whole sectors of an axis that is not the last.
constexpr int kLongestStridedNetwork = 512;
/// Below this many elements, the launches that would transpose longer lanes cost more than they save.
constexpr int64_t kFewestToTranspose = 1 << 19;

/// Each block sorts `teams` lanes, each with a team of its threads.
struct NetworkPlan {
  int64_t lanes;
  int length, teams;
  int keep;  ///< The length of a lane of results.
  bool descending;
  Divider<int64_t> inner;
  Divider<int32_t> team_size;
  Divider<int32_t> adjacent;  ///< The extent along which a block's results are adjacent: `keep`, or else `teams`.
};

template <class T>
__global__ void __launch_bounds__(kLongestNetwork / kSlots)
    sort_by_network(int64_t* __restrict__ indices, T* __restrict__ values, const T* __restrict__ in,
                    const __grid_constant__ NetworkPlan plan) {
  using Key = SortKey<T>;
  __shared__ int64_t lane_starts[kBlockSize];
  __shared__ int64_t result_starts[kBlockSize];
  const int team_size = plan.team_size.divisor();
  const int64_t inner = plan.inner.divisor();
  const auto [team, member] = plan.team_size.divide(thread_in_block());
  const int64_t first_lane = int64_t{blockIdx.x} * plan.teams;
  const int teams = static_cast<int>(std::min<int64_t>(plan.teams, plan.lanes - first_lane));
  const auto [o, i] = plan.inner.divide(first_lane + std::min(team, teams - 1));
  const int64_t lane_start = o * plan.length * inner + i;
  if (member == 0) {
    lane_starts[team] = lane_start;
    result_starts[team] = o * plan.keep * inner + i;
  }

  // Entries may start in any place, so adjacent threads read adjacent elements.
  std::array<T, kSlots> read;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) read[n] = in[lane_start + std::min(n * team_size + member, plan.length - 1) * inner];
  std::array<Entry<Key>, kSlots> entries;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) {
    const int position = n * team_size + member;
    const Key key = position < plan.length ? directed_key(read[n], plan.descending) : std::numeric_limits<Key>::max();
    entries[n] = Entry<Key>::of(key, static_cast<uint16_t>(position));
  }
  SortingNetwork<Entry<Key>, kSlots>(member, team_size, dynamic_shared<Entry<Key>>()).sort(entries);

  Pack<uint16_t, kSlots> sorted;
#pragma unroll
  for (int n = 0; n < kSlots; ++n) sorted[n] = entries[n].position();
  uint16_t* const positions = dynamic_shared<uint16_t>();
  store_pack(positions + thread_in_block() * kSlots, sorted);
  __syncthreads();

#pragma unroll 4
  for (int n = thread_in_block(); n < plan.teams * plan.keep; n += static_cast<int>(blockDim.x)) {
    const auto [slow, fast] = plan.adjacent.divide(n);
    const int lane = inner == 1 ? slow : fast;
    const int rank = inner == 1 ? fast : slow;
    if (lane >= teams) continue;
    const int64_t position = positions[lane * team_size * kSlots + rank];
    const int64_t to = result_starts[lane] + rank * inner;
    indices[to] = position;
    if (values != nullptr) values[to] = in[lane_starts[lane] + position * inner];
  }
}

template <class T>
void sort_short(Context& context, const SortCall& call, int64_t keep) {
  const auto [outer, length, inner] = call.lanes;
  const int team_size = network_team_size(length, kSlots);
  const int teams = std::max(kBlockSize / team_size, 1);
  const NetworkPlan plan{.lanes = outer * inner,
                         .length = static_cast<int>(length),
                         .teams = teams,
                         .keep = static_cast<int>(keep),
                         .descending = call.descending,
                         .inner = Divider<int64_t>(inner),
                         .team_size = Divider<int32_t>(team_size),
                         .adjacent = Divider<int32_t>(inner == 1 ? keep : teams)};
  const int threads = teams * team_size;
  const int64_t slot_bytes = team_size > kWarpSize ? sizeof(Entry<SortKey<T>>) : sizeof(uint16_t);
  launch(context, sort_by_network<T>, {divide_up(plan.lanes, teams), threads, slot_bytes * threads * kSlots},
         call.indices, static_cast<T*>(call.values), static_cast<const T*>(call.in.data), plan);
}

template <class T>
struct ValueKeys {
  const T* values;
  bool descending;

  REEL_DEVICE T read(int64_t position) const { return values[position]; }
  REEL_DEVICE SortKey<T> key(T value, int64_t /*position*/) const { return directed_key(value, descending); }
};

/// For lanes that are contiguous.
template <class T>
void sort_long(Context& context, const SortCall& call) {
  using Encoding = RadixResults::Encoding;
  const RadixResults results{.positions = call.indices,
                             .values = call.values,
                             .value_bytes = call.values != nullptr ? int{sizeof(T)} : 0,
                             .encoding = !std::is_integral_v<T> ? Encoding::floating
                                         : std::is_signed_v<T>  ? Encoding::signed_integer
                                                                : Encoding::unsigned_integer,
                             .descending = call.descending,
                             .in = call.in.data};
  RadixSort<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(context, call.lanes.outer, call.lanes.length,
                                                                    8 * sizeof(T))
      .run(ValueKeys<T>{static_cast<const T*>(call.in.data), call.descending}, results);
}

/// Copies [outer, length, inner] to [outer, inner, length].
void transpose(Context& context, void* out, void* in, DType dtype, const Lanes& lanes) {
  CopyCall call{{out, dtype}, {in, dtype}, {}, false};
  call.loop.add_outer(lanes.length, {1, lanes.inner});
  call.loop.add_outer(lanes.inner, {lanes.length, 1});
  call.loop.add_outer(lanes.outer, {lanes.length * lanes.inner, lanes.length * lanes.inner});
  copy(context, call);
}

void sort_transposed(Context& context, const SortCall& call) {
  const auto [outer, length, inner] = call.lanes;
  const DType dtype = call.in.dtype;
  const int64_t count = outer * length * inner;
  const auto in = context.scratch<std::byte>(count * size_of(dtype));
  const auto values = context.scratch<std::byte>(call.values != nullptr ? count * size_of(dtype) : 0);
  const auto indices = context.scratch<int64_t>(count);
  transpose(context, in.data(), call.in.data, dtype, call.lanes);
  sort(context, {{in.data(), dtype}, values.data(), indices.data(), {outer * inner, length, 1}, call.descending});
  if (call.values != nullptr) transpose(context, call.values, values.data(), dtype, {outer, inner, length});
  transpose(context, call.indices, indices.data(), int64, {outer, inner, length});
}

}  // namespace

bool suits_network(const Lanes& lanes) {
  const auto [outer, length, inner] = lanes;
  if (length > kLongestNetwork) return false;
  return inner == 1 || length <= kLongestStridedNetwork || outer * length * inner < kFewestToTranspose;
}

void sort_in_network(Context& context, const SortCall& call, int64_t keep) {
  visit_ordered(call.in.dtype, [&]<class T>() { sort_short<T>(context, call, keep); });
}

void sort(Context& context, const SortCall& call) {
  if (suits_network(call.lanes)) return sort_in_network(context, call, call.lanes.length);
  if (call.lanes.inner > 1) return sort_transposed(context, call);
  visit_ordered(call.in.dtype, [&]<class T>() { sort_long<T>(context, call); });
}

}  // namespace reel::cuda
