// Forms a `NormSums` from runs of contiguous elements.
#if defined(REEL_CPU_NORM_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_NORM_SUMS_INL_H
#undef REEL_CPU_NORM_SUMS_INL_H
#else
#define REEL_CPU_NORM_SUMS_INL_H
#endif

#include <reel/cpu/lanes-inl.h>
#include <reel/cpu/norm.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

/// A vector of the numbers u, and of x - pivot.
template <class T>
struct NormTerms {
  Vector<T> factor, shifted;
};

template <class T>
class NormAccumulator {
  using V = Vector<T>;

 public:
  HWY_INLINE NormAccumulator() {}  // NOLINT(modernize-use-equals-default): it must be compiled for the target.

  /// `terms(position, count)` returns a `NormTerms`.
  template <class Terms>
  HWY_INLINE void add(int64_t length, const Terms& terms) {
    for (int64_t start = 0; start < length; start += kSumBlock * V::kLanes) {
      const int64_t end = std::min(length, start + kSumBlock * V::kLanes);
      // Two chains hide the latency of an addition.
      Chain even, odd;
      int64_t i = start;
      for (; i + 2 * V::kLanes <= end; i += 2 * V::kLanes) {
        even.add(terms(i, Whole{}), Whole{});
        odd.add(terms(i + V::kLanes, Whole{}), Whole{});
      }
      if (i + V::kLanes <= end) {
        even.add(terms(i, Whole{}), Whole{});
        i += V::kLanes;
      }
      if (i < end) odd.add(terms(i, end - i), end - i);
      if (blocks_++ == kSumBlock) carry();
      recent_.plain = recent_.plain + (even.plain + odd.plain);
      recent_.products = recent_.products + (even.products + odd.products);
    }
  }

  HWY_INLINE NormSums total() {
    carry();
    return earlier_;
  }

 private:
  struct Chain {
    V plain, products;

    HWY_INLINE Chain() : plain(T{0}), products(T{0}) {}

    template <class Count>
    HWY_INLINE void add(NormTerms<T> terms, Count count) {
      const V factor = pad(terms.factor, count, V(0));
      plain = plain + factor;
      products = fma(factor, terms.shifted, products);
    }
  };

  HWY_INLINE void carry() {
    earlier_ += {first_lane(fold(recent_.plain, Plus())), first_lane(fold(recent_.products, Plus()))};
    recent_ = Chain();
    blocks_ = 0;
  }

  Chain recent_;
  NormSums earlier_;
  int64_t blocks_ = 0;
};

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
