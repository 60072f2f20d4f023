// The simulated GPU's memory, streams and graphs. Work that is not for a graph is done before its call returns.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "threads.h"

struct CUgraph_st {
  std::vector<std::function<bool()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::unique_ptr<CUgraph_st> graph;  // While it takes one down.
};

namespace simulator {
namespace {

constexpr size_t kMemoryBytes = size_t{16} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kHugePage = 2 << 20;
// Fresh memory holds junk up to this size. Beyond it, untouched pages should cost nothing.
constexpr size_t kJunkBytes = 16 << 20;
constexpr int kSharedBytesUnasked = 48 << 10;
// Few, so that grids stay small; odd, so that nothing divides evenly by luck.
constexpr int kMultiprocessors = 3;

struct Gpu {
  std::recursive_mutex mutex;
  int accesses = 0;
  int64_t launches = 0, waits = 0;
  char* memory;
  std::map<const char*, size_t, std::less<>> allocations;
  std::map<const void*, int> shared_limits;
  std::deque<CUstream_st> streams;

  Gpu() {
    void* const mapped =
        mmap(nullptr, kMemoryBytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) fault("no address space for the device's memory");
    memory = static_cast<char*>(mapped) + -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
    // Changing the protection costs time for each page.
    madvise(memory, kMemoryBytes, MADV_HUGEPAGE);
  }

  void protect(int protection) const {
    if (mprotect(memory, kMemoryBytes, protection) != 0) fault("could not change the protection of device memory");
  }
};

Gpu* const gpu = new Gpu;  // Never destroyed: tensors may be freed during exit.

// Work on any stream but the first, the default one above all, would run out of order with Reel's.
cudaError_t check_stream(cudaStream_t stream) {
  const std::lock_guard lock(gpu->mutex);
  return stream == &gpu->streams.front() ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace

DeviceAccess::DeviceAccess() {
  gpu->mutex.lock();
  if (gpu->accesses++ == 0) gpu->protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--gpu->accesses == 0) gpu->protect(PROT_NONE);
  gpu->mutex.unlock();
}

bool DeviceAccess::covers(const void* data, size_t bytes) const {
  const auto* const first = static_cast<const char*>(data);
  const auto after = gpu->allocations.upper_bound(first);
  if (after == gpu->allocations.begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(start) + bytes <= size;
}

int shared_limit(const void* kernel) {
  const std::lock_guard lock(gpu->mutex);
  const auto found = gpu->shared_limits.find(kernel);
  return found == gpu->shared_limits.end() ? kSharedBytesUnasked : found->second;
}

cudaError_t set_shared_limit(const void* kernel, int bytes) {
  if (bytes > kSharedBytesLimit) return cudaErrorInvalidValue;
  const std::lock_guard lock(gpu->mutex);
  gpu->shared_limits[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::function<bool()> work) {
  const DeviceAccess access;
  if (stream == nullptr || !stream->graph) return work() ? check_stream(stream) : cudaErrorInvalidValue;
  stream->graph->work.push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& configuration, const void* kernel, void (*thread)(const void*),
                   const void* arguments, size_t bytes) {
  const auto within = [](dim3 size, unsigned most) { return size.x >= 1 && size.x <= most && size.y * size.z == 1; };
  if (!within(configuration.gridDim, 0x7FFFFFFF) || !within(configuration.blockDim, 1024)) {
    return cudaErrorInvalidConfiguration;
  }
  if (std::cmp_greater(configuration.dynamicSmemBytes, shared_limit(kernel))) return cudaErrorInvalidValue;
  std::vector<std::max_align_t> copy(bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(copy.data(), arguments, bytes);
  const std::lock_guard lock(gpu->mutex);
  ++gpu->launches;
  return enqueue(configuration.stream, [=, copy = std::move(copy)] {
    run_grid(configuration, thread, copy.data());
    return true;
  });
}

}  // namespace simulator

using namespace simulator;

// For tests/cuda/traffic.h.
extern "C" [[gnu::visibility("default")]] void reel_simulator_counts(int64_t* launches, int64_t* waits) {
  const std::lock_guard lock(gpu->mutex);
  *launches = gpu->launches;
  *waits = gpu->waits;
}

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    default: return "invalid argument";
  }
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) { return index == 0 ? cudaSuccess : cudaErrorInvalidValue; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*index*/) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? __CUDA_ARCH_LIST__ / 100 : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*index*/) {
  *properties = {"Simulated GPU", kMemoryBytes, kSharedBytesLimit, kMultiprocessors};
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(gpu->mutex);
  *stream = &gpu->streams.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(gpu->mutex);
  ++gpu->waits;
  return check_stream(stream);
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(gpu->mutex);
  for (const CUstream_st& stream : gpu->streams) {
    if (stream.graph) fault("cudaDeviceSynchronize while a graph is being taken down");
  }
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const std::lock_guard lock(gpu->mutex);
  if (stream->graph) return cudaErrorInvalidValue;
  stream->graph = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(gpu->mutex);
  *graph = stream->graph.release();
  return *graph != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned /*flags*/) {
  *ready = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  const std::lock_guard lock(gpu->mutex);
  ++gpu->launches;
  return enqueue(stream, [=] { return std::ranges::all_of(ready->work, [](const auto& work) { return work(); }); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  delete ready;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  const DeviceAccess access;
  size_t offset = 0;
  for (const auto& [start, size] : gpu->allocations) {
    const auto taken = static_cast<size_t>(start - gpu->memory);
    if (taken - offset >= bytes) break;
    offset = (taken + size + kAlignment - 1) / kAlignment * kAlignment;
  }
  if (bytes > kMemoryBytes - offset) return cudaErrorMemoryAllocation;
  gpu->allocations.emplace(gpu->memory + offset, bytes);
  *data = std::memset(gpu->memory + offset, 0xFF, std::min(bytes, kJunkBytes));
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  const std::lock_guard lock(gpu->mutex);
  if (gpu->allocations.erase(static_cast<char*>(data)) == 0) fault("cudaFree of what cudaMalloc did not return");
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  return posix_memalign(data, kAlignment, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  const bool on_device = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(gpu->memory) < kMemoryBytes;
  attributes->type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return check_stream(stream);
  const DeviceAccess access;
  if (access.covers(to, bytes) == (kind == cudaMemcpyDeviceToHost)) return cudaErrorInvalidValue;
  if (access.covers(from, bytes) == (kind == cudaMemcpyHostToDevice)) return cudaErrorInvalidValue;
  std::memcpy(to, from, bytes);
  return check_stream(stream);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] {
    if (!DeviceAccess().covers(to, bytes)) return false;
    std::memset(to, value, bytes);
    return true;
  });
}
