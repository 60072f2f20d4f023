// A progress line: redrawn in place on a terminal, and written once per epoch to a log.
#pragma once
#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>

class Progress {
 public:
  Progress(int64_t epochs, int64_t examples_per_epoch) : epochs_(epochs), per_epoch_(examples_per_epoch) {}

  /// Whether a terminal is ready for a new line. Asking first spares reading the loss, which waits for a GPU.
  bool is_due() const { return on_terminal_ && Clock::now() - shown_ > std::chrono::milliseconds(100); }

  /// `epoch` counts from 0, and `done` examples of it are finished.
  void show(int64_t epoch, int64_t done, double loss) {
    shown_ = Clock::now();
    const auto so_far = static_cast<double>(epoch * per_epoch_ + done);
    const double speed = so_far / std::chrono::duration<double>(shown_ - start_).count();
    const double left = (static_cast<double>(epochs_ * per_epoch_) - so_far) / speed;
    fmt::print("{}epoch {:{}}/{} {:3}%  loss {:.4f}  {:.0f} examples/s  {:.1f} s left{}",
               on_terminal_ ? "\r\033[K" : "", epoch + 1, fmt::formatted_size("{}", epochs_), epochs_,
               100 * done / per_epoch_, loss, speed, left, done == per_epoch_ ? "\n" : "");
    std::fflush(stdout);
  }

 private:
  using Clock = std::chrono::steady_clock;

  int64_t epochs_, per_epoch_;
  bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
  Clock::time_point start_ = Clock::now(), shown_ = start_;
};
