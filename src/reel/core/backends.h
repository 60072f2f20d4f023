// Finds the back end of a device, and is the one path by which kernels are launched.
#pragma once
#include <reel/core/backend.h>
#include <reel/core/kernel_call.h>
#include <reel/core/recorder.h>

namespace reel {

/// Loads the CUDA library on first use. Throws if that GPU cannot be had.
Backend& cuda_backend(int index);

inline Backend& backend_of(Device device) { return device.is_cpu() ? cpu_backend() : cuda_backend(device.index()); }

inline void upload(Device device, void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  backend_of(device).upload(to, from, bytes);
  if (recorder != nullptr) [[unlikely]]
    recorder->uploaded(device, to, from, bytes);
}

/// Synchronizes even if there is nothing to copy, so that reading an empty result still reports a bad index.
inline void download(Device device, void* to, const void* from, int64_t bytes) {
  refuse_to_read_on_host();
  return bytes > 0 ? backend_of(device).download(to, from, bytes) : backend_of(device).synchronize();
}

template <class Call>
[[gnu::cold, gnu::noinline]] void record_launch(Device device, const Call& call) {
  if constexpr (std::is_void_v<decltype(backend_of(device).run(call))>) {
    recorder->launching(device, std::make_unique<KeptCall<Call>>(call));
  } else {
    recorder->refuse("has a result whose shape depends on values; use where(), masked_fill or nonzero_static");
  }
}

/// If a step is being recorded, has `refresh(call)` change the next `Call` that is launched before every replay of it.
template <class Call, class Refresh>
void refresh_in_every_replay(const Refresh& refresh) {
  if (recorder == nullptr) return;
  recorder->vary(typeid(KeptCall<Call>),
                 [refresh](KernelCall& call) { refresh(static_cast<KeptCall<Call>&>(call).fields()); });
}

template <class Call>
auto launch(Device device, const Call& call) {
  if (recorder != nullptr) [[unlikely]]
    record_launch(device, call);
  return backend_of(device).run(call);
}

}  // namespace reel
