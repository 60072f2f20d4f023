#include <omp.h>
#include <reel/core/fail.h>
#include <reel/cpu/parallel.h>

#include <atomic>
#include <exception>

namespace reel {
namespace {

// Well past any machine, and short of what would make OpenMP end the process.
constexpr int kMaxThreads = 1024;

std::atomic<int> thread_count{omp_get_max_threads()};

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail<ValueError>("set_num_threads", "the count {} is not between 1 and {}", count, kMaxThreads);
  }
  thread_count.store(count, std::memory_order_relaxed);
}

int get_num_threads() { return thread_count.load(std::memory_order_relaxed); }

void cpu::run_parts(int parts, void (*task)(const void* context, int part), const void* context) {
  std::exception_ptr error;
  int failed_part = parts;
  // Always the whole team: OpenMP stops and restarts threads when the size of a team changes.
#pragma omp parallel for num_threads(get_num_threads()) schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    try {
      task(context, part);
    } catch (...) {
#pragma omp critical(reel_failed_part)
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace reel
