// Where a tensor lives.
#pragma once
#include <reel/core/macros.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace REEL_PUBLIC reel {

/// The CPU or one GPU. Naming a device costs nothing; the first tensor placed on it starts it.
class Device {
 public:
  static constexpr int kMaxGpus = 64;

  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);
  /// The first GPU if one is usable, else the CPU.
  static Device best();
  /// Reads "cpu", "cuda", "cuda:N" or "auto", which stands for `best()`.
  static Device parse(std::string_view text);

  constexpr bool is_cpu() const { return gpu_ < 0; }
  constexpr bool is_cuda() const { return gpu_ >= 0; }
  /// The GPU's number, or -1 for the CPU.
  constexpr int index() const { return gpu_; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  int16_t gpu_ = -1;
};

/// "cpu" or "cuda:N".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

/// The number of usable GPUs: 0 without the CUDA back end, a driver or a card.
int cuda_device_count();
inline bool cuda_available() { return cuda_device_count() > 0; }

/// A line on what runs the kernels of `device`: the instruction set, or the card.
std::string describe(Device device);

/// Waits for the work queued on every GPU in use, and throws if this thread's work met a bad index.
void synchronize();

/// Sets how many threads a CPU kernel may use, for the whole process. The default is OpenMP's.
void set_num_threads(int count);
int get_num_threads();

/// Until the end of the scope the calling thread runs its kernels alone, and `get_num_threads` tells it 1. This is for
/// threads that work beside the main one, each of which would otherwise start a whole team.
class SingleThreaded {
 public:
  [[nodiscard]] SingleThreaded();
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded();
};

}  // namespace reel
