// The steps on one tile of scores that attention and its gradient share.
//
// A tile is transposed: a row for each key, and the queries along the vectors. The softmax then needs no sum across
// lanes, and keys and values enter every product as its left factor, which is read in any layout.
#if defined(REEL_CPU_ATTENTION_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_TILES_INL_H
#undef REEL_CPU_ATTENTION_TILES_INL_H
#else
#define REEL_CPU_ATTENTION_TILES_INL_H
#endif

#include <reel/core/scalar.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/attention_blocks.h>
#include <reel/cpu/philox-inl.h>
#include <reel/cpu/product.h>
#include <reel/cpu/transcendental-inl.h>

#include <optional>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

template <class T>
constexpr int64_t whole_vectors(int64_t count) {
  return divide_up(count, Vector<T>::kLanes) * Vector<T>::kLanes;
}

template <class T>
Panel panel_at(T* data, int64_t pitch = kBlockQueries) {
  return {data, dtype_of<T>, 1, pitch};
}

/// A thread's working memory, handed out in whole cache lines.
template <class T>
class Arena {
 public:
  /// `lay_out(arena)` takes what it needs, and is called twice: to measure, and to place.
  template <class LayOut>
  explicit Arena(const LayOut& lay_out) {
    lay_out(*this);
    memory_.emplace(allocator(), std::exchange(used_, 0));
    lay_out(*this);
  }

  T* take(int64_t count) {
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t start = std::exchange(used_, used_ + divide_up(count, kLine) * kLine);
    return memory_ ? memory_->data() + start : nullptr;
  }

 private:
  int64_t used_ = 0;
  std::optional<Scratch<T>> memory_;
};

/// exp(x) for x <= 0, with 0 in place of a denormal, which would slow the products on some processors.
template <class T>
HWY_INLINE Vector<T> weight_of(Vector<T> x) {
  const Vector<T> least(T(std::numeric_limits<T>::min_exponent) * std::numbers::ln2_v<T>);
#if HWY_NATIVE_FMA
  return select(x < least, Vector<T>(0), Exponential<T>(at_least(x, least)).value());
#else
  return select(x < least, Vector<T>(0), exp(x));
#endif
}

/// What a softmax subtracts from scores with this maximum.
template <class T>
HWY_INLINE Vector<T> shift_for(Vector<T> maximum) {
  return select(maximum == Vector<T>(-kInfinity<T>), Vector<T>(0), maximum);
}

template <class T>
HWY_INLINE Vector<T> inverse_or_zero(Vector<T> x) {
  return select(x == Vector<T>(0), x, Vector<T>(1) / x);
}

template <class T>
HWY_INLINE void scale_all(T* data, int64_t count, T factor) {
  for_each_vector<T>(count, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
    store(load(data + i, lanes) * Vector<T>(factor), data + i, lanes);
  });
}

/// Copies rows into the columns of a block, and pads those with zeros to whole vectors.
template <class T>
HWY_INLINE void load_columns(T* block, const Panel& rows, int64_t count, int64_t width) {
  if (const int64_t padded = whole_vectors<T>(count); padded != count) {
    for (int64_t i = 0; i < width; ++i) store(Vector<T>(0), block + i * kBlockQueries + padded - Vector<T>::kLanes);
  }
  transfer(panel_at(block), rows.flipped(), {count, width});
}

/// Rows of keys or values as `T`: where they lie, unless they need converting or will be read often enough to repay
/// making them adjacent.
template <class T>
HWY_INLINE Panel fetch_rows(T* room, const Panel& rows, Extent extent, bool is_reused) {
  if (rows.dtype == dtype_of<T> && (!is_reused || rows.pitch == extent.columns)) return rows;
  transfer(panel_at(room, extent.columns), rows, extent);
  return panel_at(room, extent.columns);
}

/// Some keys and their values, and the queries of one block that may see them.
struct Piece {
  Range keys, queries;
  Panel key_rows, value_rows;
};

/// Calls `body(block, column, piece)` for the pieces of a band, tile by tile. The piece's queries start at `column` of
/// the band's block number `block`. `room` is for one tile of keys and values.
template <class T, class Body>
HWY_INLINE void for_each_piece(const Head& head, const Blocks& blocks, Range band, T* room, const Body& body) {
  const Attention& call = head.call();
  const int64_t seen = blocks.keys_seen(band.end - 1);
  const bool is_reused = band.size() > 2;
  for (int64_t first = 0; first < seen; first += kTileKeys) {
    const int64_t count = std::min(kTileKeys, seen - first);
    const Panel keys = fetch_rows(room, head.rows(Attention::key, first), {call.key_width, count}, is_reused);
    const Panel values = fetch_rows(room + kTileKeys * call.key_width, head.rows(Attention::value, first),
                                    {call.value_width, count}, is_reused);
    for (int64_t block = 0; block < band.size(); ++block) {
      const Range queries = blocks.queries(band.begin + block);
      const int64_t end = std::min(first + count, blocks.keys_seen(band.begin + block));
      for (int64_t key = first; key < end;) {
        const int64_t blind =
            call.causal && key > queries.begin ? (key - queries.begin) / kDiagonalStep * kDiagonalStep : 0;
        const int64_t stop = call.causal ? std::min(end, queries.begin + blind + kDiagonalStep) : end;
        body(block, blind,
             Piece{{key, stop},
                   {queries.begin + blind, queries.end},
                   keys.at((key - first) * keys.pitch),
                   values.at((key - first) * values.pitch)});
        key = stop;
      }
    }
  }
}

/// How many of a tile's keys its queries see.
enum class Sight : uint8_t { none, some, all };

/// Turns a piece of the mask into terms for the scores, with -inf for hidden keys and past the last column.
template <class T>
HWY_NOINLINE Sight load_bias(const Panel& bias, const Panel& mask, Extent extent) {
  using V = Vector<T>;
  const V hidden(-kInfinity<T>);
  const bool is_bool = mask.dtype == bool_;
  transfer(bias, mask, extent);
  Mask<T> sees = V(0) != V(0), misses = sees;
  for (int64_t row = 0; row < extent.rows; ++row) {
    T* const terms = static_cast<T*>(bias.data) + row * bias.pitch;
    for_each_vector<T>(extent.columns, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      V term = load(terms + i, lanes);
      if (is_bool) term = select(term == V(0), hidden, V(0));
      misses = misses || pad(term, lanes, V(0)) == hidden;
      term = pad(term, lanes, hidden);
      sees = sees || term != hidden;
      store(term, terms + i);
    });
  }
  return !any(sees) ? Sight::none : any(misses) ? Sight::some : Sight::all;
}

template <class T>
HWY_INLINE void add_bias(T* scores, const T* bias, int64_t pitch, Extent extent) {
  const Vector<T> hidden(-kInfinity<T>);
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t i = row * pitch; i < row * pitch + extent.columns; i += Vector<T>::kLanes) {
      const Vector<T> term = load(bias + i);
      store(select(term == hidden, hidden, load(scores + i) + term), scores + i);
    }
  }
}

/// Writes the scores of a piece, whose queries are the columns of `block`, unless no key is in sight. `spare` is a
/// tile.
template <class T>
HWY_NOINLINE Sight score(const Head& head, T* scores, T* spare, T* block, const Piece& piece) {
  using V = Vector<T>;
  const Range keys = piece.keys, queries = piece.queries;
  const Extent extent{queries.size(), keys.size()};
  Sight sight = Sight::all;
  if (head.has_mask()) sight = load_bias<T>(panel_at(spare), head.mask(queries.begin, keys.begin).flipped(), extent);
  if (sight == Sight::none) return sight;
  multiply_with_vectors({panel_at(scores), piece.key_rows, panel_at(block), panel_at<T>(nullptr), keys.size(),
                         whole_vectors<T>(queries.size()), head.call().key_width});
  if (head.has_mask() && (sight == Sight::some || head.call().mask_dtype != bool_)) {
    add_bias(scores, spare, kBlockQueries, extent);
  }
  if (!head.call().causal || keys.end <= queries.begin + 1) return sight;
  for (int64_t key = std::max(keys.begin, queries.begin + 1); key < keys.end; ++key) {
    T* const row = scores + (key - keys.begin) * kBlockQueries;
    for_each_vector<T>(key - queries.begin, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
      store(pad(V(-kInfinity<T>), lanes, load(row + i)), row + i);
    });
  }
  return Sight::some;
}

/// Fills a tile with dropout's factors, in whole patches. Both ranges start at a patch.
template <class T>
HWY_NOINLINE void load_dropout(const Head& head, T* factors, Range keys, Range queries) {
  constexpr int kPatch = Attention::kPatch, kQuarter = Attention::kQuarter, kBlocks = kQuarter * kQuarter;
  static_assert(kTileKeys % kPatch == 0 && kDiagonalStep % kPatch == 0 && kBlocks % kPhiloxBlocks == 0);
  const Attention::Dropout dropout = head.call().dropout;
  const auto kept = static_cast<T>(dropout.kept_scale);
  for (int64_t key = 0; key < keys.size(); key += kPatch) {
    for (int64_t query = 0; query < queries.size(); query += kPatch) {
      const uint64_t first = head.call().block_of(head.number(), queries.begin + query, keys.begin + key);
      alignas(64) std::array<philox::Words, kBlocks> words;
      for (int block = 0; block < kBlocks; block += kPhiloxBlocks) {
        philox_blocks(dropout.draw, first + block, &words[block]);
      }
      std::array<std::array<T, kBlocks>, 4> quarters;
      for (int block = 0; block < kBlocks; ++block) {
        for (int word = 0; word < 4; ++word) {
          quarters[word][block] = words[block][word] > dropout.last_dropped ? kept : T(0);
        }
      }
      for (int64_t row = 0; row < kPatch; ++row) {
        for (int64_t column = 0; column < kPatch; column += kQuarter) {
          std::memcpy(factors + (key + row) * kBlockQueries + query + column,
                      &quarters[Attention::word_of(column, row)][row % kQuarter * kQuarter], kQuarter * sizeof(T));
        }
      }
    }
  }
}

template <class T>
HWY_INLINE bool all_finite(const Panel& rows, Extent extent) {
  Mask<T> found = Vector<T>(0) != Vector<T>(0);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* const from = static_cast<const T*>(rows.data) + row * rows.pitch;
    for_each_vector<T>(extent.columns, [&](int64_t i, auto lanes)
                                           REEL_VECTOR_LAMBDA { found = found || !is_finite(load(from + i, lanes)); });
  }
  return !any(found);
}

/// Which factor of a product holds the weights. The other holds rows of the inputs.
enum class Weights : uint8_t { left, right };

/// out += a b, in which a weight of zero adds nothing even to a NaN, if the tile hides some keys.
template <class T>
HWY_NOINLINE void add_weighted(const Panel& out, const Panel& a, const Panel& b, std::array<int64_t, 3> sides,
                               Weights weights, Sight sight) {
  const auto [m, n, k] = sides;
  if (sight == Sight::all ||
      (weights == Weights::left ? all_finite<T>(b, {n, k}) : all_finite<T>(a.flipped(), {m, k}))) {
    return multiply_with_vectors({out, a, b, out, m, n, k});
  }
  using V = Vector<T>;
  for (int64_t row = 0; row < m; ++row) {
    T* const sums = static_cast<T*>(out.data) + row * out.pitch;
    for (int64_t step = 0; step < k; ++step) {
      const V left(static_cast<const T*>(a.data)[row * a.pitch + step * a.step]);
      for_each_vector<T>(n, [&](int64_t i, auto lanes) REEL_VECTOR_LAMBDA {
        const V right = load(static_cast<const T*>(b.data) + step * b.pitch + i, lanes), sum = load(sums + i, lanes);
        store(select((weights == Weights::left ? left : right) == V(0), sum, fma(left, right, sum)), sums + i, lanes);
      });
    }
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
