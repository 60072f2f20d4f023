// The gradients of attention. Each tile of weights is computed again from the statistics, and serves all three.
//
// A thread finishes the query gradients of its blocks, and sums key and value gradients of its own for one group of
// heads at a time. Where threads share a group, their sums are added afterwards, in the order of the threads.
#include <reel/core/pool.h>
#include <reel/cpu/kernels.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/attention_gradient.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/attention_tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// One thread's sums of the key and value gradients of a group.
template <class T>
class KeySums {
 public:
  KeySums(const Attention& call, int64_t group)
      : call_(call), group_(group), memory_(allocator(), value_start() + call.keys * call.value_width) {
    std::fill_n(memory_.data(), value_start() + call.keys * call.value_width, T(0));
  }

  int64_t group() const { return group_; }
  Panel of_keys(int64_t first) const { return panel_at(memory_.data() + first * call_.key_width, call_.key_width); }
  Panel of_values(int64_t first) const {
    return panel_at(memory_.data() + value_start() + first * call_.value_width, call_.value_width);
  }

  HWY_NOINLINE void add(const KeySums& more, Range keys) const {
    add_rows(of_keys(keys.begin), more.of_keys(keys.begin), keys.size());
    add_rows(of_values(keys.begin), more.of_values(keys.begin), keys.size());
  }

  void write(Range keys) const {
    if (keys.size() == 0) return;
    const Head head(call_, group_ * call_.group);
    transfer(head.rows(Attention::key_gradient, keys.begin), of_keys(keys.begin), {call_.key_width, keys.size()});
    transfer(head.rows(Attention::value_gradient, keys.begin), of_values(keys.begin), {call_.value_width, keys.size()});
  }

 private:
  int64_t value_start() const { return whole_vectors<T>(call_.keys * call_.key_width); }

  static HWY_INLINE void add_rows(const Panel& sums, const Panel& more, int64_t rows) {
    T* const to = static_cast<T*>(sums.data);
    for_each_vector<T>(rows * sums.pitch, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      store(load(to + i, lanes) + load(static_cast<const T*>(more.data) + i, lanes), to + i, lanes);
    });
  }

  const Attention& call_;
  int64_t group_;
  Scratch<T> memory_;
};

template <class T>
class Gradient {
 public:
  Gradient(const AttentionGradientCall& call, const Blocks& blocks)
      : call_(call.attention),
        score_gradient_(static_cast<T*>(call.score_gradient)),
        blocks_(blocks),
        arena_([&](Arena<T>& arena) {
          const auto block = [&](int64_t width) { return arena.take(width * kBlockQueries); };
          const int64_t narrow = call_.key_width, wide = call_.value_width;
          for (int64_t i = 0; i < blocks.per_band(); ++i) {
            band_[i] = {block(narrow), block(wide), block(narrow), block(wide),
                        block(narrow), block(1),    block(1),      block(1)};
          }
          weights_ = block(kTileKeys);
          slopes_ = block(kTileKeys);
          spare_ = block(kTileKeys);
          rows_ = arena.take(kTileKeys * (call_.key_width + call_.value_width));
        }) {}

  void run(const Head& head, Range band, const KeySums<T>& sums) {
    for (int64_t i = 0; i < band.size(); ++i) start(head, band_[i], blocks_.queries(band.begin + i));
    for_each_piece(head, blocks_, band, rows_, [&](int64_t block, int64_t column, const Piece& piece) {
      absorb(head, band_[block].from(call_, column), piece, sums);
    });
    for (int64_t i = 0; i < band.size(); ++i) finish(head, band_[i], blocks_.queries(band.begin + i));
  }

 private:
  using V = Vector<T>;

  // The scaled queries and the result's gradient, both as rows and as columns; then a column for each query.
  struct State {
    T *query_rows, *gradient_rows, *queries, *gradients, *totals, *shifts, *inverses;
    T* means;  // Of the weights' gradients, under the weights.

    State from(const Attention& call, int64_t query) const {
      return {query_rows + query * call.key_width,
              gradient_rows + query * call.value_width,
              queries + query,
              gradients + query,
              totals + query,
              shifts + query,
              inverses + query,
              means + query};
    }
  };

  HWY_NOINLINE void start(const Head& head, const State& state, Range queries) const {
    const int64_t count = queries.size(), narrow = call_.key_width, wide = call_.value_width;
    transfer(panel_at(state.query_rows, narrow), head.rows(Attention::query, queries.begin), {narrow, count});
    scale_all(state.query_rows, count * narrow, static_cast<T>(call_.scale));
    load_columns(state.queries, panel_at(state.query_rows, narrow), count, narrow);
    transfer(panel_at(state.gradient_rows, wide), head.rows(Attention::out_gradient, queries.begin), {wide, count});
    load_columns(state.gradients, panel_at(state.gradient_rows, wide), count, wide);

    static_assert(kBlockQueries <= kTileKeys);
    load_columns(rows_, head.rows(Attention::out, queries.begin), count, wide);
    for (int64_t i = 0; i < count; i += V::kLanes) {
      V mean(0);
      for (int64_t at = i; at < wide * kBlockQueries; at += kBlockQueries) {
        mean = fma(load(rows_ + at), load(state.gradients + at), mean);
      }
      store(mean, state.means + i);
      for (int64_t at = i; at < narrow * kBlockQueries; at += kBlockQueries) store(V(0), state.totals + at);
    }
    const T* const statistics = head.statistics<T>(queries.begin);
    for (int64_t i = 0; i < whole_vectors<T>(count); ++i) {
      state.shifts[i] = i < count ? statistics[2 * i] : 0;
      state.inverses[i] = i < count ? statistics[2 * i + 1] : 0;
    }
  }

  HWY_NOINLINE void absorb(const Head& head, const State& state, const Piece& piece, const KeySums<T>& sums) const {
    const auto& [keys, queries, key_rows, value_rows] = piece;
    const Sight sight = score(head, weights_, spare_, state.queries, piece);
    if (sight == Sight::none) return;
    const int64_t count = queries.size(), columns = whole_vectors<T>(count);
    const int64_t narrow = call_.key_width, wide = call_.value_width;
    const Panel weights = panel_at(weights_), slopes = panel_at(slopes_);
    multiply_with_vectors(
        {slopes, value_rows, panel_at(state.gradients), panel_at<T>(nullptr), keys.size(), columns, wide});
    if (call_.dropout.is_on) {
      load_dropout(head, spare_, keys, queries);
      differentiate<true>(state, {columns, keys.size()});
    } else {
      differentiate<false>(state, {columns, keys.size()});
    }
    add_weighted<T>(sums.of_values(keys.begin), weights, panel_at(state.gradient_rows, wide),
                    {keys.size(), wide, count}, Weights::left, sight);
    add_weighted<T>(sums.of_keys(keys.begin), slopes, panel_at(state.query_rows, narrow), {keys.size(), narrow, count},
                    Weights::left, sight);
    add_weighted<T>(panel_at(state.totals), key_rows.flipped(), slopes, {narrow, columns, keys.size()}, Weights::right,
                    sight);
    if (score_gradient_ == nullptr) return;
    T* const corner = score_gradient_ + (head.number() * call_.queries + queries.begin) * call_.keys + keys.begin;
    transfer(panel_at(corner, call_.keys), slopes.flipped(), {keys.size(), count});
  }

  // Turns the scores into the weights after dropout, and the gradients of those into the gradients of the scores.
  template <bool kDrops>
  HWY_INLINE void differentiate(const State& state, Extent extent) const {
    T *const weights = weights_, *const slopes = slopes_, *const factors = spare_;
    for (int64_t i = 0; i < extent.columns; i += V::kLanes) {
      const V shift = load(state.shifts + i), inverse = load(state.inverses + i), mean = load(state.means + i);
      for (int64_t at = i; at < extent.rows * kBlockQueries; at += kBlockQueries) {
        // The forward pass may have summed the score in another order, and found it a little smaller.
        const V weight = weight_of(at_most(load(weights + at) - shift, V(0))) * inverse;
        const V slope = kDrops ? load(slopes + at) * load(factors + at) : load(slopes + at);
        store(kDrops ? weight * load(factors + at) : weight, weights + at);
        store(select(weight == V(0), V(0), weight * (slope - mean)), slopes + at);
      }
    }
  }

  HWY_NOINLINE void finish(const Head& head, const State& state, Range queries) const {
    for (int64_t row = 0; row < call_.key_width; ++row) {
      scale_all(state.totals + row * kBlockQueries, whole_vectors<T>(queries.size()), static_cast<T>(call_.scale));
    }
    transfer(head.rows(Attention::query_gradient, queries.begin), panel_at(state.totals).flipped(),
             {call_.key_width, queries.size()});
  }

  const Attention& call_;
  T* score_gradient_;
  const Blocks& blocks_;
  std::array<State, kBandBlocks> band_;
  T *weights_, *slopes_, *spare_, *rows_;
  Arena<T> arena_;
};

// The lists are by thread, and the sums of one group are adjacent.
template <class T>
void merge(const Attention& call, const pool::Vector<pool::Vector<KeySums<T>>>& shared) {
  const auto parts = static_cast<int>(shared.size());
  for_each_part(parts, [&](int part) {
    const Range keys{part_start(call.keys, parts, part), part_start(call.keys, parts, part + 1)};
    const KeySums<T>* total = nullptr;
    for (const pool::Vector<KeySums<T>>& list : shared) {
      for (const KeySums<T>& sums : list) {
        if (total != nullptr && total->group() == sums.group()) {
          total->add(sums, keys);
          continue;
        }
        if (total != nullptr) total->write(keys);
        total = &sums;
      }
    }
    if (total != nullptr) total->write(keys);
  });
}

template <class T>
void differentiate(const AttentionGradientCall& call) {
  const Attention& problem = call.attention;
  const Blocks blocks(problem);
  const int64_t per_group = problem.group * blocks.per_head();
  pool::Vector<pool::Vector<KeySums<T>>> shared(blocks.parts());
  for_each_part(blocks.parts(), [&](int part) {
    Gradient<T> gradient(call, blocks);
    const Range share = blocks.share(part);
    for (int64_t number = share.begin; number < share.end;) {
      KeySums<T> sums(problem, number / per_group);
      const Range run{number, std::min(share.end, (sums.group() + 1) * per_group)};
      blocks.for_each_band(run, [&](const Head& head, Range band) { gradient.run(head, band, sums); });
      if (run.size() == per_group) {
        sums.write({0, problem.keys});
      } else {
        shared[part].push_back(std::move(sums));
      }
      number = run.end;
    }
  });
  if (std::ranges::any_of(shared, [](const auto& list) { return !list.empty(); })) merge(problem, shared);
}

}  // namespace

void differentiate_attention(const AttentionGradientCall& call) {
  (call.attention.dtype == float64 ? differentiate<double> : differentiate<float>)(call);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(differentiate_attention);

void attention_gradient(const AttentionGradientCall& call) { HWY_DYNAMIC_DISPATCH(differentiate_attention)(call); }

}  // namespace reel::cpu
#endif
