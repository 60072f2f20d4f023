#include <fcntl.h>
#include <reel/cpu/parallel.h>
#include <reel/io/input_file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <array>
#include <optional>

namespace reel::io {
namespace {

using namespace std::string_view_literals;

// Copying this much from the page cache takes many times as long as waking a thread.
constexpr int64_t kBytesPerThread = 512 << 10;
// More pieces in one call save system calls, and take more stack.
constexpr int kPiecesPerCall = 256;

struct Kind {
  std::optional<Format> format;
  const char* description;
};

// What a file that starts with `head` is, if that is well known.
std::optional<Kind> recognize(std::string_view head) {
  // A header's length can begin like any signature, so this goes first.
  if (head.size() > 8 && head.substr(5, 3) == "\0\0\0"sv && (head[8] == '{' || head[8] == ' ')) {
    return Kind{Format::safetensors, "a safetensors file; use load_safetensors"};
  }
  if (head.starts_with(kNpyMagic)) return Kind{Format::npy, "a .npy file; use load_npy"};
  const bool is_zip = head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
  if (is_zip && !head.contains("/data.pkl")) {
    return Kind{Format::npz, "a zip archive; if it is a .npz file, use load_npz"};
  }
  const auto other = [](const char* description) { return Kind{std::nullopt, description}; };
  if (is_zip || (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)) {
    return other("a pickle, such as torch.save writes; load it in Python and save it as safetensors");
  }
  if (head.starts_with("version https://git-lfs")) return other("a Git LFS pointer; fetch the data with git lfs pull");
  if (head.starts_with("\x1f\x8b")) return other("compressed with gzip; unpack it first");
  if (head.starts_with("\x89HDF")) return other("an HDF5 file");
  if (head.starts_with("GGUF")) return other("a GGUF file");
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()));
  if (head.starts_with('<')) return other("an HTML or XML page, such as a failed download leaves");
  if (head.starts_with('{')) return other("JSON text");
  return std::nullopt;
}

}  // namespace

InputFile::InputFile(Place place, Format expected) : place_(place) {
  place_.check_path();
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  file_ = Descriptor(open(std::string(place_.path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file_ || fstat(*file_, &status) != 0) place_.fail_to("open the file");
  if (S_ISDIR(status.st_mode)) place_.fail("this is a folder; name a file in it");
  if (!S_ISREG(status.st_mode)) place_.fail("this is a pipe or a device, not a regular file");
  size_ = status.st_size;
  if (size_ == 0) place_.fail("the file is empty");
  refuse_unless(expected);
}

void InputFile::refuse_unless(Format expected) const {
  std::array<char, 320> buffer{};  // Enough for the first name in a zip archive.
  const std::string_view head(buffer.data(), std::min<int64_t>(size_, buffer.size()));
  read(0, buffer.data(), std::ssize(head));
  const std::optional<Kind> kind = recognize(head);
  if (kind && kind->format != expected) place_.fail("this is {}", kind->description);
}

void InputFile::read(int64_t offset, void* data, int64_t bytes) const {
  const Piece piece{offset, data, bytes};
  read({&piece, 1});
}

void InputFile::read(std::span<const Piece> pieces) const {
  int64_t total = 0;
  for (const Piece& piece : pieces) total += piece.bytes;
  cpu::parallel_for(total, kBytesPerThread, [&](int64_t begin, int64_t end) { read_part(pieces, begin, end - begin); });
}

// Reads `bytes` of the pieces, taken end to end, after the first `skip`.
void InputFile::read_part(std::span<const Piece> pieces, int64_t skip, int64_t bytes) const {
  while (bytes > 0) {
    for (; skip >= pieces.front().bytes; pieces = pieces.subspan(1)) skip -= pieces.front().bytes;
    const int64_t offset = pieces.front().offset + skip;
    std::array<iovec, kPiecesPerCall> targets;
    int count = 0;
    int64_t wanted = 0;
    for (const Piece& piece : pieces) {
      const int64_t start = count == 0 ? skip : 0;
      if (count == kPiecesPerCall || wanted == bytes || piece.offset + start != offset + wanted) break;
      const int64_t length = std::min(piece.bytes - start, bytes - wanted);
      targets[count++] = {static_cast<char*>(piece.data) + start, static_cast<size_t>(length)};
      wanted += length;
    }
    const int64_t got = preadv(*file_, targets.data(), count, offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) place_.fail_to("read the file");
    if (got == 0) place_.fail("the file is truncated: it has no byte {}", offset);
    skip += got;
    bytes -= got;
  }
}

}  // namespace reel::io
