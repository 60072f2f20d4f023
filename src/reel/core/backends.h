// Finds the back end of a device, and is the one path by which kernels are launched.
#pragma once
#include <reel/core/backend.h>

namespace reel {

/// Loads the CUDA library on first use. Throws if that GPU cannot be had.
Backend& cuda_backend(int index);

inline Backend& backend_of(Device device) { return device.is_cpu() ? cpu_backend() : cuda_backend(device.index()); }

inline void upload(Device device, void* to, const void* from, int64_t bytes) {
  if (bytes > 0) backend_of(device).upload(to, from, bytes);
}

/// Synchronizes even if there is nothing to copy, so that reading an empty result still reports a bad index.
inline void download(Device device, void* to, const void* from, int64_t bytes) {
  return bytes > 0 ? backend_of(device).download(to, from, bytes) : backend_of(device).synchronize();
}

template <class Call>
auto launch(Device device, const Call& call) {
  return backend_of(device).run(call);
}

}  // namespace reel
