// Plans a pass in which each pixel of one image is made from a few pixels of another, channel by channel.
#pragma once
#include <reel/core/pool.h>
#include <reel/core/window_calls.h>

namespace reel::cpu {

/// Forward, the targets are a window's outputs and the sources its inputs. Backward, it is the other way round.
struct Sweep {
  /// Columns that differ only by a shift, and so can share their loops: target `first + i * period` reads the sources
  /// of `span`, moved by `i * advance`.
  struct Run {
    int32_t first, length;
    Span span;
  };

  Sweep(const Window& row_window, const Window& column_window, int64_t channel_count, bool backward);

  /// The units of work in an image: a run of a row.
  int64_t pieces() const { return std::ssize(rows) * std::ssize(runs); }
  /// How many threads `batch` images deserve.
  int parts_for(int64_t batch) const;

  int64_t channels;
  int64_t target_columns, source_rows, source_columns;
  int64_t period, advance;
  int32_t column_taps;
  pool::Vector<Span> rows;
  pool::Vector<Run> runs;
};

}  // namespace reel::cpu
