// Shares many arrays among threads, in one parallel region.
#pragma once
#include <reel/cpu/parallel.h>

#include <span>

namespace reel::cpu {

/// One thread's part of some arrays that are taken to lie end to end.
struct Share {
  int64_t first, last;

  struct Range {
    int64_t begin, end;
  };

  /// The elements that it has of an array of `count`, after which it stands for the rest of the arrays. An array is
  /// divided only at multiples of `kAlignment`.
  template <int64_t kAlignment>
  Range take(int64_t count) {
    const auto within = [&](int64_t cut) {
      return cut >= count ? count : std::max<int64_t>(cut, 0) / kAlignment * kAlignment;
    };
    const Range range{within(first), within(last)};
    first -= count;
    last -= count;
    return range;
  }
};

/// Keeps the vectors of two threads to separate cache lines.
inline constexpr int64_t kLineAlignment = 32;

/// Calls `body(share)` for shares that cover `arrays`, each of which has a `count`.
template <class Array, class Body>
void share_out(std::span<const Array> arrays, int64_t grain, const Body& body) {
  int64_t total = 0;
  for (const Array& array : arrays) total += array.count;
  parallel_for(total, grain, [&](int64_t first, int64_t last) { body(Share{first, last}); });
}

}  // namespace reel::cpu
