// Reads a file by position, so that threads can share it, and tells what kind of file it is.
#pragma once
#include <reel/io/descriptor.h>
#include <reel/io/place.h>

#include <cstdint>
#include <span>

namespace reel::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

enum class Format : uint8_t { safetensors, npy, npz };

/// `bytes` of a file from `offset` on, and where they go.
struct Piece {
  int64_t offset;
  void* data;
  int64_t bytes;
};

class InputFile {
 public:
  /// Throws if the file is plainly of another format than `expected`, and says of which.
  InputFile(Place place, Format expected);

  const Place& place() const { return place_; }
  int64_t size() const { return size_; }

  /// These throw if the file ends first. Large reads are shared among threads.
  void read(std::span<const Piece> pieces) const;
  void read(int64_t offset, void* data, int64_t bytes) const;

 private:
  void read_part(std::span<const Piece> pieces, int64_t skip, int64_t bytes) const;
  void refuse_unless(Format expected) const;

  Place place_;
  Descriptor file_;
  int64_t size_ = 0;
};

}  // namespace reel::io
