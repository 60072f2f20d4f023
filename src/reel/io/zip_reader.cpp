#include <reel/io/zip.h>
#include <reel/io/zip_source.h>

#include <algorithm>

namespace reel::io {
namespace {

// Deflate cannot shrink anything by more.
constexpr uint64_t kMaxDeflateRatio = 1032;
// Memory is allocated for at most this many times the bytes that an entry has shown it has. Less costs honest entries
// that compress well more time, since what they must show is inflated twice.
constexpr int64_t kTrustedRatio = 16;
// An entry is read in steps of this size, so that the CRC finds it in the cache.
constexpr int64_t kStepBytes = 256 << 10;
// libzip asks for headers and compressed data in small pieces. A larger window saves system calls, and reads more that
// is never used.
constexpr int64_t kWindowBytes = 16 << 10;

class ArchiveInput final : public ZipSource {
 public:
  ArchiveInput(const InputFile& file, std::exception_ptr& failure) : ZipSource(failure), file_(file) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t bytes) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: return tell_size(data, file_.size());
      case ZIP_SOURCE_READ: return read(data, std::min<uint64_t>(bytes, file_.size() - position_));
      case ZIP_SOURCE_TELL: return position_;
      case ZIP_SOURCE_SEEK: {
        const int64_t target = zip_source_seek_compute_offset(position_, file_.size(), data, bytes, &error_);
        if (target < 0) return -1;
        position_ = target;
        return 0;
      }
      default: return 0;
    }
  }

  int64_t read(void* data, int64_t bytes) {
    if (bytes >= kWindowBytes) {
      file_.read(position_, data, bytes);
    } else {
      if (position_ < window_start_ || position_ + bytes > window_start_ + std::ssize(window_)) {
        window_start_ = position_;
        window_.resize(std::min(kWindowBytes, file_.size() - position_));
        file_.read(position_, window_.data(), std::ssize(window_));
      }
      window_.copy(static_cast<char*>(data), bytes, position_ - window_start_);
    }
    position_ += bytes;
    return bytes;
  }

  const InputFile& file_;
  int64_t position_ = 0;
  int64_t window_start_ = 0;
  std::string window_;
};

void check_claims(const Place& place, const zip_stat_t& status, uint64_t room) {
  const bool is_deflated = status.comp_method == ZIP_CM_DEFLATE;
  if (!is_deflated && status.comp_method != ZIP_CM_STORE) {
    place.fail("it is compressed by method {}; Reel reads deflate, which NumPy writes", status.comp_method);
  }
  if (status.encryption_method != ZIP_EM_NONE) place.fail("it is encrypted");
  if (status.comp_size > room) {
    place.fail("the archive is damaged: it claims {} bytes where the file has {} left", status.comp_size, room);
  }
  if (is_deflated ? status.size / kMaxDeflateRatio > status.comp_size : status.size != status.comp_size) {
    place.fail("the archive is damaged: it claims that {} bytes unpack to {}", status.comp_size, status.size);
  }
}

class EntryInput {
 public:
  EntryInput(const Place& place, zip_t* archive, const ZipEntry& entry, const std::exception_ptr& failure)
      : place_(place), failure_(failure), size_(entry.bytes) {
    zip_file_t* const file = zip_fopen_index(archive, entry.index, 0);
    if (file == nullptr) fail_zip(place_, failure_, "the archive is damaged", zip_get_error(archive));
    file_.reset(file, zip_fclose);
  }

  void operator()(void* data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
      const int64_t got = read_some(static_cast<char*>(data) + done, std::min(bytes - done, kStepBytes));
      if (got == 0) place_.fail("the archive is damaged: it claims {} bytes, but has {}", size_, position_);
      done += got;
      position_ += got;
    }
    // libzip checks the CRC only when it is asked for more than there is.
    if (char extra = 0; position_ == size_ && read_some(&extra, 1) != 0) {
      place_.fail("the archive is damaged: it claims {} bytes, but has more", size_);
    }
  }

 private:
  int64_t read_some(void* data, int64_t bytes) const {
    const int64_t got = zip_fread(file_.get(), data, bytes);
    if (got < 0) fail_zip(place_, failure_, "the archive is damaged", zip_file_get_error(file_.get()));
    return got;
  }

  Place place_;
  const std::exception_ptr& failure_;
  std::shared_ptr<zip_file_t> file_;
  int64_t size_;
  int64_t position_ = 0;
};

}  // namespace

ZipReader::ZipReader(const InputFile& file)
    : source_(std::make_unique<ArchiveInput>(file, failure_)),
      archive_(open_archive(file.place(), *source_, failure_, ZIP_RDONLY)) {
  // Entries that overlap could make a small file unpack to any size.
  uint64_t room = file.size();
  for (uint64_t index = 0, count = zip_get_num_entries(archive_.get(), 0); index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &status) != 0) {
      fail_zip(file.place(), failure_, "the archive is damaged", zip_get_error(archive_.get()));
    }
    const ZipEntry& entry = entries_.emplace_back(
        ZipEntry{index, status.name, static_cast<int64_t>(status.size), static_cast<int64_t>(status.comp_size)});
    check_claims(file.place().at(entry.name), status, room);
    room -= status.comp_size;
  }
}

ZipReader::~ZipReader() = default;

ReadNext ZipReader::open(const Place& place, const ZipEntry& entry) {
  const int64_t to_show = entry.bytes / kTrustedRatio;
  if (to_show > std::max(entry.stored_bytes, kStepBytes)) {
    EntryInput trial(place, archive_.get(), entry, failure_);
    std::string discarded(kStepBytes, ' ');
    for (int64_t shown = 0; shown < to_show; shown += kStepBytes) trial(discarded.data(), kStepBytes);
  }
  return EntryInput(place, archive_.get(), entry, failure_);
}

}  // namespace reel::io
