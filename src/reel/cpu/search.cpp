// Binary searches without a branch. Several advance in step, so that their cache misses overlap.
#include <reel/core/scalar_math.h>
#include <reel/core/sort_key.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

namespace reel::cpu {
namespace {

// Searches in flight: about as many misses as a core keeps open.
constexpr int kTogether = 16;
// Steps that are worth waking a thread for.
constexpr int64_t kGrain = 32768;

// Something that `<` orders as the sort does, unless it is a NaN.
template <class T>
auto comparable(T value) {
  if constexpr (kIsHalf<T>) {
    return sort_key(value);
  } else {
    return value;
  }
}

// Advances each place, from the start of its lane, past the elements that come before its value.
template <bool kRight, int kCount, class T>
void advance(const T* sorted, int64_t length, const T* values, std::array<int64_t, kCount>& places) {
  std::array<decltype(comparable(T{})), kCount> bounds;
  for (int j = 0; j < kCount; ++j) bounds[j] = comparable(values[j]);
  while (length > 0) {
    const int64_t step = (length + 1) / 2;
    const T* const probes = sorted + step - 1;
#pragma GCC unroll 16
    for (int j = 0; j < kCount; ++j) {
      const auto probe = comparable(probes[places[j]]);
      places[j] += step & -static_cast<int64_t>(kRight ? probe <= bounds[j] : probe < bounds[j]);
    }
    length -= step;
  }
}

template <bool kRight, class T>
void search_range(const SearchCall& call, int64_t begin, int64_t end) {
  const auto* const sorted = static_cast<const T*>(call.sorted);
  const auto* const values = static_cast<const T*>(call.values);
  const int64_t length = call.length;
  int64_t start = begin / call.count * length;
  int64_t left = call.count - begin % call.count;
  const auto search_next = [&]<int kCount>() {
    std::array<int64_t, kCount> starts;
    for (int64_t& each : starts) {
      each = start;
      if (--left == 0) {
        left = call.count;
        start += length;
      }
    }
    std::array<int64_t, kCount> places = starts;
    advance<kRight, kCount>(sorted, length, values + begin, places);
    for (int j = 0; j < kCount; ++j, ++begin) {
      call.out[begin] = places[j] - starts[j];
      if constexpr (std::is_floating_point_v<T>) {
        if (!math::is_nan(values[begin])) continue;
        // Every number comes before a NaN, and nothing after it.
        constexpr T kInfinity = std::numeric_limits<T>::infinity();
        std::array<int64_t, 1> numbers{};
        advance<true, 1>(sorted + starts[j], length, &kInfinity, numbers);
        call.out[begin] = kRight ? length : numbers[0];
      }
    }
  };
  while (begin + kTogether <= end) search_next.template operator()<kTogether>();
  while (begin < end) search_next.template operator()<1>();
}

}  // namespace

void search(const SearchCall& call) {
  const auto kernel = visit_dtype(call.dtype, [&]<class T>() {
    using Element = std::conditional_t<std::is_same_v<T, bool> || kIsComplex<T>, uint8_t, T>;
    return call.right ? &search_range<true, Element> : &search_range<false, Element>;
  });
  const auto steps = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(call.length))) + 1;
  parallel_for(call.lanes * call.count, kGrain / steps, [&](int64_t begin, int64_t end) { kernel(call, begin, end); });
}

}  // namespace reel::cpu
