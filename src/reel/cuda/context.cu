#include <reel/core/backend.h>
#include <reel/core/error.h>
#include <reel/cuda/context.h>

#include <cstring>

namespace reel::cuda {
namespace {

// Downloads up to this size land in pinned memory, which spares the driver's own staging and its second wait.
constexpr int64_t kLandingBytes = 64 << 10;

class DeviceAllocator final : public CachingAllocator {
 public:
  explicit DeviceAllocator(int index) : CachingAllocator(Device::cuda(index)), index_(index) {}

 private:
  void* acquire(int64_t bytes) noexcept override {
    const CurrentDevice current(index_);
    void* data = nullptr;
    if (cudaMalloc(&data, bytes) == cudaSuccess) return data;
    cudaGetLastError();  // Or else cuBLAS or CUB would take this failure for its own.
    return nullptr;
  }

  // cudaFree waits for the kernels that may still use the block. It fails only once the process is exiting.
  void release(Block block) noexcept override {
    const CurrentDevice current(index_);
    cudaFree(block.data);
  }

  int index_;
};

// Memory that both the host and the device can address.
struct Pinned {
  std::array<std::byte, kLandingBytes> landing;
  int alarm;
};

}  // namespace

struct Context::ThreadState {
  Context* context;
  BadIndexRecord* record = nullptr;
  Pinned* pinned = nullptr;
  BlasState blas{};
  BadIndexRecord::Word calls = 0;
  bool armed = false;  // A kernel that checks indices has been queued since the last wait.
};

void throw_runtime_error(cudaError_t status, const char* action) {
  cudaGetLastError();
  throw Error(std::string("cuda: could not ") + action + ": " + cudaGetErrorString(status));
}

CurrentDevice::CurrentDevice(int index) noexcept {
  static const bool has_choice = [] {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess && count > 1;
  }();
  int current = index;
  if (has_choice && cudaGetDevice(&current) == cudaSuccess && current != index) {
    previous_ = current;
    cudaSetDevice(index);
  }
}

Context::Context(int index) : allocator_(std::make_unique<DeviceAllocator>(index)) {
  check(cudaGetDeviceProperties(&properties_, index), "read the GPU's properties");
  for (cudaStream_t* const stream : {&stream_, &graph_stream_}) {
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "start the GPU");
  }
  // Unlike a thread_local's destructor, this one does not run during exit, when tensors may still be in use.
  const auto retire = [](void* erased) {
    auto* const state = static_cast<ThreadState*>(erased);
    const std::lock_guard lock(state->context->mutex_);
    state->context->idle_states_.push_back(state);
  };
  if (pthread_key_create(&thread_key_, retire) != 0) throw Error("cuda: the process has no thread-local key left");
}

std::string Context::describe() const {
  return properties_.name + (" with " + std::to_string(multiprocessors())) + " multiprocessors and " +
         std::to_string(properties_.totalGlobalMem >> 30) + " GiB";
}

Context::ThreadState& Context::this_thread() {
  auto* const state = static_cast<ThreadState*>(pthread_getspecific(thread_key_));
  return state != nullptr ? *state : adopt_thread();
}

Context::ThreadState& Context::adopt_thread() {
  const std::lock_guard lock(mutex_);
  if (idle_states_.empty()) idle_states_.push_back(new ThreadState{this});
  ThreadState& state = *idle_states_.back();
  if (state.record == nullptr) check(cudaMalloc(&state.record, sizeof(BadIndexRecord)), "allocate a thread's record");
  if (state.pinned == nullptr) {
    check(cudaHostAlloc(&state.pinned, sizeof(Pinned), cudaHostAllocMapped), "allocate pinned memory");
    state.pinned->alarm = 0;
  }
  // An error that the last owner never collected ends with it.
  check(cudaMemsetAsync(state.record, 0, sizeof(BadIndexRecord), stream_), "clear a thread's record");
  state.armed = false;
  idle_states_.pop_back();
  pthread_setspecific(thread_key_, &state);
  return state;
}

IndexChecker Context::index_checker(const IndexBounds& bounds) {
  ThreadState& state = this_thread();
  state.armed = true;
  if (Diversion::current != nullptr) Diversion::current->checks_indices = true;
  return {bounds, state.record, &state.pinned->alarm, ++state.calls};
}

BadIndexRecord* Context::arm() {
  ThreadState& state = this_thread();
  state.armed = true;
  return state.record;
}

const BadIndexRecord* Context::armed_record() {
  const ThreadState& state = this_thread();
  // A graph cannot know what will be pending when it is launched.
  return state.armed || Diversion::current != nullptr ? state.record : nullptr;
}

BlasState& Context::blas() { return this_thread().blas; }

// The driver stages pageable memory before it returns, and does not wait for the stream unless its staging is full.
void Context::upload(void* to, const void* from, int64_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "copy to the GPU");
  // Memory that the caller has pinned is read in place, later.
  cudaPointerAttributes source{};
  check(cudaPointerGetAttributes(&source, from), "inspect host memory");
  if (source.type != cudaMemoryTypeUnregistered) check(cudaStreamSynchronize(stream_), "finish a copy to the GPU");
}

void Context::download(void* to, const void* from, int64_t bytes) {
  void* const landing = bytes <= kLandingBytes ? this_thread().pinned->landing.data() : to;
  check(cudaMemcpyAsync(landing, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
  synchronize();
  if (landing != to) std::memcpy(to, landing, bytes);
}

void Context::synchronize() {
  check(cudaStreamSynchronize(stream_), "finish the queued work");
  if (auto* const state = static_cast<ThreadState*>(pthread_getspecific(thread_key_))) throw_if_alarmed(*state);
}

void Context::throw_if_alarmed(ThreadState& state) {
  state.armed = false;
  if (std::exchange(state.pinned->alarm, 0) == 0) return;
  BadIndexRecord record{};
  check(cudaMemcpyAsync(&record, state.record, sizeof(record), cudaMemcpyDeviceToHost, stream_), "read a bad index");
  check(cudaMemsetAsync(state.record, 0, sizeof(record), stream_), "clear a bad index");
  check(cudaStreamSynchronize(stream_), "read a bad index");
  if (record.call == 0) return;  // The alarm was for the state's last owner.

  BadIndexRecord::Word value = 0;
  for (int i = 0; i < BadIndexRecord::kPieces; ++i) {
    value |= (~record.pieces[i] & BadIndexRecord::kPieceMask) << (i * BadIndexRecord::kPieceBits);
  }
  const auto position = static_cast<int64_t>(~record.pieces[0] >> BadIndexRecord::kPieceBits);
  throw_bad_index(record.bounds, static_cast<int64_t>(value), position);
}

}  // namespace reel::cuda
