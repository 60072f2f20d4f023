// Zip archives, through libzip.
#pragma once
#include <reel/core/tensor.h>
#include <reel/io/input_file.h>
#include <reel/io/npy_header.h>

#include <exception>
#include <memory>
#include <vector>

struct zip;

namespace reel::io {

struct ZipEntry {
  uint64_t index;
  std::string name;
  int64_t bytes, stored_bytes;
};

class ZipSource;

/// For one thread at a time; threads may each have one on the same file.
class ZipReader {
 public:
  /// Throws if the directory is damaged, or claims more than the file can hold.
  explicit ZipReader(const InputFile& file);
  ~ZipReader();

  const std::vector<ZipEntry>& entries() const { return entries_; }

  /// Reads an entry in order. The read that reaches its end checks its length and CRC.
  ReadNext open(const Place& place, const ZipEntry& entry);

 private:
  std::exception_ptr failure_;
  std::unique_ptr<ZipSource> source_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<ZipEntry> entries_;
};

/// An entry that holds `header`, then the elements of `tensor` in row-major order.
struct ZipContent {
  std::string name, header;
  Tensor tensor;

  int64_t bytes() const { return std::ssize(header) + bytes_in(tensor); }
};

/// Replaces the file atomically. Nothing of the time or the machine goes into it.
void write_zip(const Place& place, std::span<const ZipContent> contents, bool compressed);

}  // namespace reel::io
