// Finds the back end of a device, and is the one path by which kernels are launched.
#pragma once
#include <reel/core/backend.h>

namespace reel {

/// Loads the CUDA library on first use. Throws if that GPU cannot be had.
Backend& cuda_backend(int index);

inline Backend& backend_of(Device device) { return device.is_cpu() ? cpu_backend() : cuda_backend(device.index()); }

template <class Call>
auto launch(Device device, const Call& call) {
  return backend_of(device).run(call);
}

}  // namespace reel
