// Scalars for TensorBoard.
#pragma once
#include <reel/core/tensor.h>

#include <memory>

namespace REEL_PUBLIC reel {

struct SummaryOptions {
  /// For a resumed run: TensorBoard hides what earlier writers in the folder logged from this step on.
  std::optional<int64_t> purge_step{};
};

/// Writes a new event file of its own. Each scalar is in the file when `add_scalar` returns, so TensorBoard shows it at
/// once, and a killed run loses none. Copies share the file, and any thread may use one.
class SummaryWriter {
 public:
  /// Makes the folder if it is missing.
  explicit SummaryWriter(const std::string& log_dir, SummaryOptions options = {});
  // A move copies, so that no writer is ever without a file.
  SummaryWriter(const SummaryWriter&) = default;
  SummaryWriter& operator=(const SummaryWriter&) = default;
  ~SummaryWriter() = default;

  /// The tag is UTF-8, and a slash in it groups charts. TensorBoard keeps the value as a float32.
  void add_scalar(std::string_view tag, double value, int64_t step) const;
  /// For a tensor of one real element. Waits for the GPU.
  void add_scalar(std::string_view tag, const Tensor& value, int64_t step) const;

  /// Waits for the disk, which matters only if the machine loses power.
  void flush() const;

  /// The event file.
  const std::string& path() const;

 private:
  class File;
  std::shared_ptr<File> file_;
};

}  // namespace reel
