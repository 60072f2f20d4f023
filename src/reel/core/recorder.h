// What `capture` must hear of while it records a step, beside the ops' inputs.
#pragma once
#include <reel/core/device.h>
#include <reel/core/ref.h>

#include <functional>
#include <memory>
#include <typeinfo>

namespace REEL_PUBLIC reel {
class Tensor;
}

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
  /// For a tensor that the step depends on, though it may be the input of no op.
  virtual void using_tensor(const Tensor& x) = 0;
  /// For a variable that is copied while an earlier recording refers to its tensor. An op may see only the copy.
  virtual void using_variable(const Tensor& variable) = 0;
  /// Before a leaf's gradient is read or changed, or else dropped.
  virtual void using_sink(Object& sink, bool is_dropped) = 0;

  /// Whether the step has not yet read or set this piece of host-side state. Only then is that as a replay finds it.
  virtual bool is_first_use(const void* state) = 0;
  /// The recording is replayed only if this is true at the start of the call.
  virtual void assume(std::function<bool()> condition) = 0;
  /// The recording is dropped once the object is gone, before any condition is tested or any action run.
  virtual void depend_on(std::weak_ptr<const void> object) = 0;
  /// Runs `action`, which works on the host alone: now, and at this point of every replay.
  virtual void perform(const char* name, std::function<void()> action) = 0;
  /// The next call of this type holds numbers from host-side state, which `refresh` sets before every replay of it.
  virtual void vary(const std::type_info& type, std::function<void(KernelCall&)> refresh) = 0;

  /// Throws, naming the op that is running, that it `does` what cannot be replayed.
  [[noreturn]] virtual void refuse(const char* does) = 0;
};

/// The thread's, or null.
extern REEL_THREAD_LOCAL Recorder* recorder;

inline void refuse_in_capture(const char* does) {
  if (recorder != nullptr) [[unlikely]]
    recorder->refuse(does);
}

inline void refuse_to_read_on_host() {
  refuse_in_capture(
      "reads a value on the host; return the tensor and read it outside the step, or choose with where()");
}

/// For a change to host-side state, such as a schedule's step, that a captured step must make anew each time.
template <class Action>
void in_every_replay(const char* name, const Action& action) {
  if (recorder == nullptr) return action();
  recorder->perform(name, action);
}

}  // namespace reel
