// What `capture` must hear of while it records a step, beside the ops' inputs.
#pragma once
#include <reel/core/device.h>
#include <reel/core/ref.h>

#include <functional>
#include <memory>

namespace reel {

class KernelCall;

class Recorder {
 public:
  virtual ~Recorder() = default;

  /// Before the kernel runs.
  virtual void launching(Device device, std::unique_ptr<KernelCall> call) = 0;
  /// Returns a token for the storage to hold while it lives.
  virtual Ref<Object> allocated(Device device, void* data, int64_t bytes) = 0;
  /// After C++ values have been copied to the device.
  virtual void uploaded(Device device, void* to, const void* from, int64_t bytes) = 0;
  /// Before a leaf's gradient is read or changed, or else dropped.
  virtual void using_sink(Object& sink, bool is_dropped) = 0;
  /// The recording is replayed only while this is true.
  virtual void assume(std::function<bool()> condition) = 0;
  /// Runs `action` unrecorded: now, and at this point of every replay.
  virtual void perform(const char* name, std::function<void()> action) = 0;
  /// Throws, naming the op that is running, that it `does` what cannot be replayed.
  [[noreturn]] virtual void refuse(const char* does) = 0;
};

/// The thread's, or null.
extern REEL_THREAD_LOCAL Recorder* recorder;

inline void refuse_to_read_on_host() {
  if (recorder != nullptr) [[unlikely]] {
    recorder->refuse(
        "reads a value on the host; return the tensor and read it outside the step, or choose with where()");
  }
}

/// For work on host-side state, such as an optimizer's step, that a captured step must do anew each time. `state` is
/// a std::shared_ptr; once its object is gone, the step is recorded again.
template <class State, class Action>
void in_every_replay(const char* name, const std::shared_ptr<State>& state, Action action) {
  if (recorder == nullptr) return action(*state);
  const std::weak_ptr<State> weak = state;
  recorder->assume([weak] { return !weak.expired(); });
  recorder->perform(name, [weak, action] { action(*std::shared_ptr<State>(weak)); });
}

}  // namespace reel
