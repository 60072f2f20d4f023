// The gradients of attention, in two launches of one kernel: blocks own queries in the first, and keys in the second.
// Each computes the weights again. That takes seven products where five would do with atomic sums, and gives the same
// bits on every run.
#include <reel/cuda/attention_tiles.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

/// The most that the registers hold. A block of keys keeps two sums, and so has room for fewer rows.
template <class T, int kWidth, bool kByKeys>
constexpr int kStrips = sizeof(T) < 8 && sizeof(T) * kWidth <= 128 && !kByKeys ? 2 : 1;
template <class T, int kWidth>
constexpr int kColumns = sizeof(T) < 8 && sizeof(T) * kWidth <= 256 ? 32 : 16;

template <class T, int kWidth, bool kByKeys>
using GradientTiling = Tiling<T, kWidth, kStrips<T, kWidth, kByKeys>, kColumns<T, kWidth>, kByKeys>;

/// What the first launch leaves for the second about each query.
template <class Wide>
struct alignas(kPackBytes) Facts {
  Wide shift, inverse;
  Wide mean;  ///< Of the weights' gradients, under the weights.
  Wide unused;
};

/// Queries and keys are the first matrices, whose dot products are the scores. The result's gradient and the values are
/// the second, whose dot products are the weights' gradients.
template <class Tiles>
struct alignas(kPackBytes) Room {
  typename Tiles::Element own[2][Tiles::kRows * Tiles::kRow];
  typename Tiles::Element passing[2][2][Tiles::kColumns * Tiles::kRow];  ///< By buffer, then by matrix.
  Facts<typename Tiles::Wide> facts[2][Tiles::kColumns];
  Loop<Attention::kParts>::Offsets offsets;  ///< The head's. Registers are too scarce for them.
};

template <class Wide>
struct Plan {
  int slices;
  unsigned row_blocks;
  bool in_packs;
  Facts<Wide>* facts;  ///< [heads, queries].
  Wide* score_gradient;
};

/// The threads of a quad work together. A query past the last gets weights of zero.
template <class T, class Wide = Accumulation<T>>
REEL_DEVICE Facts<Wide> facts_of(const Attention& call, int64_t head, int64_t query, HeadMatrix<T> out,
                                 HeadMatrix<T> gradient, bool in_packs) {
  Facts<Wide> facts{};
  const auto add_products = [&]<int kPack>() {
#pragma unroll 2
    for (int64_t i = thread_in_quad() * kPack; i < out.width; i += 4 * kPack) {
      const Pack<T, kPack> left = load_pack<kPack>(out.data + query * out.pitch + i);
      const Pack<T, kPack> right = load_pack<kPack>(gradient.data + query * gradient.pitch + i);
#pragma unroll
      for (int j = 0; j < kPack; ++j)
        facts.mean = std::fma(convert<Wide>(left[j]), convert<Wide>(right[j]), facts.mean);
    }
  };
  if (query < call.queries) {
    const Wide* const statistics = static_cast<const Wide*>(call.statistics) + 2 * (head * call.queries + query);
    facts.shift = statistics[0];
    facts.inverse = statistics[1];
    in_packs ? add_products.template operator()<kPackSize<T>>() : add_products.template operator()<1>();
  }
  facts.mean = sum_in_quad(facts.mean);
  return facts;
}

template <class Tiles, class T = typename Tiles::Element, class Wide = typename Tiles::Wide>
__global__ void __launch_bounds__(kAttentionThreads, kResidentBlocks)
    differentiate(const __grid_constant__ Attention call, const __grid_constant__ Plan<Wide> plan) {
  using Corner = typename Tiles::Corner;
  using Scores = typename Tiles::Scores;
  constexpr bool kByKeys = Tiles::kByKeys;
  constexpr auto kOwnFirst = kByKeys ? Attention::key : Attention::query;
  constexpr auto kOwnSecond = kByKeys ? Attention::value : Attention::out_gradient;
  constexpr auto kPassingFirst = kByKeys ? Attention::query : Attention::key;
  constexpr auto kPassingSecond = kByKeys ? Attention::out_gradient : Attention::value;

  Room<Tiles>& room = *dynamic_shared<Room<Tiles>>();
  // A block of keys meets the queries of every member of its group.
  const int members = kByKeys ? static_cast<int>(call.group) : 1;
  const int slice = blockIdx.x % plan.slices;
  const unsigned row_block = blockIdx.x / plan.slices % plan.row_blocks;
  const int64_t head = int64_t{blockIdx.x / plan.slices / plan.row_blocks} * members;
  // The rows with the most work start first.
  const int64_t first = int64_t{kByKeys ? row_block : plan.row_blocks - 1 - row_block} * Tiles::kRows;
  const int64_t own = first + warp_in_block() * Tiles::kWarpRows;
  const int own_start = warp_in_block() * Tiles::kWarpRows * Tiles::kRow;
  if (thread_in_block() == 0) room.offsets = call.heads.offsets(head);
  __syncthreads();
  const auto offset_of = [&](Attention::Part part, int member) {
    return room.offsets[part] + member * call.heads.strides[0][part];
  };
  const auto matrix = [&]<Attention::Part kPart>(int member = 0) {
    return matrix_of<T, kPart>(call, offset_of(kPart, member));
  };
  const int64_t begin = kByKeys && call.causal ? first : 0;
  const int64_t end = kByKeys ? call.queries : std::min(call.keys, call.causal ? first + Tiles::kRows : call.keys);

  // The block's own slice comes last, and so stays for the weighted sums.
  const auto slice_at = [&](int part) { return slice + 1 + part - (slice + 1 + part < plan.slices ? 0 : plan.slices); };
  const auto fetch = [&](int buffer, int member, int64_t column, int part) {
    Tiles::template fetch<Tiles::kColumns>(room.passing[buffer][0], matrix.template operator()<kPassingFirst>(member),
                                           column, slice_at(part), plan.in_packs);
    Tiles::template fetch<Tiles::kColumns>(room.passing[buffer][1], matrix.template operator()<kPassingSecond>(member),
                                           column, slice_at(part), plan.in_packs);
    constexpr int kPacks = sizeof(Facts<Wide>) / kPackBytes;
    if (const int i = thread_in_block(); kByKeys && i < Tiles::kColumns * kPacks) {
      const bool is_present = column + i / kPacks < call.queries;
      const auto* const facts = reinterpret_cast<const uint4*>(plan.facts + (head + member) * call.queries + column);
      start_copy(reinterpret_cast<uint4*>(room.facts[buffer]) + i, facts + (is_present ? i : 0), is_present);
    }
  };
  if (begin < end) fetch(0, 0, begin, 0);

  Facts<Wide> own_facts[Tiles::kLines];
  if constexpr (!kByKeys) {
#pragma unroll
    for (int line = 0; line < Tiles::kLines; ++line) {
      const int64_t query = own + Scores::row_of(line);
      own_facts[line] = facts_of(call, head, query, matrix.template operator()<Attention::out>(),
                                 matrix.template operator()<Attention::out_gradient>(), plan.in_packs);
      if (slice == 0 && thread_in_quad() == 0 && query < call.queries) {
        plan.facts[head * call.queries + query] = own_facts[line];
      }
    }
  }

  typename Tiles::Sums first_gradient, value_gradient;
  int buffer = 1, member = 0;
  for (int64_t column = begin; column < end && member < members;) {
    const Corner corner = kByKeys ? Corner{column, own} : Corner{own, column};
    const bool is_in_sight = Tiles::is_in_sight(call, corner);
    const bool may_hide = Tiles::may_hide(call, kByKeys ? Corner{column, first} : Corner{first, column});
    const bool ends_member = column + Tiles::kColumns >= end;
    const int next_member = member + int{ends_member};
    const int64_t next_column = ends_member ? begin : column + Tiles::kColumns;
    Scores weights, slopes;
    bool is_tainted = false;
#pragma unroll 1
    for (int part = 0; part < plan.slices; ++part) {
      if (plan.slices > 1 || (column == begin && member == 0)) {
        __syncthreads();
        Tiles::template fetch<Tiles::kRows>(room.own[0], matrix.template operator()<kOwnFirst>(), first, slice_at(part),
                                            plan.in_packs);
        Tiles::template fetch<Tiles::kRows>(room.own[1], matrix.template operator()<kOwnSecond>(), first,
                                            slice_at(part), plan.in_packs);
      }
      buffer ^= 1;
      finish_copies();
      const bool is_last = part + 1 == plan.slices;
      is_tainted = __syncthreads_or(is_last && may_hide &&
                                    (Tiles::fetched_nonfinite(room.passing[buffer][0]) ||
                                     (kByKeys && Tiles::fetched_nonfinite(room.passing[buffer][1]))));
      if (!is_last || next_member < members) {
        fetch(buffer ^ 1, is_last ? next_member : member, is_last ? next_column : column, is_last ? 0 : part + 1);
      }
      if (!is_in_sight) continue;
      add_dots<Tiles::kWidth>(weights, room.own[0] + own_start, room.passing[buffer][0]);
      add_dots<Tiles::kWidth>(slopes, room.own[1] + own_start, room.passing[buffer][1]);
    }

    if (is_in_sight) {
      Tiles::score(weights, call, offset_of(Attention::mask, member), corner, &room + 1);
      const auto finish = [&](const auto& is_kept, Wide kept_scale) {
        weights.each([&](Wide& weight, int line, int place) {
          const Facts<Wide> facts = kByKeys ? room.facts[buffer][Scores::column_of(place)] : own_facts[line];
          // The forward pass may have summed the score in another order, and found it a little smaller.
          const Wide excess = weight - facts.shift;
          weight = power_of_two(excess > 0 ? 0 : excess) * facts.inverse;
          Wide& slope = slopes.at(line, place);
          slope = weight == 0 ? 0 : weight * ((is_kept(line, place) ? slope * kept_scale : 0) - facts.mean);
          if (!is_kept(line, place)) weight = 0;
        });
      };
      if (call.dropout.is_on) {
        finish(typename Tiles::Kept(call, head + member, corner), static_cast<Wide>(call.dropout.kept_scale));
      } else {
        finish([](int /*line*/, int /*place*/) { return true; }, 1);
      }
      if (!kByKeys && plan.score_gradient != nullptr && slice == 0) {
        const int rows = part_within(call.queries, own, Tiles::kWarpRows);
        const int columns = part_within(call.keys, column, Tiles::kColumns);
        Wide* const start = plan.score_gradient + (head * call.queries + own) * call.keys + column;
        slopes.each([&](Wide slope, int line, int place) {
          const int row = Scores::row_of(line), key = Scores::column_of(place);
          if (row < rows && key < columns) start[row * call.keys + key] = slope;
        });
      }
    }
    if (is_tainted) {
      Tiles::quarantine(room.passing[buffer][0], slopes);
      if constexpr (kByKeys) Tiles::quarantine(room.passing[buffer][1], weights);
    }
    if (is_in_sight) {
      if constexpr (kByKeys) add_weighted(value_gradient, weights, room.passing[buffer][1]);
      add_weighted(first_gradient, slopes, room.passing[buffer][0]);
    }
    member = next_member;
    column = next_column;
  }

  constexpr auto kFirstGradient = kByKeys ? Attention::key_gradient : Attention::query_gradient;
  Tiles::write(
      first_gradient, [&](int /*line*/) { return static_cast<Wide>(call.scale); }, room.own[0] + own_start,
      matrix.template operator()<kFirstGradient>(), own, slice, plan.in_packs);
  if constexpr (kByKeys) {
    Tiles::write(
        value_gradient, [&](int /*line*/) { return static_cast<Wide>(call.dropout.kept_scale); },
        room.own[1] + own_start, matrix.template operator()<Attention::value_gradient>(), own, slice, plan.in_packs);
  }
}

template <class Tiles>
bool launch_gradient(Context& context, const AttentionGradientCall& gradient, void* facts, bool is_last) {
  using Wide = typename Tiles::Wide;
  const Attention& call = gradient.attention;
  const int64_t shared_bytes = Tiles::template shared_bytes<Room<Tiles>>(call);
  if (!is_last && shared_bytes > context.shared_bytes_limit()) return false;
  const Plan<Wide> plan{static_cast<int>(divide_up(std::max(call.key_width, call.value_width), Tiles::kWidth)),
                        static_cast<unsigned>(divide_up(Tiles::kByKeys ? call.keys : call.queries, Tiles::kRows)),
                        lies_in_packs(call), static_cast<Facts<Wide>*>(facts),
                        static_cast<Wide*>(gradient.score_gradient)};
  const int64_t heads = call.heads.count / (Tiles::kByKeys ? call.group : 1);
  launch(context, differentiate<Tiles>, {heads * plan.row_blocks * plan.slices, kAttentionThreads, shared_bytes}, call,
         plan);
  return true;
}

}  // namespace

void attention_gradient(Context& context, const AttentionGradientCall& call) {
  const Attention& problem = call.attention;
  const int64_t facts_bytes = problem.dtype == float64 ? sizeof(Facts<double>) : sizeof(Facts<float>);
  const auto facts = context.scratch<std::byte>(problem.heads.count * problem.queries * facts_bytes);
  visit_attention_kernel(problem, [&]<class T, int kWidth>(bool is_last) {
    return launch_gradient<GradientTiling<T, kWidth, false>>(context, call, facts.data(), is_last);
  });
  visit_attention_kernel(problem, [&]<class T, int kWidth>(bool is_last) {
    return launch_gradient<GradientTiling<T, kWidth, true>>(context, call, facts.data(), is_last);
  });
}

}  // namespace reel::cuda
