// Compresses on several threads, with zlib.
#pragma once
#include <zlib.h>

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace reel::io {

/// Makes a raw deflate stream from blocks that are each compressed alone. Their size is fixed, so the bytes do not
/// depend on the number of threads.
class Deflater {
 public:
  /// The empty block that ends a stream.
  static constexpr std::string_view kEnd{"\3\0", 2};

  /// Takes some of `input`, adds that to `crc`, and returns the next part of the stream.
  std::string compress_some(std::string_view& input, uint32_t& crc);

 private:
  struct Stream : z_stream {
    Stream();
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream() { deflateEnd(this); }

    std::string compress(std::string_view block);
  };

  std::deque<Stream> streams_;  // One for each thread, kept since starting one costs more than a small entry.
};

}  // namespace reel::io
