#pragma once
#include <omp.h>

namespace reel::cpu {

/// oneDNN and OpenBLAS take their thread count from OpenMP's setting for the calling thread, which belongs to the user.
/// This changes it until the end of the scope.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : saved_(omp_get_max_threads()) { omp_set_num_threads(threads); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(saved_); }

 private:
  int saved_;
};

}  // namespace reel::cpu
