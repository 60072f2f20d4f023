// Makes numbered batches on worker threads, and hands them out in order.
#pragma once
#include <reel/core/tensor.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace reel {

class Prefetcher {
 public:
  /// Makes batch `number`. Once `is_cancelled` it may return anything, since nobody will take that.
  using Make = std::function<std::vector<Tensor>(int64_t number, const std::atomic<bool>& is_cancelled)>;

  /// Of the `count` batches, at most `window` are made or being made, and not yet taken.
  Prefetcher(int64_t count, int workers, int64_t window, Make make);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() { stop(); }

  /// Waits for the next batch, or throws what making it threw.
  std::vector<Tensor> take();

 private:
  struct Outcome {
    std::vector<Tensor> batch;
    std::exception_ptr error;
  };

  void work();
  void stop();

  int64_t count_;
  Make make_;
  std::mutex mutex_;
  std::condition_variable has_room_, has_next_;
  int64_t begun_ = 0, taken_ = 0;
  std::vector<std::optional<Outcome>> ring_;
  std::atomic<bool> is_cancelled_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace reel
