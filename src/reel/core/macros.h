// The few attributes that Reel's headers share.
#pragma once

/// Marks a namespace block whose declarations the shared library exports.
#define REEL_PUBLIC [[gnu::visibility("default")]]

/// A small function that kernels on either device call.
#ifdef __CUDACC__
#define REEL_PORTABLE __host__ __device__ __forceinline__
#else
#define REEL_PORTABLE [[gnu::always_inline]] inline
#endif

/// Thread-local state that is one instruction away, even inside a shared library.
#define REEL_THREAD_LOCAL constinit thread_local __attribute__((tls_model("initial-exec")))
