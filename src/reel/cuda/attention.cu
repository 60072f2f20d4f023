// Attention by tiles, with a running maximum and sum for each query. Where the queries alone would leave the card idle,
// as in decoding, the keys are cut into splits, and a second kernel merges their results.
#include <reel/cuda/attention_tiles.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

/// Two strips of queries halve the reads of shared memory, and longer tiles pass fewer barriers. Both take registers.
template <class T, int kWidth>
constexpr int kStrips = sizeof(T) < 8 && sizeof(T) * kWidth <= 256 ? 2 : 1;
template <class T, int kWidth>
constexpr int kColumns = sizeof(T) == 8 ? 16 : (sizeof(T) == 2 && kWidth <= 64 ? 64 : 32);

template <class T, int kWidth>
using ForwardTiling = Tiling<T, kWidth, kStrips<T, kWidth>, kColumns<T, kWidth>>;

template <class Tiles>
struct alignas(kPackBytes) Room {
  typename Tiles::Element queries[Tiles::kRows * Tiles::kRow];
  typename Tiles::Element keys[2][Tiles::kColumns * Tiles::kRow], values[2][Tiles::kColumns * Tiles::kRow];
  // Registers are too scarce for the head's offsets, and for the split, which only the last step needs.
  Loop<Attention::kParts>::Offsets offsets;
  int split;
};

template <class Wide>
struct Plan {
  int key_slices, value_slices, splits;
  unsigned row_blocks;
  int64_t split_keys;
  bool in_packs;
  /// With several splits, [heads, queries, splits] of the unscaled totals, then their maximum and their sum.
  Wide* partials;
};

template <class Wide>
REEL_DEVICE Wide inverse_or_zero(Wide sum) {
  return sum == 0 ? 0 : 1 / sum;
}

template <class Wide>
REEL_DEVICE void keep_statistics(const Attention& call, int64_t row, Wide maximum, Wide inverse) {
  if (call.statistics == nullptr) return;
  static_cast<Wide*>(call.statistics)[2 * row] = shift_for(maximum);
  static_cast<Wide*>(call.statistics)[2 * row + 1] = inverse;
}

/// The state of a thread's lines. Until the end, each thread of a quad has only its own part of a sum.
template <class Tiles>
struct Softmax {
  using Wide = typename Tiles::Wide;

  Wide maxima[Tiles::kLines], sums[Tiles::kLines] = {};
  typename Tiles::Sums totals;

  REEL_DEVICE Softmax() {
#pragma unroll
    for (Wide& maximum : maxima) maximum = -kInfinity<Wide>;
  }

  /// Turns scores into weights, and brings what came before to the same maxima.
  REEL_DEVICE void weigh(typename Tiles::Scores& scores) {
    Wide shifts[Tiles::kLines], decays[Tiles::kLines];
#pragma unroll
    for (int line = 0; line < Tiles::kLines; ++line) shifts[line] = maxima[line];
    scores.each([&](Wide score, int line, int /*place*/) { shifts[line] = std::fmax(shifts[line], score); });
#pragma unroll
    for (int line = 0; line < Tiles::kLines; ++line) {
      Wide maximum = std::fmax(shifts[line], shuffle_xor(shifts[line], 1));
      maximum = std::fmax(maximum, shuffle_xor(maximum, 2));
      shifts[line] = shift_for(maximum);
      decays[line] = power_of_two(maxima[line] - shifts[line]);
      maxima[line] = maximum;
      sums[line] *= decays[line];
    }
    totals.each([&](Wide& total, int line, int /*place*/) { total *= decays[line]; });
    scores.each([&](Wide& x, int line, int /*place*/) {
      x = power_of_two(x - shifts[line]);
      sums[line] += x;
    });
  }
};

template <class Tiles, class T = typename Tiles::Element, class Wide = typename Tiles::Wide>
__global__ void __launch_bounds__(kAttentionThreads, kResidentBlocks)
    attend(const __grid_constant__ Attention call, const __grid_constant__ Plan<Wide> plan) {
  Room<Tiles>& room = *dynamic_shared<Room<Tiles>>();
  const int slice = blockIdx.x % plan.value_slices, split = blockIdx.x / plan.value_slices % plan.splits;
  const unsigned row_block = blockIdx.x / plan.value_slices / plan.splits, head = row_block / plan.row_blocks;
  // The last queries see the most keys, so they start first.
  const int64_t first = int64_t{plan.row_blocks - 1 - row_block % plan.row_blocks} * Tiles::kRows;
  const int64_t own = first + warp_in_block() * Tiles::kWarpRows;
  T* const own_queries = room.queries + warp_in_block() * Tiles::kWarpRows * Tiles::kRow;
  if (thread_in_block() == 0) {
    room.offsets = call.heads.offsets(head);
    room.split = split;
  }
  __syncthreads();
  const auto& offsets = room.offsets;
  const int64_t begin = split * plan.split_keys;
  const int64_t end =
      std::min(std::min(begin + plan.split_keys, call.keys), call.causal ? first + Tiles::kRows : call.keys);

  const auto fetch = [&](int buffer, int64_t key, int part) {
    Tiles::template fetch<Tiles::kColumns>(
        room.keys[buffer], matrix_of<T, Attention::key>(call, offsets[Attention::key]), key, part, plan.in_packs);
    if (part + 1 < plan.key_slices) return;
    Tiles::template fetch<Tiles::kColumns>(room.values[buffer],
                                           matrix_of<T, Attention::value>(call, offsets[Attention::value]), key, slice,
                                           plan.in_packs);
  };

  Softmax<Tiles> softmax;
  int buffer = 1;
  if (begin < end) fetch(0, begin, 0);
  for (int64_t key = begin; key < end; key += Tiles::kColumns) {
    const bool is_in_sight = Tiles::is_in_sight(call, {own, key});
    typename Tiles::Scores weights;
    bool is_tainted = false;
#pragma unroll 1
    for (int part = 0; part < plan.key_slices; ++part) {
      if (plan.key_slices > 1 || key == begin) {
        __syncthreads();
        Tiles::template fetch<Tiles::kRows>(
            room.queries, matrix_of<T, Attention::query>(call, offsets[Attention::query]), first, part, plan.in_packs);
      }
      buffer ^= 1;
      finish_copies();
      const bool is_last = part + 1 == plan.key_slices;
      is_tainted = __syncthreads_or(is_last && Tiles::may_hide(call, {first, key}) &&
                                    Tiles::fetched_nonfinite(room.values[buffer]));
      if (const int64_t next = is_last ? key + Tiles::kColumns : key; next < end) {
        fetch(buffer ^ 1, next, is_last ? 0 : part + 1);
      }
      if (is_in_sight) add_dots<Tiles::kWidth>(weights, own_queries, room.keys[buffer]);
    }
    if (is_in_sight) {
      Tiles::score(weights, call, offsets[Attention::mask], {own, key}, &room + 1);
      softmax.weigh(weights);
      if (call.dropout.is_on) {
        const typename Tiles::Kept kept(call, head, {own, key});
        weights.each([&](Wide& weight, int line, int place) { weight = kept(line, place) ? weight : 0; });
      }
    }
    if (is_tainted) Tiles::quarantine(room.values[buffer], weights);
    if (is_in_sight) add_weighted(softmax.totals, weights, room.values[buffer]);
  }
  if (own >= call.queries) return;

  const int rows = part_within(call.queries, own, Tiles::kWarpRows);
  const auto row_of = [&](int line) { return head * call.queries + own + softmax.totals.row_of(line); };
  const auto partial = [&](int line) {
    return plan.partials + (row_of(line) * plan.splits + room.split) * (call.value_width + 2);
  };
  Wide factors[Tiles::kLines];
#pragma unroll
  for (int line = 0; line < Tiles::kLines; ++line) {
    const Wide sum = sum_in_quad(softmax.sums[line]), inverse = inverse_or_zero(sum);
    factors[line] = inverse * static_cast<Wide>(call.dropout.kept_scale);
    if (slice != 0 || thread_in_quad() != 0 || softmax.totals.row_of(line) >= rows) continue;
    if (plan.splits == 1) {
      keep_statistics(call, row_of(line), softmax.maxima[line], inverse);
    } else {
      partial(line)[call.value_width] = softmax.maxima[line];
      partial(line)[call.value_width + 1] = sum;
    }
  }
  if (plan.splits == 1) {
    return Tiles::write(
        softmax.totals, [&](int line) { return factors[line]; }, own_queries,
        matrix_of<T, Attention::out>(call, offsets[Attention::out]), own, slice, plan.in_packs);
  }
  const int64_t start = int64_t{slice} * Tiles::kWidth;
  const int columns = part_within(call.value_width, start, Tiles::kWidth);
  softmax.totals.each([&](Wide total, int line, int place) {
    const int column = softmax.totals.column_of(place);
    if (softmax.totals.row_of(line) < rows && column < columns) partial(line)[start + column] = total;
  });
}

/// A thread for each element of the result.
template <class T, class Wide = Accumulation<T>>
__global__ void __launch_bounds__(kBlockSize)
    merge_splits(const __grid_constant__ Attention call, const Wide* __restrict__ partials, int splits) {
  const int64_t width = call.value_width, row = thread_in_grid() / width, column = thread_in_grid() % width;
  if (row >= call.heads.count * call.queries) return;
  partials += row * splits * (width + 2);
  Wide maximum = -kInfinity<Wide>, sum = 0, total = 0;
  for (int split = 0; split < splits; ++split) maximum = std::fmax(maximum, partials[split * (width + 2) + width]);
#pragma unroll 4
  for (int split = 0; split < splits; ++split) {
    const Wide* const partial = partials + split * (width + 2);
    const Wide share = power_of_two(partial[width] - shift_for(maximum));
    sum = std::fma(partial[width + 1], share, sum);
    total = std::fma(partial[column], share, total);
  }
  const Wide inverse = inverse_or_zero(sum);
  const HeadMatrix<T> out = matrix_of<T, Attention::out>(call, call.heads.offsets(row / call.queries)[Attention::out]);
  out.data[row % call.queries * out.pitch + column] =
      convert<T>(total * (inverse * static_cast<Wide>(call.dropout.kept_scale)));
  if (column == 0) keep_statistics(call, row, maximum, inverse);
}

template <class Tiles>
bool launch_attention(Context& context, const Attention& call, bool is_last) {
  using Wide = typename Tiles::Wide;
  // More blocks hide more of memory's latency, and a split of fewer keys does not repay its merging.
  constexpr int64_t kBlocksPerMultiprocessor = 4, kLeastSplitKeys = 256, kMostSplits = 64;
  const int64_t shared_bytes = Tiles::template shared_bytes<Room<Tiles>>(call);
  if (!is_last && shared_bytes > context.shared_bytes_limit()) return false;

  Plan<Wide> plan{};
  plan.key_slices = static_cast<int>(divide_up(call.key_width, Tiles::kWidth));
  plan.value_slices = static_cast<int>(divide_up(call.value_width, Tiles::kWidth));
  plan.row_blocks = static_cast<unsigned>(divide_up(call.queries, Tiles::kRows));
  plan.in_packs = lies_in_packs(call);
  const int64_t blocks = call.heads.count * plan.row_blocks * plan.value_slices;
  const int64_t seen = call.causal ? std::min(call.keys, call.queries) : call.keys;
  const int64_t wanted =
      std::min(context.multiprocessors() * kBlocksPerMultiprocessor / blocks, seen / kLeastSplitKeys);
  plan.split_keys = divide_up(seen, std::clamp<int64_t>(wanted, 1, kMostSplits) * Tiles::kColumns) * Tiles::kColumns;
  plan.splits = static_cast<int>(divide_up(seen, plan.split_keys));

  const int64_t rows = call.heads.count * call.queries;
  const auto partials = context.scratch<Wide>(plan.splits > 1 ? rows * plan.splits * (call.value_width + 2) : 0);
  plan.partials = partials.data();
  launch(context, attend<Tiles>, {blocks * plan.splits, kAttentionThreads, shared_bytes}, call, plan);
  if (plan.splits > 1) {
    launch(context, merge_splits<typename Tiles::Element>, {divide_up(rows * call.value_width, kBlockSize)}, call,
           plan.partials, plan.splits);
  }
  return true;
}

}  // namespace

void attention(Context& context, const AttentionCall& call) {
  visit_attention_kernel(call.attention, [&]<class T, int kWidth>(bool is_last) {
    return launch_attention<ForwardTiling<T, kWidth>>(context, call.attention, is_last);
  });
}

}  // namespace reel::cuda
