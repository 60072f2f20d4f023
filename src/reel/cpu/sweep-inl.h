// Runs a Sweep, with vectors along the channels. It is included once per target, as vector-inl.h is.
#if defined(REEL_CPU_SWEEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SWEEP_INL_H
#undef REEL_CPU_SWEEP_INL_H
#else
#define REEL_CPU_SWEEP_INL_H
#endif

#include <reel/cpu/sweep.h>
#include <reel/cpu/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

/// One vector of a pixel's channels.
struct Place {
  int64_t offset;  ///< From the start of the batch.
  int64_t row, column, channel;
};

/// Targets that are made together, which hides the latency of each one's chain of steps.
inline constexpr int kSweepBlock = 4;

// Makes `kPixels` targets of a run, from `target` on. `image` is the offset of their sources' image.
template <int kPixels, class Rule, class Count>
HWY_INLINE void sweep_pixels(const Sweep& sweep, const Rule& rule, const Span& rows, const Span& columns, Place target,
                             int64_t image, int64_t first_column, Count lanes) {
  const int64_t channels = sweep.channels;
  const int64_t period = sweep.period;
  const int64_t advance = sweep.advance;
  const auto target_at = [&](int i) REEL_VECTOR_LAMBDA {
    return Place{target.offset + i * period * channels, target.row, target.column + i * period, target.channel};
  };
  typename Rule::State states[kPixels];  // NOLINT(*-avoid-c-arrays): compilers keep a plain array in registers.
#pragma GCC unroll 4
  for (int i = 0; i < kPixels; ++i)
    states[i] = rule.start(target_at(i), int64_t{rows.tap} * sweep.column_taps + columns.tap, lanes);
  for (int32_t down = 0; down < rows.count; ++down) {
    const int64_t row = rows.first + int64_t{down} * rows.step;
    int64_t column = first_column;
    int64_t offset = image + (row * sweep.source_columns + column) * channels + target.channel;
    int64_t tap = int64_t{rows.tap + down * rows.tap_step} * sweep.column_taps + columns.tap;
    for (int32_t across = 0; across < columns.count; ++across) {
      const auto factor = rule.factor(tap, target.channel, lanes);
#pragma GCC unroll 4
      for (int i = 0; i < kPixels; ++i) {
        rule.take(states[i], factor, Place{offset + i * advance * channels, row, column + i * advance, target.channel},
                  lanes);
      }
      column += columns.step;
      offset += columns.step * channels;
      tap += columns.tap_step;
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kPixels; ++i) rule.finish(states[i], target_at(i), lanes);
}

/// Makes the targets of pieces `begin` to `end` of a batch. A rule has an `Element` type, a `State` for each target,
/// and:
///
///   start(target, first_tap, lanes)      the state before any source
///   factor(tap, channel, lanes)          what the targets need to know of a tap
///   take(state, factor, source, lanes)   called for the sources in row-major order
///   finish(state, target, lanes)
template <class Rule>
HWY_NOINLINE void run_sweep(const Sweep& sweep, const Rule& shared_rule, int64_t begin, int64_t end) {
  const Rule rule = shared_rule;  // A copy that no store can change.
  const int64_t run_count = std::ssize(sweep.runs);
  const int64_t row_count = std::ssize(sweep.rows);
  for (int64_t line = begin / run_count; line * run_count < end; ++line) {
    const int64_t row = line % row_count;
    const int64_t image = line / row_count * sweep.source_rows * sweep.source_columns * sweep.channels;
    const Span rows = sweep.rows[row];
    const int64_t last = std::min(run_count, end - line * run_count);
    for (int64_t number = std::max<int64_t>(begin - line * run_count, 0); number < last; ++number) {
      const Sweep::Run run = sweep.runs[number];
      const auto make = [&](auto pixels, int64_t i) REEL_VECTOR_LAMBDA {
        const int64_t column = run.first + i * sweep.period;
        const int64_t offset = (line * sweep.target_columns + column) * sweep.channels;
        for_each_vector<typename Rule::Element>(sweep.channels, [&](int64_t channel, auto lanes) REEL_VECTOR_LAMBDA {
          sweep_pixels<decltype(pixels)::value>(sweep, rule, rows, run.span, {offset + channel, row, column, channel},
                                                image, run.span.first + i * sweep.advance, lanes);
        });
      };
      int64_t i = 0;
      for (; i + kSweepBlock <= run.length; i += kSweepBlock) make(std::integral_constant<int, kSweepBlock>(), i);
      for (; i < run.length; ++i) make(std::integral_constant<int, 1>(), i);
    }
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
