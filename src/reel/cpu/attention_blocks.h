// How attention is cut into blocks of queries and tiles of keys, and how threads share the blocks.
#pragma once
#include <reel/core/attention_calls.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {

/// The queries of a block lie along the vectors: as many as the widest patch of a product has columns.
inline constexpr int64_t kBlockQueries = 64;
/// A tile of scores of this many keys stays in the first-level cache, beside the block's queries.
inline constexpr int64_t kTileKeys = 96;
/// A band of this many blocks shares each tile of keys that it fetches, and stays in the second-level cache.
inline constexpr int64_t kBandBlocks = 8;
/// The causal diagonal is followed in steps of this many keys. Shorter ones waste less and make narrower products.
inline constexpr int64_t kDiagonalStep = 32;

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

/// The matrices of one head.
class Head {
 public:
  Head(const Attention& call, int64_t number) : call_(call), number_(number), offsets_(call.heads.offsets(number)) {}

  const Attention& call() const { return call_; }
  int64_t number() const { return number_; }

  Panel rows(Attention::Part part, int64_t first) const {
    return Panel{call_.data[part], call_.dtype, 1, call_.pitches[part]}.at(offsets_[part] +
                                                                           first * call_.pitches[part]);
  }
  bool has_mask() const { return call_.data[Attention::mask] != nullptr; }
  Panel mask(int64_t query, int64_t key) const {
    const Panel whole{call_.data[Attention::mask], call_.mask_dtype, call_.mask_step, call_.pitches[Attention::mask]};
    return whole.at(offsets_[Attention::mask] + query * whole.pitch + key * whole.step);
  }
  template <class T>
  T* statistics(int64_t query) const {
    return static_cast<T*>(call_.statistics) + 2 * (number_ * call_.queries + query);
  }

 private:
  const Attention& call_;
  int64_t number_;
  Loop<Attention::kParts>::Offsets offsets_;
};

/// The blocks of all heads, numbered in order, and cut into one run of equal work for each thread.
class Blocks {
 public:
  explicit Blocks(const Attention& call) : call_(call), parts_(threads_for(call, call.queries)) {
    while (queries_ > Attention::kPatch && call.heads.count * per_head() < parts_) queries_ /= 2;
    for (int64_t block = 0; block < per_head(); ++block) head_work_ += keys_seen(block);
  }

  /// How many threads a call deserves, if each key costs as much as `queries` products with it.
  static int threads_for(const Attention& call, int64_t queries) {
    constexpr double kGrain = 1 << 18;  // The multiplications that a thread is worth waking for.
    const double work = static_cast<double>(call.heads.count * queries) * static_cast<double>(call.keys) *
                        static_cast<double>(call.key_width + call.value_width);
    return static_cast<int>(std::clamp<double>(work / kGrain, 1, get_num_threads()));
  }

  int parts() const { return parts_; }
  int64_t per_head() const { return divide_up(call_.queries, queries_); }
  int64_t per_band() const { return std::min(kBandBlocks, per_head()); }
  Range share(int part) const { return {start(part), start(part + 1)}; }
  Range queries(int64_t block) const { return {block * queries_, std::min((block + 1) * queries_, call_.queries)}; }
  int64_t keys_seen(int64_t block) const {
    return call_.causal ? std::min(call_.keys, queries(block).end) : call_.keys;
  }

  /// Calls `body(head, band)` for a run of blocks, where `band` counts blocks within the head.
  template <class Body>
  void for_each_band(Range run, const Body& body) const {
    for (int64_t number = run.begin; number < run.end;) {
      const int64_t first = number % per_head();
      const int64_t count = std::min({kBandBlocks, per_head() - first, run.end - number});
      body(Head(call_, number / per_head()), Range{first, first + count});
      number += count;
    }
  }

 private:
  int64_t start(int part) const {
    const int64_t heads = call_.heads.count * part;
    int64_t work = heads % parts_ * head_work_ / parts_;
    int64_t block = 0;
    for (; 2 * work > keys_seen(block); ++block) work -= keys_seen(block);
    return heads / parts_ * per_head() + block;
  }

  const Attention& call_;
  int parts_;
  int64_t queries_ = kBlockQueries;
  int64_t head_work_ = 0;
};

/// Attention for so few queries that vectors had better run along the keys. It takes no causal rule and no dropout.
inline constexpr int64_t kFewQueries = 8;
void attend_few_queries(const Attention& call);

}  // namespace reel::cpu
