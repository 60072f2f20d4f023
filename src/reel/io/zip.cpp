#include <reel/io/output_file.h>
#include <reel/io/zip.h>
#include <zip.h>

#include <algorithm>
#include <deque>
#include <exception>

namespace reel::io {

// What libzip reads from or writes to. Exceptions cannot pass through C, so one waits in `failure` until it returns.
class ZipSource {
 public:
  explicit ZipSource(std::exception_ptr& failure) : failure_(failure) {}
  virtual ~ZipSource() = default;

  zip_source_t* create() {
    zip_source_t* const source = zip_source_function_create(call, this, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    return source;
  }

 protected:
  virtual int64_t serve(zip_source_cmd_t command, void* data, uint64_t bytes) = 0;

  static int64_t tell_size(void* data, int64_t size) {
    auto* const status = static_cast<zip_stat_t*>(data);
    status->size = size;
    status->valid |= ZIP_STAT_SIZE;
    return sizeof(zip_stat_t);
  }

  zip_error_t error_{ZIP_ER_INTERNAL, 0, nullptr};

 private:
  static zip_int64_t call(void* erased, void* data, zip_uint64_t bytes, zip_source_cmd_t command) {
    auto& self = *static_cast<ZipSource*>(erased);
    if (command == ZIP_SOURCE_ERROR) return zip_error_to_data(&self.error_, data, bytes);
    try {
      return self.serve(command, data, bytes);
    } catch (...) {
      if (!self.failure_) self.failure_ = std::current_exception();
      return -1;
    }
  }

  std::exception_ptr& failure_;
};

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
constexpr uint32_t kDeflateLevel = 6;     // zlib's default, and NumPy's.
constexpr uint16_t kFirstDosDate = 0x21;  // 1 January 1980.

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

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

class ArchiveOutput final : public ZipSource {
 public:
  ArchiveOutput(OutputFile& file, std::exception_ptr& failure) : ZipSource(failure), file_(file) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t bytes) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: return tell_size(data, 0);
      case ZIP_SOURCE_TELL_WRITE: return file_.position();
      case ZIP_SOURCE_WRITE:
        file_.write(data, static_cast<int64_t>(bytes));
        size_ = std::max(size_, file_.position());
        return static_cast<int64_t>(bytes);
      case ZIP_SOURCE_SEEK_WRITE: {
        const int64_t target = zip_source_seek_compute_offset(file_.position(), size_, data, bytes, &error_);
        if (target < 0) return -1;
        file_.seek(target);
        return 0;
      }
      default: return 0;
    }
  }

  OutputFile& file_;
  int64_t size_ = 0;
};

// Holds a packed copy of its tensor, if it needs one, only while libzip reads it.
class ContentInput final : public ZipSource {
 public:
  ContentInput(const ZipContent& content, std::exception_ptr& failure) : ZipSource(failure), content_(content) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t bytes) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT: return tell_size(data, std::ssize(content_.header) + bytes_in(content_.tensor));
      case ZIP_SOURCE_OPEN:
        packed_ = packed_on_host(content_.tensor);
        header_ = content_.header;
        elements_ = {static_cast<const char*>(packed_.data_ptr()), static_cast<size_t>(bytes_in(packed_))};
        return 0;
      case ZIP_SOURCE_READ: {
        std::string_view& rest = header_.empty() ? elements_ : header_;
        const size_t count = rest.copy(static_cast<char*>(data), bytes);
        rest.remove_prefix(count);
        return static_cast<int64_t>(count);
      }
      case ZIP_SOURCE_CLOSE: packed_ = Tensor(); return 0;
      default: return 0;
    }
  }

  const ZipContent& content_;
  Tensor packed_;
  std::string_view header_, elements_;  // What is left to read.
};

[[noreturn]] void fail_zip(const Place& place, const std::exception_ptr& failure, const char* what,
                           zip_error_t* error) {
  if (failure) std::rethrow_exception(failure);
  place.fail("{}: {}", what, zip_error_strerror(error));
}

Archive open_archive(const Place& place, ZipSource& source, const std::exception_ptr& failure, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> cleanup(&error, zip_error_fini);
  zip_source_t* const handle = source.create();
  Archive archive(zip_open_from_source(handle, flags, &error), zip_discard);
  if (archive) return archive;
  zip_source_free(handle);
  fail_zip(place, failure, "the file is truncated, damaged or no .npz archive", &error);
}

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

void check_name(const Place& place, const std::string& name) {
  const auto refuse = [&](const char* problem) { place.fail<ValueError>("the name {} {}", in_quotes(name), problem); };
  if (name.size() > UINT16_MAX) refuse("is longer than 65535 bytes");
  if (name.find('\0') != std::string::npos) refuse("holds a null character");
  if (to_json(name).empty()) refuse("is not UTF-8");
  // libzip would not mark such a name as UTF-8, and Python would read another.
  const auto is_control = [](uint8_t byte) { return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r'; };
  if (std::ranges::any_of(name, is_control) && std::ranges::any_of(name, [](uint8_t byte) { return byte > 127; })) {
    refuse("has a control character, which only a name in ASCII may");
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

void write_zip(const Place& place, std::span<const ZipContent> contents, bool compressed) {
  OutputFile file(place);
  if (contents.empty()) {  // libzip writes nothing then. This is the record that ends a directory of no entries.
    file.write("PK\5\6" + std::string(18, '\0'));
    return file.commit();
  }
  std::exception_ptr failure;
  ArchiveOutput output(file, failure);
  std::deque<ContentInput> inputs;
  Archive archive = open_archive(place, output, failure, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool is_done) {
    if (!is_done) fail_zip(place, failure, "cannot write the archive", zip_get_error(archive.get()));
  };
  for (const ZipContent& content : contents) {
    check_name(place, content.name);
    zip_source_t* const source = inputs.emplace_back(content, failure).create();
    const int64_t index = zip_file_add(archive.get(), content.name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    check(index >= 0);
    check(zip_set_file_compression(archive.get(), index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, kDeflateLevel) ==
          0);
    check(zip_file_set_dostime(archive.get(), index, 0, kFirstDosDate, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // Closing has freed it.
  if (failure) std::rethrow_exception(failure);
  file.commit();
}

}  // namespace reel::io
