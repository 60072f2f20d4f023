// The parts of a `Picks` as kernel parameters, which gathers and scatters share.
#pragma once
#include <reel/cuda/offsets.h>

namespace reel::cuda {

/// An array of int32 or int64. Reading and checking are apart, so that a thread can have several reads in flight.
class IndexArray {
 public:
  IndexArray(Context& context, const Indices& indices)
      : data_(indices.data), wide_(indices.dtype == int64), checker_(context.index_checker(indices.bounds)) {}

  template <class Index>
  REEL_DEVICE int64_t read(Index position) const {
    return wide_ ? static_cast<const int64_t*>(data_)[position] : static_cast<const int32_t*>(data_)[position];
  }

  /// The row that `value` names, or -1, having reported it as found at `position`.
  REEL_DEVICE int64_t check(int64_t value, int64_t position) const { return checker_.check(value, position); }

 private:
  const void* data_;
  bool wide_;
  IndexChecker checker_;
};

/// The offsets in a strided table, [outer, rows, inner].
template <class Index>
struct TableLayout {
  explicit TableLayout(const Picks& picks)
      : stride(static_cast<Index>(picks.stride)), outer(picks.outer), inner(picks.inner) {}

  REEL_DEVICE Index lane(Index o, Index i) const { return outer(o)[0] + inner(i)[0]; }

  Index stride;
  Offsets<Index, 1> outer, inner;
};

/// Splits flat positions in a row-major array, [outer, length, inner].
template <class Index>
class Unflatten {
 public:
  struct Place {
    Index o, k, i;
  };

  Unflatten(int64_t length, int64_t inner) : length_(length), inner_(inner) {}

  REEL_DEVICE Place operator()(Index position) const {
    const auto [rest, i] = inner_.divide(position);
    const auto [o, k] = length_.divide(rest);
    return {o, k, i};
  }

 private:
  Divider<Index> length_, inner_;
};

inline int64_t count_values(const Picks& picks) { return picks.outer.count * picks.count * picks.inner.count; }
inline int64_t count_indices(const Picks& picks) { return picks.per_element ? count_values(picks) : picks.count; }

/// Whether every offset in the table and in the values fits 32 bits.
inline bool is_narrow(const Picks& picks) {
  int64_t reach = picks.indices.bounds.size * std::abs(picks.stride);
  for (const Loop<1>* loop : {&picks.outer, &picks.inner}) {
    if (!is_narrow(*loop)) return false;
    for (int axis = 0; axis < loop->rank; ++axis) reach += (loop->sizes[axis] - 1) * std::abs(loop->strides[axis][0]);
  }
  return is_narrow(std::max({reach, picks.indices.bounds.size, count_values(picks)}));
}

/// The most bytes, up to `kPackBytes`, that one aligned access can move between any picked row and the values.
int64_t widest_access(const Picks& picks);

/// The same picks, with sizes and strides that count words of `word_bytes`, which is at most the widest access.
Picks in_words(const Picks& picks, int64_t word_bytes);

/// Pairs each value with its element of the table, for kernels that give a value to a thread.
template <class Index>
class Pairing {
 public:
  /// 2 to the power of `index_shift` adjacent values share an index of a `per_element` array.
  Pairing(const Picks& picks, const IndexArray& indices, int index_shift = 0)
      : count_(static_cast<Index>(count_values(picks))),
        per_element_(picks.per_element),
        index_shift_(index_shift),
        indices_(indices),
        unflatten_(picks.count, picks.inner.count),
        table_(picks) {}

  struct Pair {
    Index value, element;
    bool exists;  ///< The value does.
    bool valid;   ///< So does the element.
  };

  /// This thread's share of the block's `N * kBlockSize` values. Reports invalid indices.
  template <int N>
  REEL_DEVICE std::array<Pair, N> pairs() const {
    std::array<Pair, N> pairs;
    std::array<Index, N> positions;
    std::array<int64_t, N> indices;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Index value = (static_cast<Index>(blockIdx.x) * N + n) * kBlockSize + thread_in_block();
      // Threads past the end repeat the last value's reads, which spares all the others a branch.
      const Index read = std::min<Index>(value, count_ - 1);
      const auto [o, k, i] = unflatten_(read);
      positions[n] = per_element_ ? read >> index_shift_ : k;
      indices[n] = indices_.read(positions[n]);
      pairs[n] = {value, table_.lane(o, i), value < count_, false};
    }
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const int64_t row = indices_.check(indices[n], positions[n]);
      pairs[n].valid = pairs[n].exists && row >= 0;
      pairs[n].element += static_cast<Index>(row) * table_.stride;
    }
    return pairs;
  }

  template <int N>
  Grid grid() const {
    return {divide_up<int64_t>(count_, N * kBlockSize)};
  }

 private:
  Index count_;
  bool per_element_;
  int index_shift_;
  IndexArray indices_;
  Unflatten<Index> unflatten_;
  TableLayout<Index> table_;
};

/// Reports the first invalid one of `count` indices.
void check_all(Context& context, const IndexArray& indices, int64_t count);

}  // namespace reel::cuda
