#include <reel/core/fail.h>
#include <reel/core/recorder.h>
#include <reel/ops/draw.h>
#include <reel/ops/host.h>
#include <reel/ops/random.h>
#include <reel/ops/trace.h>

#include <mutex>

namespace reel {
namespace {

// The shared stream starts halfway, so that it never repeats the draws of the thread that seeded it.
constexpr uint64_t kFirstSharedDraw = uint64_t{1} << 63;

// A stream is the draw that it gives next.
constinit std::mutex shared_mutex;
constinit Draw shared_stream{0, kFirstSharedDraw};
REEL_THREAD_LOCAL std::optional<Draw> own_stream;
REEL_THREAD_LOCAL DrawLog* innermost_log = nullptr;

Draw advance_stream(uint64_t by) {
  std::unique_lock lock(shared_mutex, std::defer_lock);
  if (!own_stream) lock.lock();
  Draw& stream = own_stream ? *own_stream : shared_stream;
  return {stream.seed, std::exchange(stream.number, stream.number + by)};
}

void refuse_to_seed_in_replay() { refuse_in_capture("sets the seed; set it before the step"); }

}  // namespace

DrawLog::DrawLog(std::vector<Draw>& draws) : draws_(draws), outer_(std::exchange(innermost_log, this)) {}

DrawLog::~DrawLog() { innermost_log = outer_; }

Draw DrawLog::next_of(DrawLog* log) {
  if (log == nullptr) return advance_stream(1);
  if (log->taken_ == log->draws_.size()) log->draws_.push_back(next_of(log->outer_));
  return log->draws_[log->taken_++];
}

SideStream::SideStream(uint64_t seed)
    : outer_stream_(std::exchange(own_stream, Draw{seed, 0})), outer_log_(std::exchange(innermost_log, nullptr)) {}

SideStream::~SideStream() {
  own_stream = outer_stream_;
  innermost_log = outer_log_;
}

Draw next_draw() { return in_shape_pass() ? Draw{} : DrawLog::next_of(innermost_log); }

void manual_seed(uint64_t seed) {
  refuse_to_seed_in_replay();
  own_stream = Draw{seed, 0};
  const std::lock_guard lock(shared_mutex);
  shared_stream = {seed, kFirstSharedDraw};
}

Tensor get_rng_state() {
  refuse_in_capture("reads the state of the random numbers; read it outside the step");
  const Draw next = advance_stream(0);
  return tensor({static_cast<int64_t>(next.seed), static_cast<int64_t>(next.number)});
}

void set_rng_state(const Tensor& state) {
  refuse_to_seed_in_replay();
  if (state.dtype() != int64 || state.shape() != Shape{2}) {
    fail<ValueError>("set_rng_state", "a state is int64 of shape [2], as get_rng_state gives it, not {} of shape {}",
                     name_of(state.dtype()), to_string(state.shape()));
  }
  const std::vector<int64_t> words = to_vector<int64_t>(state);
  own_stream = Draw{static_cast<uint64_t>(words[0]), static_cast<uint64_t>(words[1])};
}

}  // namespace reel
