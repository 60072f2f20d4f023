// An event file is a row of TFRecords, each of which holds one `Event` of TensorFlow's event.proto.
#include <fcntl.h>
#include <reel/io/descriptor.h>
#include <reel/io/place.h>
#include <reel/io/tensorboard.h>

#include <array>
#include <bit>
#include <chrono>
#include <filesystem>
#include <mutex>

namespace reel {
namespace {

template <class T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// CRC-32C, which is not zlib's polynomial, masked as TFRecord prescribes.
std::string checksum(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ (table[byte] % 2 * 0x82F63B78);
    }
    return table;
  }();
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) crc = (crc >> 8) ^ kTable[static_cast<uint8_t>(crc ^ static_cast<uint8_t>(byte))];
  return bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

// The four kinds of field in a protocol buffer.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  return bytes + static_cast<char>(value);
}
std::string field(int number, int64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())) += bytes;
}
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }

// The numbers of the fields of Event, SessionLog, Summary and Summary.Value.
constexpr int kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7;
constexpr int kStatus = 1;
constexpr int kValue = 1;
constexpr int kTag = 1, kSimpleValue = 2;
constexpr int64_t kStatusStart = 1;

std::chrono::nanoseconds now() { return std::chrono::system_clock::now().time_since_epoch(); }

}  // namespace

class SummaryWriter::File {
 public:
  explicit File(const std::string& folder) {
    const io::Place place{"SummaryWriter", folder};
    place.check_path();
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) place.fail("cannot make the folder: {}", error.message());
    // TensorBoard reads a folder's files in the order of their names, which must therefore be that of their making.
    do {
      const auto [seconds, nanoseconds] = std::lldiv(now().count(), std::nano::den);
      path_ = std::filesystem::path(folder) / fmt::format("events.out.tfevents.{:010}.{:09}", seconds, nanoseconds);
      file_ = io::Descriptor(open(path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    } while (!file_ && errno == EEXIST);
    if (!file_) place.fail_to("create a file in the folder");
  }

  const std::string& path() const { return path_; }

  void append(const char* op, int64_t step, const std::string& content) {
    const std::string event =
        field(kWallTime, std::chrono::duration<double>(now()).count()) + field(kStep, step) + content;
    const std::string length = bytes_of<uint64_t>(event.size());
    const std::string record = length + checksum(length) + event + checksum(event);

    const std::lock_guard lock(mutex_);
    for (int64_t done = 0; done < std::ssize(record);) {
      const int64_t written = pwrite(*file_, record.data() + done, record.size() - done, size_ + done);
      if (written >= 0) {
        done += written;
      } else if (const int cause = errno; cause != EINTR) {
        std::ignore = ftruncate(*file_, size_);  // Half a record would hide all that follow.
        io::Place{op, path_}.fail("cannot write the file: {}", std::generic_category().message(cause));
      }
    }
    size_ += std::ssize(record);
  }

  void flush() const {
    if (fdatasync(*file_) != 0) io::Place{"flush", path_}.fail_to("write the file");
  }

 private:
  std::string path_;
  io::Descriptor file_;
  std::mutex mutex_;
  int64_t size_ = 0;
};

SummaryWriter::SummaryWriter(const std::string& log_dir, SummaryOptions options)
    : file_(std::make_shared<File>(log_dir)) {
  file_->append("SummaryWriter", 0, field(kFileVersion, "brain.Event:2"));
  // Twice, since TensorBoard takes the first start in a folder for the run's beginning, and purges nothing then.
  for (int starts = 0; options.purge_step && starts < 2; ++starts) {
    file_->append("SummaryWriter", *options.purge_step, field(kSessionLog, field(kStatus, kStatusStart)));
  }
}

void SummaryWriter::add_scalar(std::string_view tag, double value, int64_t step) const {
  if (tag.empty() || io::to_json(tag).empty()) {
    fail<ValueError>("add_scalar", "the tag {} is empty or not UTF-8", io::in_quotes(tag));
  }
  const std::string scalar = field(kTag, tag) + field(kSimpleValue, static_cast<float>(value));
  file_->append("add_scalar", step, field(kSummary, field(kValue, scalar)));
}

void SummaryWriter::add_scalar(std::string_view tag, const Tensor& value, int64_t step) const {
  if (!value.defined()) Tensor::throw_empty("add_scalar");
  if (value.numel() != 1) {
    fail<ValueError>("add_scalar", "the value for {} has shape {}, not one element; reduce it first",
                     io::in_quotes(tag), to_string(value.shape()));
  }
  if (is_complex(value.dtype())) fail<TypeError>("add_scalar", "the value for {} is complex", io::in_quotes(tag));
  add_scalar(tag, value.item<double>(), step);
}

void SummaryWriter::flush() const { file_->flush(); }

const std::string& SummaryWriter::path() const { return file_->path(); }

}  // namespace reel
