// Two ways to walk the lanes of an [outer, length, inner] array with vectors, behind one interface.
//
// A walk calls `body(slot, offset, count)` for each vector of its lanes. What is known about the lanes, such as their
// maxima, is an array of vectors in which `slot` picks the one that lines up with the elements at `offset`.
#if defined(REEL_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_LANES_INL_H
#undef REEL_CPU_LANES_INL_H
#else
#define REEL_CPU_LANES_INL_H
#endif

#include <reel/cpu/vector_math-inl.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

/// A sum starts afresh after this many vectors, which bounds the roundings in one chain.
inline constexpr int64_t kSumBlock = 128;

/// One contiguous lane. What is known about it fills every element of one vector.
template <class T>
struct RowWalk {
  using V = Vector<T>;
  using Facts = std::array<V, 1>;

  int64_t length;

  static constexpr int64_t slots() { return 1; }
  /// Whether every vector is part-filled. A load of one waits for any recent store nearby to reach the cache.
  bool is_short() const { return length < V::kLanes; }

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA { body(0, i, count); });
  }

  template <class Combine, class Term>
  HWY_INLINE Facts reduce(const Combine& combine, T identity, const Term& term) const {
    V total(identity);
    for (int64_t start = 0; start < length; start += kSumBlock * V::kLanes) {
      V block(identity);
      for_each_vector<T>(std::min(length - start, kSumBlock * V::kLanes),
                         [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
                           block = combine(block, pad(term(0, start + i, count), count, V(identity)));
                         });
      total = combine(total, block);
    }
    return {fold(total, combine)};
  }

  /// Writes one number for the lane.
  HWY_INLINE void write(const Facts& facts, T* to) const { *to = first_lane(facts[0]); }
};

/// `width` neighbouring lanes whose elements lie `stride` apart. Each has one element of one vector.
template <class T>
struct StripWalk {
  using V = Vector<T>;
  /// Several cache lines of each row, so that the prefetcher has a run to follow.
  static constexpr int64_t kMaxWidth = 1024 / sizeof(T);
  using Facts = std::array<V, kMaxWidth / V::kLanes>;

  int64_t length, stride, width;

  int64_t slots() const { return (width + V::kLanes - 1) / V::kLanes; }
  bool is_short() const { return width < V::kLanes; }

  template <class Body>
  HWY_INLINE void each(const Body& body, int64_t begin, int64_t end) const {
    for (int64_t row = begin; row < end; ++row) {
      for_each_vector<T>(
          width, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA { body(i / V::kLanes, row * stride + i, count); });
    }
  }
  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    each(body, 0, length);
  }

  template <class Combine, class Term>
  HWY_INLINE Facts reduce(const Combine& combine, T identity, const Term& term) const {
    Facts total, block;
    for (int64_t slot = 0; slot < slots(); ++slot) total[slot] = V(identity);
    for (int64_t start = 0; start < length; start += kSumBlock) {
      for (int64_t slot = 0; slot < slots(); ++slot) block[slot] = V(identity);
      each([&](int64_t slot, int64_t offset, auto count)
               REEL_VECTOR_LAMBDA { block[slot] = combine(block[slot], term(slot, offset, count)); },
           start, std::min(length, start + kSumBlock));
      for (int64_t slot = 0; slot < slots(); ++slot) total[slot] = combine(total[slot], block[slot]);
    }
    return total;
  }

  HWY_INLINE void write(const Facts& facts, T* to) const {
    for_each_vector<T>(width,
                       [&](int64_t i, auto count) REEL_VECTOR_LAMBDA { store(facts[i / V::kLanes], to + i, count); });
  }
};

/// The largest element of each lane. It may miss a NaN, which any sum over the lane will meet.
template <class Walk, class S, class T = Wide<S>>
HWY_INLINE typename Walk::Facts maxima(const Walk& walk, const S* in) {
  return walk.reduce([](Vector<T> a, Vector<T> b) REEL_VECTOR_LAMBDA { return at_least(a, b); }, -kInfinity<T>,
                     [&](int64_t /*slot*/, int64_t i, auto count) REEL_VECTOR_LAMBDA { return load(in + i, count); });
}

template <class Walk, class Term>
HWY_INLINE typename Walk::Facts sums(const Walk& walk, const Term& term) {
  return walk.reduce(Plus(), 0, term);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
