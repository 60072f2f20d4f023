// Attention by tiles, with a running maximum and sum for each query, so that no more than one tile of scores exists.
#include <reel/cpu/kernels.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/attention.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/attention_tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
class Forward {
 public:
  Forward(const Attention& call, const Blocks& blocks)
      : call_(call), blocks_(blocks), arena_([&](Arena<T>& arena) {
          for (int64_t i = 0; i < blocks.per_band(); ++i) {
            band_[i] = {arena.take(call.key_width * kBlockQueries), arena.take(call.value_width * kBlockQueries),
                        arena.take(kBlockQueries), arena.take(kBlockQueries)};
          }
          scores_ = arena.take(kTileKeys * kBlockQueries);
          spare_ = arena.take(kTileKeys * kBlockQueries);
          rows_ = arena.take(kTileKeys * (call_.key_width + call_.value_width));
        }) {}

  void run(const Head& head, Range band) {
    for (int64_t i = 0; i < band.size(); ++i) start(head, band_[i], blocks_.queries(band.begin + i));
    for_each_piece(head, blocks_, band, rows_, [&](int64_t block, int64_t column, const Piece& piece) {
      absorb(head, band_[block].from(column), piece);
    });
    for (int64_t i = 0; i < band.size(); ++i) finish(head, band_[i], blocks_.queries(band.begin + i));
  }

 private:
  using V = Vector<T>;

  // A column for each query. The totals and the sums are relative to the maxima so far.
  struct State {
    T *queries, *totals, *maxima, *sums;

    State from(int64_t column) const { return {queries + column, totals + column, maxima + column, sums + column}; }
  };

  HWY_NOINLINE void start(const Head& head, State state, Range queries) const {
    load_columns(state.queries, head.rows(Attention::query, queries.begin), queries.size(), call_.key_width);
    const V scale(static_cast<T>(call_.scale));
    for (int64_t i = 0; i < queries.size(); i += V::kLanes) {
      scale_column(state.queries + i, call_.key_width, scale);
      for (int64_t row = 0; row < call_.value_width; ++row) store(V(0), state.totals + row * kBlockQueries + i);
      store(V(-kInfinity<T>), state.maxima + i);
      store(V(0), state.sums + i);
    }
  }

  HWY_NOINLINE void absorb(const Head& head, State state, const Piece& piece) const {
    const auto& [keys, queries, key_rows, value_rows] = piece;
    const Sight sight = score(head, scores_, spare_, state.queries, piece);
    if (sight == Sight::none) return;
    const int64_t columns = whole_vectors<T>(queries.size()), end = keys.size() * kBlockQueries;
    for (int64_t i = 0; i < columns; i += V::kLanes) {
      T* const scores = scores_ + i;
      const V former = load(state.maxima + i);
      const V maximum = at_least(former, column_maximum(scores, keys.size())), shift = shift_for(maximum);
      V sum(0);
      for (int64_t at = 0; at < end; at += kBlockQueries) {
        const V weight = weight_of(load(scores + at) - shift);
        store(weight, scores + at);
        sum = sum + weight;
      }
      const V decay = weight_of(former - shift), former_sum = load(state.sums + i);
      store(maximum, state.maxima + i);
      store(fma(former_sum, decay, sum), state.sums + i);
      if (any(decay != V(1) && former_sum != V(0))) scale_column(state.totals + i, call_.value_width, decay);
    }
    if (call_.dropout.is_on) {
      load_dropout(head, spare_, keys, queries);
      for (int64_t row = 0; row < end; row += kBlockQueries) {
        for (int64_t i = row; i < row + columns; i += V::kLanes)
          store(load(scores_ + i) * load(spare_ + i), scores_ + i);
      }
    }
    add_weighted<T>(panel_at(state.totals), value_rows.flipped(), panel_at(scores_),
                    {call_.value_width, columns, keys.size()}, Weights::right, sight);
  }

  HWY_NOINLINE void finish(const Head& head, State state, Range queries) const {
    for (int64_t i = 0; i < queries.size(); i += V::kLanes) {
      const V inverse = inverse_or_zero(load(state.sums + i));
      scale_column(state.totals + i, call_.value_width, inverse);
      store(shift_for(load(state.maxima + i)), state.maxima + i);
      store(inverse, state.sums + i);
    }
    transfer(head.rows(Attention::out, queries.begin), panel_at(state.totals).flipped(),
             {call_.value_width, queries.size()});
    if (call_.statistics == nullptr) return;
    T* const statistics = head.statistics<T>(queries.begin);
    for (int64_t i = 0; i < queries.size(); ++i) {
      statistics[2 * i] = state.maxima[i];
      statistics[2 * i + 1] = state.sums[i];
    }
  }

  // It skips a NaN, which the sum will meet.
  static HWY_INLINE V column_maximum(const T* column, int64_t rows) {
    V even(-kInfinity<T>), odd = even;
    for (int64_t row = 0; row < rows; row += 2) {
      even = at_least(even, load(column + row * kBlockQueries));
      odd = at_least(odd, load(column + std::min(row + 1, rows - 1) * kBlockQueries));
    }
    return at_least(even, odd);
  }

  static HWY_INLINE void scale_column(T* column, int64_t rows, V factor) {
    for (int64_t at = 0; at < rows * kBlockQueries; at += kBlockQueries) store(load(column + at) * factor, column + at);
  }

  const Attention& call_;
  const Blocks& blocks_;
  std::array<State, kBandBlocks> band_;
  T *scores_, *spare_, *rows_;
  Arena<T> arena_;
};

template <class T>
void run_share(const Attention& call, const Blocks& blocks, int part) {
  Forward<T> forward(call, blocks);
  blocks.for_each_band(blocks.share(part), [&](const Head& head, Range band) { forward.run(head, band); });
}

}  // namespace

void attend_part(const Attention& call, const Blocks& blocks, int part) {
  (call.dtype == float64 ? run_share<double> : run_share<float>)(call, blocks, part);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(attend_part);

void attention(const AttentionCall& call) {
  const Attention& problem = call.attention;
  if (problem.queries <= kFewQueries && !problem.causal && !problem.dropout.is_on) return attend_few_queries(problem);
  const Blocks blocks(problem);
  for_each_part(blocks.parts(), [&](int part) { HWY_DYNAMIC_DISPATCH(attend_part)(problem, blocks, part); });
}

}  // namespace reel::cpu
#endif
