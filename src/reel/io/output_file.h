// Replaces a file atomically.
#pragma once
#include <reel/io/descriptor.h>
#include <reel/io/place.h>

#include <cstdint>

namespace reel::io {

/// Writes to a temporary file in the target's folder. Until `commit`, the target is as it was, and destroying this
/// leaves nothing behind.
///
/// The temporary file has no name until it is complete, so a killed writer leaves nothing either. Where the file system
/// cannot do that, as NFS cannot, it is named from the start. The name follows from the target's, and its writer holds
/// a lock on it: the next save waits for a live writer, and removes what a dead one left.
class OutputFile {
 public:
  /// Room for `expected_bytes` is reserved at once, where the file system can.
  explicit OutputFile(Place place, int64_t expected_bytes = 0);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(const void* data, int64_t bytes);
  void write(std::string_view text) { write(text.data(), std::ssize(text)); }
  int64_t position() const { return position_; }
  /// Later writes go on from `position`, which is not past the end.
  void seek(int64_t position) { position_ = position; }

  /// Waits for the disk, then gives the file the target's name.
  void commit();

 private:
  void take_temporary_name();
  void remove_leftover() const;
  bool has_temporary_name(const Descriptor& file) const;
  void flush();
  void write_at(int64_t offset, const char* data, int64_t bytes);

  Place place_;
  std::string folder_, target_, temporary_;
  Descriptor file_;
  bool is_named_ = false;
  std::string buffer_;  // Bytes from `buffer_start_` on, which the file does not have yet.
  int64_t buffer_start_ = 0;
  int64_t position_ = 0;
  int64_t handed_to_disk_ = 0;
};

}  // namespace reel::io
