// With -DCAPTURED, a step is recorded and replayed: by reel::capture, or in LibTorch as a CUDA Graph.
#pragma once
#include <reel/reel.h>

#include <atomic>
#include <memory>
#include <stdexcept>

// Set for a step that convolves, since oneDNN calls malloc for its own bookkeeping.
inline bool may_call_malloc = false;

#if !defined(CAPTURED)

template <class Step>
Step captured(Step step) {
  return step;
}

#elif defined(TORCH_VERSION)
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>

// The default stream cannot be captured, and a leaf's gradient is made on the stream that the leaf was first used on.
inline const c10::cuda::CUDAStreamGuard side_stream(c10::cuda::getStreamFromPool());

template <class Step>
auto captured(Step step) {
  struct State {
    at::cuda::CUDAGraph graph;
    std::vector<reel::Tensor> arguments;
    reel::Tensor result;
    int calls = 0;
  };
  return [step, state = std::make_shared<State>()](const auto&... arguments) mutable {
    if (++state->calls <= 2) return step(arguments...);
    if (state->calls == 3) {
      [&](const auto&... copies) {
        state->arguments = {copies...};
        state->graph.capture_begin();
        state->result = step(copies...);
        state->graph.capture_end();
      }(arguments.clone()...);
    }
    [[maybe_unused]] auto next = state->arguments.begin();
    ((next++)->copy_(arguments), ...);
    state->graph.replay();
    return state->result.clone();
  };
}

#else

inline std::atomic<int64_t> malloc_count = 0;

extern "C" void* __libc_malloc(size_t bytes);
extern "C" void* malloc(size_t bytes) noexcept {
  malloc_count.store(malloc_count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return __libc_malloc(bytes);
}

// Throws if a replay on the CPU, once the caches are warm, calls malloc or takes memory from the system.
template <class Step>
auto captured(Step step) {
  constexpr int kWarmUp = 5;
  return [replay = reel::capture(std::move(step)), calls = 0](const auto&... arguments) mutable {
    if (++calls != kWarmUp) return replay(arguments...);
    const auto count = [] {
      return (may_call_malloc ? 0 : malloc_count.load()) + reel::memory_stats(reel::Device::cpu()).system_allocations;
    };
    const int64_t before = count();
    const reel::Tensor result = replay(arguments...);
    if (result.device().is_cpu() && count() != before) throw std::runtime_error("error: a replay has allocated");
    return result;
  };
}

#endif
