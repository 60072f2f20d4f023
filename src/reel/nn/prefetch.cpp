#include <reel/nn/prefetch.h>

#include <algorithm>

namespace reel {

Prefetcher::Prefetcher(int64_t count, int workers, int64_t window, Make make)
    : count_(count), make_(std::move(make)), ring_(std::min(window, count)) {
  try {
    while (std::ssize(threads_) < std::min<int64_t>(workers, count)) threads_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

std::vector<Tensor> Prefetcher::take() {
  std::unique_lock lock(mutex_);
  std::optional<Outcome>& slot = ring_[taken_ % std::ssize(ring_)];
  has_next_.wait(lock, [&] { return slot.has_value(); });
  Outcome outcome = *std::exchange(slot, std::nullopt);
  ++taken_;
  lock.unlock();
  has_room_.notify_one();
  if (outcome.error) std::rethrow_exception(outcome.error);
  return std::move(outcome.batch);
}

void Prefetcher::work() {
  const SingleThreaded alone;
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock, [&] { return is_cancelled_ || begun_ < taken_ + std::ssize(ring_); });
    if (is_cancelled_ || begun_ == count_) return;
    const int64_t number = begun_++;
    lock.unlock();
    Outcome outcome;
    try {
      outcome.batch = make_(number, is_cancelled_);
    } catch (...) {
      outcome.error = std::current_exception();
    }
    lock.lock();
    ring_[number % std::ssize(ring_)] = std::move(outcome);
    if (number == taken_) has_next_.notify_one();
  }
}

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
  }
  has_room_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace reel
