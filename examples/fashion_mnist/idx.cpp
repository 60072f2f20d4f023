#include "idx.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 32;
constexpr uint8_t kUnsignedByte = 8;

// Archive tools on Windows unpack "train-images-idx3-ubyte.gz" as "train-images.idx3-ubyte".
std::filesystem::path find_file(const std::filesystem::path& folder, const std::string& stem, int rank) {
  for (const char* const separator : {"-", "."}) {
    for (const char* const suffix : {".gz", ""}) {
      std::filesystem::path path = folder / fmt::format("{}{}idx{}-ubyte{}", stem, separator, rank, suffix);
      if (is_regular_file(path)) return path;
    }
  }
  throw std::runtime_error(
      fmt::format("{} has no {}-idx{}-ubyte or {}-idx{}-ubyte.gz; name the data's folder with --data", folder.string(),
                  stem, rank, stem, rank));
}

// zlib reads compressed and plain files alike.
class Reader {
 public:
  explicit Reader(std::filesystem::path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (!file_) fail(std::strerror(errno));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(fmt::format("{}: {}", path_.string(), cause));
  }

  // Up to `count` bytes. Memory grows with what is really there, whatever a header claims.
  std::vector<uint8_t> read(int64_t count) {
    constexpr int64_t kChunk = 1 << 20;
    std::vector<uint8_t> bytes;
    for (int got = 1; got > 0 && std::ssize(bytes) < count;) {
      const int64_t start = std::ssize(bytes);
      bytes.resize(std::min(start + kChunk, count));
      got = gzread(file_.get(), bytes.data() + start, static_cast<unsigned>(std::ssize(bytes) - start));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status == Z_ERRNO) fail(std::strerror(errno));
      if (status != Z_OK) fail(status == Z_BUF_ERROR ? "the gzip data is cut short" : "the gzip data is damaged");
      bytes.resize(start + got);
    }
    return bytes;
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

IdxArray read_idx(const std::filesystem::path& folder, const std::string& stem, int rank) {
  Reader reader(find_file(folder, stem, rank));
  const std::vector<uint8_t> header = reader.read(4 + 4 * rank);
  if (header.size() < 4 || header[0] != 0 || header[1] != 0) reader.fail("this is not an IDX file");
  if (header[2] != kUnsignedByte) reader.fail("its elements are not unsigned bytes");
  if (header[3] != rank) reader.fail(fmt::format("it has {} axes, not {}", header[3], rank));
  if (std::ssize(header) < 4 + 4 * rank) reader.fail("its header is cut short");

  IdxArray array;
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t size = 0;
    for (int byte = 0; byte < 4; ++byte) size = size * 256 + header[4 + 4 * axis + byte];
    if (size == 0) reader.fail("it is empty");
    if (size > kMaxBytes / count) reader.fail("its header claims more than 4 GiB");
    array.shape.push_back(size);
    count *= size;
  }
  array.values = reader.read(count);
  if (std::ssize(array.values) < count) {
    reader.fail(fmt::format("it ends after {} of {} values", array.values.size(), count));
  }
  if (!reader.read(1).empty()) reader.fail(fmt::format("it goes on past the {} values in its header", count));
  return array;
}
