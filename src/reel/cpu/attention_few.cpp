// Attention for a few queries and many keys, as in decoding. The keys lie along the vectors, and where the heads do not
// divide evenly among the threads, each head's keys are cut into splits whose results are merged.
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/attention_few.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/attention_tiles-inl.h>
#include <reel/cpu/lanes-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// A longer run of keys has less to set up for each, and takes more cache when it must be converted.
constexpr int64_t kRunKeys = 256;

// What some keys give to each query. The totals and the sums are relative to the maxima.
template <class T>
struct Partial {
  T *totals, *maxima, *sums;

  static int64_t size(const Attention& call) { return whole_vectors<T>(call.queries * (call.value_width + 2)); }
  Partial(const Attention& call, T* memory)
      : totals(memory), maxima(memory + call.queries * call.value_width), sums(maxima + call.queries) {}

  // Brings a query up to a maximum, and returns what to subtract from its scores.
  HWY_INLINE Vector<T> raise(int64_t query, int64_t width, Vector<T> reached) const {
    const Vector<T> former(maxima[query]), maximum = at_least(former, reached), shift = shift_for(maximum);
    if (const T decay = first_lane(weight_of(former - shift)); decay != 1) {
      scale_all(totals + query * width, width, decay);
      sums[query] *= decay;
    }
    maxima[query] = first_lane(maximum);
    return shift;
  }
};

template <class T>
class Few {
 public:
  explicit Few(const Attention& call)
      : call_(call), arena_([&](Arena<T>& arena) {
          const int64_t converted = call.dtype == dtype_of<T> ? 0 : std::min(kRunKeys, call.keys);
          queries_ = arena.take(call.queries * call.key_width);
          scores_ = arena.take(call.queries * kRunKeys);
          bias_ = arena.take(call.queries * kRunKeys);
          rows_ = arena.take(converted * std::max(call.key_width, call.value_width));
        }) {}

  HWY_NOINLINE void run(const Head& head, Range keys, Partial<T> partial) const {
    transfer(panel_at(queries_, call_.key_width), head.rows(Attention::query, 0), {call_.key_width, call_.queries});
    scale_all(queries_, call_.queries * call_.key_width, static_cast<T>(call_.scale));
    std::fill_n(partial.totals, Partial<T>::size(call_), T(0));
    std::fill_n(partial.maxima, call_.queries, -kInfinity<T>);
    for (int64_t first = keys.begin; first < keys.end; first += kRunKeys) {
      absorb(head, first, std::min(kRunKeys, keys.end - first), partial);
    }
  }

 private:
  using V = Vector<T>;

  HWY_INLINE void absorb(const Head& head, int64_t first, int64_t count, Partial<T> partial) const {
    const int64_t queries = call_.queries, width = call_.value_width;
    Sight sight = Sight::all;
    if (head.has_mask()) sight = load_bias<T>(panel_at(bias_, kRunKeys), head.mask(0, first), {count, queries});
    if (sight == Sight::none) return;
    const Panel scores = panel_at(scores_, kRunKeys);
    const Panel keys = fetch_rows(rows_, head.rows(Attention::key, first), {call_.key_width, count}, false);
    multiply_with_vectors({scores, panel_at(queries_, call_.key_width), keys.flipped(), panel_at<T>(nullptr), queries,
                           count, call_.key_width});
    if (head.has_mask()) add_bias(scores_, bias_, kRunKeys, {count, queries});
    const RowWalk<T> walk{count};
    for (int64_t query = 0; query < queries; ++query) {
      T* const row = scores_ + query * kRunKeys;
      const V shift = partial.raise(query, width, maxima(walk, row)[0]);
      partial.sums[query] += first_lane(sums(walk, [&](int64_t /*slot*/, int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
        const V weight = weight_of(pad(load(row + i, lanes) - shift, lanes, V(0)));
        store(weight, row + i);
        return weight;
      })[0]);
    }
    const Panel values = fetch_rows(rows_, head.rows(Attention::value, first), {width, count}, false);
    add_weighted<T>(panel_at(partial.totals, width), scores, values, {queries, width, count}, Weights::left, sight);
  }

  const Attention& call_;
  T *queries_, *scores_, *bias_, *rows_;
  Arena<T> arena_;
};

// Merges a head's splits into the first, and writes the result.
template <class T>
HWY_NOINLINE void finish(const Head& head, T* partials, int64_t splits) {
  using V = Vector<T>;
  const Attention& call = head.call();
  const int64_t width = call.value_width;
  const Partial<T> whole(call, partials);
  for (int64_t query = 0; query < call.queries; ++query) {
    T* const total = whole.totals + query * width;
    for (int64_t split = 1; split < splits; ++split) {
      const Partial<T> more(call, partials + split * Partial<T>::size(call));
      const V maximum(more.maxima[query]), share = weight_of(maximum - whole.raise(query, width, maximum));
      whole.sums[query] += first_lane(share) * more.sums[query];
      for_each_vector<T>(width, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
        store(fma(load(more.totals + query * width + i, lanes), share, load(total + i, lanes)), total + i, lanes);
      });
    }
    const T inverse = first_lane(inverse_or_zero(V(whole.sums[query])));
    scale_all(total, width, inverse);
    if (call.statistics == nullptr) continue;
    head.statistics<T>(query)[0] = first_lane(shift_for(V(whole.maxima[query])));
    head.statistics<T>(query)[1] = inverse;
  }
  transfer(head.rows(Attention::out, 0), panel_at(whole.totals, width), {width, call.queries});
}

template <class T>
void attend(const Attention& call) {
  // Fetching a key costs about as much as this many products with it.
  constexpr int64_t kFetchCost = 8;
  // With this many heads for each thread, one more or less does not matter.
  constexpr int64_t kEvenEnough = 8;
  const int64_t heads = call.heads.count, size = Partial<T>::size(call);
  const int parts = Blocks::threads_for(call, call.queries + kFetchCost);
  const int splits = heads >= kEvenEnough * parts ? 1 : parts / static_cast<int>(std::gcd(heads, parts));
  const Scratch<T> partials(allocator(), (splits > 1 ? heads * splits : parts) * size);
  for_each_part(parts, [&](int part) {
    const Few<T> few(call);
    const int64_t end = part_start(heads * splits, parts, part + 1);
    for (int64_t number = part_start(heads * splits, parts, part); number < end; ++number) {
      const Head head(call, number / splits);
      const auto split = static_cast<int>(number % splits);
      T* const partial = partials.data() + (splits > 1 ? number : part) * size;
      few.run(head, {part_start(call.keys, splits, split), part_start(call.keys, splits, split + 1)}, {call, partial});
      if (splits == 1) finish(head, partial, 1);
    }
  });
  for (int64_t number = 0; splits > 1 && number < heads; ++number) {
    finish(Head(call, number), partials.data() + number * splits * size, splits);
  }
}

}  // namespace

void attend_few(const Attention& call) { (call.dtype == float64 ? attend<double> : attend<float>)(call); }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(attend_few);

void attend_few_queries(const Attention& call) { HWY_DYNAMIC_DISPATCH(attend_few)(call); }

}  // namespace reel::cpu
#endif
