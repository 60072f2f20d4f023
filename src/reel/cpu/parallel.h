// Shares loops among OpenMP's threads.
#pragma once
#include <reel/core/device.h>

#include <algorithm>
#include <cstdint>

namespace reel::cpu {

/// Calls `task(context, part)` for each part in [0, parts), each on a thread of its own where OpenMP grants one.
/// If parts throw, this throws what the lowest of them threw.
void run_parts(int parts, void (*task)(const void* context, int part), const void* context);

template <class Body>
void for_each_part(int parts, const Body& body) {
  if (parts == 1) return body(0);
  run_parts(parts, [](const void* context, int part) { (*static_cast<const Body*>(context))(part); }, &body);
}

/// How many threads `count` items deserve, if a thread is worth waking for no fewer than `grain`.
inline int parts_for(int64_t count, int64_t grain) {
  return count < 2 * grain ? 1 : static_cast<int>(std::min<int64_t>(get_num_threads(), count / grain));
}

/// Where part `part` of `parts` starts in [0, count).
constexpr int64_t part_start(int64_t count, int parts, int part) {
  return count / parts * part + std::min<int64_t>(part, count % parts);
}

/// Calls `body(begin, end)` on ranges that cover [0, count). The cuts depend on the thread count; results must not.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  const int parts = parts_for(count, std::max<int64_t>(grain, 1));
  if (parts == 1) return body(int64_t{0}, count);
  for_each_part(parts, [&](int part) { body(part_start(count, parts, part), part_start(count, parts, part + 1)); });
}

}  // namespace reel::cpu
