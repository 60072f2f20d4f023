#include <omp.h>
#include <reel/core/fail.h>
#include <reel/cpu/parallel.h>

#include <atomic>
#include <chrono>
#include <exception>

namespace reel {
namespace {

// Well past any machine, and short of what would make OpenMP end the process.
constexpr int kMaxThreads = 1024;

std::atomic<int> thread_count{omp_get_max_threads()};
REEL_THREAD_LOCAL int single_threaded_scopes = 0;

using Clock = std::chrono::steady_clock;

// OpenMP's threads spin while they wait. When other programs leave two of them on one core, every parallel region
// costs whole time slices, a hundred times a small kernel's work. The caller then runs all the parts itself for a
// while, which changes no result.
class Contention {
 public:
  bool forbids_threads(Clock::time_point now) const { return now < resume_; }

  // `wait` is how much longer a region took than its slowest part.
  void note(Clock::duration wait, Clock::time_point now) {
    const bool stalled = wait > kStall;
    if (stalled && stalled_last_) resume_ = now + std::min<Clock::duration>(kPauseRatio * wait, kLongestPause);
    stalled_last_ = stalled;
  }

 private:
  // Far longer than it takes to wake a thread, and shorter than a time slice. One stall alone may be chance.
  static constexpr std::chrono::milliseconds kStall{1};
  // A longer pause loses less to trying again, and is slower to notice that the cores are free.
  static constexpr int kPauseRatio = 16;
  static constexpr std::chrono::milliseconds kLongestPause{250};

  Clock::time_point resume_;
  bool stalled_last_ = false;
};

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail<ValueError>("set_num_threads", "the count {} is not between 1 and {}", count, kMaxThreads);
  }
  thread_count.store(count, std::memory_order_relaxed);
}

int get_num_threads() { return single_threaded_scopes > 0 ? 1 : thread_count.load(std::memory_order_relaxed); }

SingleThreaded::SingleThreaded() { ++single_threaded_scopes; }

SingleThreaded::~SingleThreaded() { --single_threaded_scopes; }

void cpu::run_parts(int parts, void (*task)(const void* context, int part), const void* context) {
  thread_local Contention contention;
  const Clock::time_point start = Clock::now();
  if (contention.forbids_threads(start)) {
    for (int part = 0; part < parts; ++part) task(context, part);
    return;
  }

  std::exception_ptr error;
  int failed_part = parts;
  Clock::rep slowest = 0;
  // Always the whole team: OpenMP stops and restarts threads when the size of a team changes.
#pragma omp parallel for num_threads(get_num_threads()) schedule(static, 1) reduction(max : slowest)
  for (int part = 0; part < parts; ++part) {
    try {
      const Clock::time_point began = Clock::now();
      task(context, part);
      slowest = std::max(slowest, (Clock::now() - began).count());
    } catch (...) {
#pragma omp critical(reel_failed_part)
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
  const Clock::time_point end = Clock::now();
  contention.note(end - start - Clock::duration(slowest), end);
}

}  // namespace reel
