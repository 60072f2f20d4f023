#include <reel/cpu/parallel.h>
#include <reel/cpu/sweep.h>

namespace reel::cpu {

Sweep::Sweep(const Window& row_window, const Window& column_window, int64_t channel_count, bool backward)
    : channels(channel_count),
      target_columns(backward ? column_window.input : column_window.output),
      source_rows(backward ? row_window.output : row_window.input),
      source_columns(backward ? column_window.output : column_window.input),
      column_taps(column_window.size) {
  const auto sources = [&](const Window& window, int64_t at) {
    return backward ? window.outputs_of(static_cast<int32_t>(at)) : window.inputs_of(static_cast<int32_t>(at));
  };
  rows.resize(backward ? row_window.input : row_window.output);
  for (size_t row = 0; row < rows.size(); ++row) rows[row] = sources(row_window, static_cast<int64_t>(row));

  const bool adapts = column_window.size == Window::kAdaptive;
  const int64_t stride = adapts ? std::max(column_window.input / column_window.output, 1) : column_window.stride;
  period = backward ? stride : 1;
  advance = backward ? 1 : stride;
  // Long enough to repay a run's set-up, and short enough that a long sequence is shared among threads.
  constexpr int64_t kLongestRun = 128;
  for (int64_t begin = 0; begin < target_columns; begin += kLongestRun * period) {
    const int64_t end = std::min(begin + kLongestRun * period, target_columns);
    for (int64_t first = begin; first < std::min(begin + period, end); ++first) {
      for (int64_t column = first; column < end; column += period) {
        const Span span = sources(column_window, column);
        const auto carries_on = [&](const Run& run) {
          return span.count == run.span.count &&
                 (span.count == 0 || (span.tap == run.span.tap && span.first == run.span.first + run.length * advance));
        };
        if (column > first && carries_on(runs.back())) {
          ++runs.back().length;
        } else {
          runs.push_back({static_cast<int32_t>(column), 1, span});
        }
      }
    }
  }
}

int Sweep::parts_for(int64_t batch) const {
  // A thread is worth waking for this many elements, read or written.
  constexpr int64_t kGrain = int64_t{1} << 16;
  const int64_t pixels = std::ssize(rows) * target_columns + source_rows * source_columns;
  return cpu::parts_for(batch * pixels * channels, kGrain);
}

}  // namespace reel::cpu
