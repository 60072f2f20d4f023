#include <dlfcn.h>
#include <reel/core/backends.h>
#include <reel/core/fail.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>

namespace reel {
namespace {

// The file named by REEL_CUDA_LIBRARY, or else the one beside this library.
std::string cuda_library_path() {
  if (const char* chosen = secure_getenv("REEL_CUDA_LIBRARY"); chosen != nullptr && *chosen != 0) return chosen;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&cuda_backend), &self);
  return std::filesystem::path(self.dli_fname).replace_filename("libreel_cuda.so");
}

struct CudaLibrary {
  int device_count = 0;
  std::string why_none;
  decltype(&reel_cuda_open) open = nullptr;

  CudaLibrary() {
    const std::string path = cuda_library_path();
    void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const count = handle == nullptr ? nullptr : dlsym(handle, "reel_cuda_device_count");
    if (count == nullptr) {
      why_none = dlerror();
      if (!std::filesystem::exists(path)) why_none = "Reel was built without it (there is no " + path + ")";
      return;
    }
    open = reinterpret_cast<decltype(open)>(dlsym(handle, "reel_cuda_open"));
    device_count = std::min(reinterpret_cast<decltype(&reel_cuda_device_count)>(count)(&why_none), Device::kMaxGpus);
  }
};

const CudaLibrary& cuda_library() {
  static const CudaLibrary* const library = new CudaLibrary;
  return *library;
}

constinit std::array<std::atomic<Backend*>, Device::kMaxGpus> open_gpus{};

[[gnu::cold]] Backend& open_gpu(int index) {
  const CudaLibrary& library = cuda_library();
  if (library.device_count == 0) {
    fail<Error>("cuda", "CUDA is not available: {}; use Device::cpu(), or Device::best() to take a GPU if there is one",
                library.why_none);
  }
  if (index >= library.device_count) {
    fail<ValueError>("cuda", "there is no GPU {}; this machine has {}", index, library.device_count);
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (open_gpus[index] == nullptr) open_gpus[index] = library.open(index);
  return *open_gpus[index];
}

}  // namespace

Backend& cuda_backend(int index) {
  Backend* const backend = open_gpus[index].load(std::memory_order_acquire);
  return backend != nullptr ? *backend : open_gpu(index);
}

int cuda_device_count() { return cuda_library().device_count; }

std::string describe(Device device) { return backend_of(device).describe(); }

void synchronize() {
  refuse_in_capture("calls synchronize(); call it after the step");
  for (const std::atomic<Backend*>& gpu : open_gpus) {
    if (Backend* const backend = gpu.load(std::memory_order_acquire)) backend->synchronize();
  }
}

void throw_bad_index(const IndexBounds& bounds, int64_t value, int64_t position) {
  if (bounds.axis == IndexBounds::kNoAxis) throw ValueError(bounds.op);
  fail<IndexError>(bounds.op, "index {} (at position {}) is out of range for axis {} of size {}{}", value, position,
                   bounds.axis, bounds.size, value < 0 && !bounds.wraps ? "; labels and ids cannot be negative" : "");
}

}  // namespace reel
