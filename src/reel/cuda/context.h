// One GPU's state: its stream, its memory and what each host thread keeps on it.
#pragma once
#include <cuda_runtime.h>
#include <pthread.h>
#include <reel/core/allocator.h>
#include <reel/cuda/bad_index.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

struct cublasContext;

namespace reel::cuda {

[[noreturn]] void throw_runtime_error(cudaError_t status, const char* action);

/// Throws unless `status` is success. `action` completes "could not ...".
inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw_runtime_error(status, action);
}

/// Makes a GPU the calling thread's current device until the end of the scope. Free where there is only one.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) noexcept;
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ >= 0) cudaSetDevice(previous_);
  }

 private:
  int previous_ = -1;
};

/// What a thread keeps of cuBLAS. All null at first.
struct BlasState {
  cublasContext* handle = nullptr;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

/// While one exists, its thread's kernels go to a stream that only takes them down, for a graph.
struct Diversion {
  cudaStream_t stream;
  CachingAllocator* scratch;
  bool checks_indices = false;

  static inline thread_local Diversion* current = nullptr;
};

/// All host threads share one stream. Work therefore runs in the order that it was queued, a freed block can be reused
/// at once, and a tensor can pass between threads with no event. Never destroyed.
class Context {
 public:
  /// The calling thread's current device must be `index`, here and in every other call.
  explicit Context(int index);

  std::string describe() const;
  cudaStream_t stream() const { return Diversion::current != nullptr ? Diversion::current->stream : stream_; }
  CachingAllocator& allocator() const { return *allocator_; }
  int multiprocessors() const { return properties_.multiProcessorCount; }
  /// The most shared memory that one block can have.
  int64_t shared_bytes_limit() const { return static_cast<int64_t>(properties_.sharedMemPerBlockOptin); }

  /// Working memory that may go out of scope as soon as the kernels that use it are queued.
  template <class T>
  Scratch<T> scratch(int64_t count) const {
    return Scratch<T>(Diversion::current != nullptr ? *Diversion::current->scratch : *allocator_, count);
  }

  /// Take one per call, and pass it to every kernel of the call that reports.
  IndexChecker index_checker(const IndexBounds& bounds);
  /// Take it after `index_checker`, if the call has one.
  WriteGuard write_guard(bool in_place) { return {in_place ? armed_record() : nullptr}; }
  /// This thread's record, which the next wait will then look at.
  BadIndexRecord* arm();

  BlasState& blas();

  /// Hold it to use `graph_stream`, and to wait for the whole device, which would break a graph in the making.
  std::mutex& graph_mutex() { return graph_mutex_; }
  cudaStream_t graph_stream() const { return graph_stream_; }

  /// As in `Backend`.
  void upload(void* to, const void* from, int64_t bytes);
  void download(void* to, const void* from, int64_t bytes);
  void synchronize();

 private:
  struct ThreadState;

  ThreadState& this_thread();
  ThreadState& adopt_thread();
  const BadIndexRecord* armed_record();
  void throw_if_alarmed(ThreadState& state);

  cudaDeviceProp properties_{};
  cudaStream_t stream_ = nullptr, graph_stream_ = nullptr;
  std::unique_ptr<CachingAllocator> allocator_;
  pthread_key_t thread_key_{};
  std::mutex mutex_, graph_mutex_;
  std::vector<ThreadState*> idle_states_;  // Left by threads that have ended.
};

}  // namespace reel::cuda
