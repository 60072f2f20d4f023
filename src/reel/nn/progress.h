// A line that shows how training goes:
//
//   epoch  3/15  42%  loss 0.3412  1843 steps/s  3 s left
#pragma once
#include <reel/core/tensor.h>

#include <cstdio>
#include <memory>
#include <string>

namespace REEL_PUBLIC reel {

struct ProgressOptions {
  std::string label = "loss";
  int64_t first_step = 0;  ///< How many steps, over all epochs, a resumed run has behind it.
  /// A log gets a line at the end of an epoch if this many seconds have passed since the last, and within an epoch
  /// after ten times as many.
  double log_interval = 1;
  std::FILE* stream = stdout;
};

/// On a terminal the line rewrites itself. A file or a pipe gets whole lines, flushed and free of control characters.
/// The last step is always shown.
class Progress {
 public:
  Progress(int64_t epochs, int64_t steps_per_epoch, const ProgressOptions& options = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends a terminal's line, if training stopped short.
  ~Progress();

  /// Counts one step. The line shows the mean of this epoch's values, which are summed on their own device: a GPU is
  /// waited for only when a line is written. No graph is kept.
  void update(const Tensor& value);
  void update(double value);

  /// Writes a line of your own, which a terminal shows above the progress line.
  void print(const std::string& text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reel
