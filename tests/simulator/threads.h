#pragma once
#include <cuda_runtime.h>

namespace simulator {

inline constexpr int kSharedBytesLimit = 227 << 10;

/// Runs a valid grid. The caller holds a `DeviceAccess`.
void run_grid(const cudaLaunchConfig_t& configuration, void (*thread)(const void*), const void* arguments);

/// Ends the process over something that would hang a GPU or kill its context.
[[noreturn]] void fault(const char* message);

}  // namespace simulator
