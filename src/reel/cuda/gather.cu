// Gathers, and the check of an index array on its own.
#include <reel/cuda/kernels.h>
#include <reel/cuda/pack.h>
#include <reel/cuda/picks.h>

namespace reel::cuda {
namespace {

/// Words that a thread has in flight. More hide the two dependent reads, and cost registers.
constexpr int kWords = 4;

template <class Word, class Index>
__global__ void __launch_bounds__(kBlockSize) gather_words(Word* __restrict__ values, const Word* __restrict__ table,
                                                           const __grid_constant__ Pairing<Index> pairing) {
  const auto pairs = pairing.template pairs<kWords>();
  std::array<Word, kWords> words;
#pragma unroll
  for (int n = 0; n < kWords; ++n) words[n] = pairs[n].valid ? table[pairs[n].element] : Word{};
#pragma unroll
  for (int n = 0; n < kWords; ++n) {
    if (pairs[n].exists) values[pairs[n].value] = words[n];
  }
}

__global__ void check_each(const __grid_constant__ IndexArray indices, int64_t count) {
  for (int64_t position = thread_in_grid(); position < count; position += threads_in_grid()) {
    indices.check(indices.read(position), position);
  }
}

/// Whether the innermost axis is contiguous in the table, and one index picks all of it.
bool picks_runs(const Picks& picks) { return !picks.per_element && picks.inner.strides[0][0] == 1; }

}  // namespace

Picks in_words(const Picks& picks, int64_t word_bytes) {
  const int64_t element_bytes = size_of(picks.dtype);
  const auto scaled = [&](int64_t elements) { return elements * element_bytes / word_bytes; };
  Picks words = picks;
  words.stride = scaled(picks.stride);
  for (int axis = 0; axis < picks.outer.rank; ++axis) {
    words.outer.strides[axis] = {scaled(picks.outer.strides[axis][0])};
  }
  const bool runs = picks_runs(picks);
  words.inner = Loop<1>();
  words.inner.add_outer(scaled(runs ? picks.inner.sizes[0] : 1), {1});
  for (int axis = runs ? 1 : 0; axis < picks.inner.rank; ++axis) {
    words.inner.add_outer(picks.inner.sizes[axis], {scaled(picks.inner.strides[axis][0])});
  }
  return words;
}

int64_t widest_access(const Picks& picks) {
  const bool runs = picks_runs(picks);
  // Only the lowest set bit matters, which a negative stride shares with its magnitude.
  auto elements = static_cast<uint64_t>(picks.stride | (runs ? picks.inner.sizes[0] : 1));
  for (int axis = 0; axis < picks.outer.rank; ++axis) elements |= picks.outer.strides[axis][0];
  for (int axis = runs ? 1 : 0; axis < picks.inner.rank; ++axis) elements |= picks.inner.strides[axis][0];
  const uint64_t addresses = reinterpret_cast<uintptr_t>(picks.table) | reinterpret_cast<uintptr_t>(picks.values);
  return int64_t{1} << std::countr_zero(elements * size_of(picks.dtype) | addresses | kPackBytes);
}

void gather(Context& context, const GatherCall& call) {
  const int64_t word_bytes = widest_access(call.picks);
  const Picks picks = in_words(call.picks, word_bytes);
  // A complex number that is aligned only to its parts takes two words.
  const int index_shift = word_bytes < size_of(picks.dtype) ? 1 : 0;
  const IndexArray indices(context, picks.indices);
  visit_word(word_bytes, [&]<class Word>() {
    visit_index(is_narrow(picks), [&]<class Index>() {
      const Pairing<Index> pairing(picks, indices, index_shift);
      launch(context, gather_words<Word, Index>, pairing.template grid<kWords>(), static_cast<Word*>(picks.values),
             static_cast<const Word*>(picks.table), pairing);
    });
  });
}

void check_all(Context& context, const IndexArray& indices, int64_t count) {
  launch(context, check_each, {striding_blocks(context, count)}, indices, count);
}

void check_indices(Context& context, const CheckIndicesCall& call) {
  check_all(context, IndexArray(context, call.indices), call.count);
}

}  // namespace reel::cuda
