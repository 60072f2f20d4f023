// Runs a grid's threads one at a time. A fiber takes thread after thread until one has to wait, so a kernel without
// barriers never switches. A warp runs as far as it can before the next starts, which exposes a missing barrier.
#include "threads.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string_view>
#include <vector>

namespace simulator {
namespace {

constexpr int kLanes = 32;
constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;
constexpr size_t kGuardBytes = 256;
constexpr unsigned char kJunk = 0xFF;  // A NaN, and a wild index.

struct Fiber {
  boost::context::fiber context;  // Empty while it runs.
};

struct Meeting {
  unsigned mask;
  int guests;  // Lanes that have come and not yet left. With none, the meeting can be reused.
  bool open;
  Exchange exchange;
};

struct Warp {
  unsigned alive;
  int used;
  std::array<Meeting, kLanes> meetings;
};

class Scheduler {
 public:
  void run(const cudaLaunchConfig_t& configuration, void (*thread)(const void*), const void* arguments) {
    gridDim = configuration.gridDim;
    blockDim = configuration.blockDim;
    thread_ = thread;
    arguments_ = arguments;
    threads_ = static_cast<int>(blockDim.x);
    backward_ = order_ == "backward" || (order_ != "forward" && coin_() % 2 == 0);
    const auto guard = shared_.begin() + static_cast<ptrdiff_t>(configuration.dynamicSmemBytes);
    for (unsigned block = 0; block < gridDim.x; ++block) {
      blockIdx.x = backward_ ? gridDim.x - 1 - block : block;
      std::fill(shared_.begin(), guard + kGuardBytes, kJunk);
      run_block();
      if (std::count(guard, guard + kGuardBytes, kJunk) != kGuardBytes) fault("a write past the shared memory");
    }
  }

  void* shared() { return shared_.data(); }

  int meet_block(bool vote) {
    votes_ += int{vote};
    at_barrier_[threadIdx.x / kLanes] |= 1U << threadIdx.x % kLanes;
    ++waiting_;
    release_barrier_if_full();
    wait();
    return tally_;
  }

  const Exchange& meet_warp(unsigned mask, uint64_t value) {
    const unsigned lane = threadIdx.x % kLanes;
    if ((mask >> lane & 1) == 0) fault("a lane is missing from its own mask");
    Meeting& meeting = find_meeting(warps_[threadIdx.x / kLanes], mask);
    meeting.exchange.lanes |= 1U << lane;
    meeting.exchange.values[lane] = value;
    ++meeting.guests;
    release_if_full(meeting);
    wait();
    --meeting.guests;
    return meeting.exchange;
  }

 private:
  void run_block() {
    started_ = 0;
    alive_ = threads_;
    for (int first = 0; first < threads_; first += kLanes) {
      warps_[first / kLanes].alive = ~0U >> std::max(first + kLanes - threads_, 0);
      warps_[first / kLanes].used = 0;
    }
    switch_to(next());
    if (alive_ != 0) fault("threads wait for each other at different barriers or masks");
  }

  // A fiber's whole life.
  [[noreturn]] void work() {
    while (true) {
      while (ready_.empty() && started_ < threads_) {
        threadIdx.x = backward_ ? threads_ - 1 - started_ : started_;
        ++started_;
        thread_(arguments_);
        retire();
      }
      idle_.push_back(running_);
      switch_to(next());
    }
  }

  void retire() {
    Warp& warp = warps_[threadIdx.x / kLanes];
    warp.alive &= ~(1U << threadIdx.x % kLanes);
    --alive_;
    if (waiting_ != 0) release_barrier_if_full();
    for (int i = 0; i < warp.used; ++i) release_if_full(warp.meetings[i]);
  }

  static Meeting& find_meeting(Warp& warp, unsigned mask) {
    Meeting* vacant = nullptr;
    for (int i = 0; i < warp.used; ++i) {
      Meeting& meeting = warp.meetings[i];
      if (meeting.open && meeting.mask == mask) return meeting;
      if (meeting.guests == 0) vacant = &meeting;
    }
    if (vacant == nullptr) vacant = &warp.meetings[warp.used++];
    *vacant = {.mask = mask, .guests = 0, .open = true, .exchange = {}};
    vacant->exchange.values.fill(~uint64_t{0});
    return *vacant;
  }

  void release_if_full(Meeting& meeting) {
    const int warp = static_cast<int>(threadIdx.x / kLanes);
    if (!meeting.open || meeting.exchange.lanes != (meeting.mask & warps_[warp].alive)) return;
    meeting.open = false;
    make_ready(warp, meeting.exchange.lanes);
  }

  void release_barrier_if_full() {
    if (waiting_ != alive_) return;
    waiting_ = 0;
    tally_ = std::exchange(votes_, 0);
    const int warps = (threads_ + kLanes - 1) / kLanes;
    for (int i = 0; i < warps; ++i) {
      const int warp = backward_ ? i : warps - 1 - i;
      make_ready(warp, std::exchange(at_barrier_[warp], 0));
    }
  }

  // The last to be pushed runs first.
  void make_ready(int warp, unsigned lanes) {
    while (lanes != 0) {
      const int lane = backward_ ? std::countr_zero(lanes) : kLanes - 1 - std::countl_zero(lanes);
      ready_.push_back(warp * kLanes + lane);
      lanes &= ~(1U << lane);
    }
  }

  void wait() {
    const unsigned thread = threadIdx.x;
    fiber_of_[thread] = running_;
    switch_to(next());
    threadIdx.x = thread;
  }

  Fiber* next() {
    if (!ready_.empty()) return fiber_of_[pop(ready_)];
    if (started_ == threads_) return &host_;
    if (!idle_.empty()) return pop(idle_);
    return new Fiber{{std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
                      [this](boost::context::fiber&& from) -> boost::context::fiber {
                        previous_->context = std::move(from);
                        work();
                      }}};
  }

  void switch_to(Fiber* fiber) {
    if (fiber == running_) return;
    previous_ = std::exchange(running_, fiber);
    boost::context::fiber from = std::move(fiber->context).resume();
    previous_->context = std::move(from);
  }

  template <class T>
  static T pop(std::vector<T>& stack) {
    const T top = stack.back();
    stack.pop_back();
    return top;
  }

  static std::string_view chosen_order() {
    const char* const order = std::getenv("REEL_SIMULATOR_ORDER");
    return order == nullptr ? "" : order;
  }

  // Unless the order is "forward" or "backward", each launch tosses a coin, the same way on every run.
  std::string_view order_ = chosen_order();
  std::mt19937 coin_;
  bool backward_ = false;

  void (*thread_)(const void*) = nullptr;
  const void* arguments_ = nullptr;
  int threads_ = 0, started_ = 0, alive_ = 0;
  alignas(16) std::array<unsigned char, kSharedBytesLimit + kGuardBytes> shared_{};

  int waiting_ = 0, votes_ = 0, tally_ = 0;
  std::array<unsigned, kMaxThreads / kLanes> at_barrier_{};
  std::array<Warp, kMaxThreads / kLanes> warps_{};

  Fiber host_;
  Fiber* running_ = &host_;
  Fiber* previous_ = nullptr;
  std::array<Fiber*, kMaxThreads> fiber_of_{};
  std::vector<int> ready_;
  std::vector<Fiber*> idle_;
};

Scheduler* const scheduler = new Scheduler;  // Never destroyed: kernels may run during exit.

}  // namespace

void run_grid(const cudaLaunchConfig_t& configuration, void (*thread)(const void*), const void* arguments) {
  scheduler->run(configuration, thread, arguments);
}

void* dynamic_shared() { return scheduler->shared(); }
int meet_block(bool vote) { return scheduler->meet_block(vote); }
const Exchange& meet_warp(unsigned mask, uint64_t value) { return scheduler->meet_warp(mask, value); }

void fault(const char* message) {
  std::fprintf(stderr, "CUDA simulator: %s (block %u, thread %u)\n", message, blockIdx.x, threadIdx.x);
  std::abort();
}

}  // namespace simulator
