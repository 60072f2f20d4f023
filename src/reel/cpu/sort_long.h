// The stable sort of one lane of any length.
#pragma once
#include <reel/cpu/sort_keys.h>

namespace reel::cpu {

/// Elements that are worth a thread's while to sort.
inline constexpr int64_t kSortGrain = 8192;

/// Writes the positions that sort the `length` elements of `in`, on at most `threads` threads.
void sort_long(const SortInput& in, int64_t length, int64_t* order, int threads);

}  // namespace reel::cpu
