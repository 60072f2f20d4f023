#include <reel/io/deflate.h>
#include <reel/io/output_file.h>
#include <reel/io/zip.h>
#include <reel/io/zip_source.h>

#include <algorithm>
#include <deque>

namespace reel::io {
namespace {

constexpr uint16_t kFirstDosDate = 0x21;  // 1 January 1980.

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

// Holds a packed copy of its tensor, if it needs one, only while libzip reads it. Given a deflater, it supplies the
// content already compressed.
class ContentInput final : public ZipSource {
 public:
  ContentInput(const ZipContent& content, Deflater* deflater, std::exception_ptr& failure)
      : ZipSource(failure), content_(content), deflater_(deflater) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t bytes) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT:
        if (deflater_ != nullptr) {  // libzip asks again once it has read everything.
          auto* const status = static_cast<zip_stat_t*>(data);
          status->comp_method = ZIP_CM_DEFLATE;
          status->crc = crc_;
          status->valid |= ZIP_STAT_COMP_METHOD | ZIP_STAT_CRC;
        }
        return tell_size(data, content_.bytes());
      case ZIP_SOURCE_OPEN:
        packed_ = packed_on_host(content_.tensor);
        header_ = content_.header;
        elements_ = {static_cast<const char*>(packed_.data_ptr()), static_cast<size_t>(bytes_in(packed_))};
        return 0;
      case ZIP_SOURCE_READ: {
        if (ready_.empty()) ready_ = next_part();
        const size_t count = ready_.copy(static_cast<char*>(data), bytes);
        ready_.remove_prefix(count);
        return static_cast<int64_t>(count);
      }
      case ZIP_SOURCE_CLOSE:
        packed_ = Tensor();
        std::string().swap(compressed_);
        return 0;
      default: return 0;
    }
  }

  std::string_view next_part() {
    std::string_view& rest = header_.empty() ? elements_ : header_;
    if (deflater_ == nullptr || rest.empty()) return std::exchange(rest, {});
    compressed_ = deflater_->compress_some(rest, crc_);
    if (header_.empty() && elements_.empty()) compressed_ += Deflater::kEnd;
    return compressed_;
  }

  const ZipContent& content_;
  Deflater* deflater_;
  Tensor packed_;
  std::string_view header_, elements_;  // What has not been through `next_part`.
  std::string_view ready_;
  std::string compressed_;
  uint32_t crc_ = 0;
};

void check_name(const Place& place, const std::string& name) {
  const auto refuse = [&](const char* problem) { place.fail<ValueError>("the name {} {}", in_quotes(name), problem); };
  if (name.size() > UINT16_MAX) refuse("is longer than 65535 bytes");
  if (name.contains('\0')) refuse("holds a null character");
  if (to_json(name).empty()) refuse("is not UTF-8");
  // libzip would not mark such a name as UTF-8, and Python would read another.
  const auto is_control = [](uint8_t byte) { return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r'; };
  if (std::ranges::any_of(name, is_control) && std::ranges::any_of(name, [](uint8_t byte) { return byte > 127; })) {
    refuse("has a control character, which only a name in ASCII may");
  }
}

}  // namespace

void write_zip(const Place& place, std::span<const ZipContent> contents, bool compressed) {
  uint64_t least_bytes = 0;
  for (const ZipContent& content : contents) {
    check_name(place, content.name);
    least_bytes += compressed ? 0 : content.bytes();
  }
  OutputFile file(place, static_cast<int64_t>(least_bytes));
  if (contents.empty()) {  // libzip writes nothing then. This is the record that ends a directory of no entries.
    file.write("PK\5\6" + std::string(18, '\0'));
    return file.commit();
  }
  std::exception_ptr failure;
  ArchiveOutput output(file, failure);
  Deflater deflater;
  std::deque<ContentInput> inputs;
  Archive archive = open_archive(place, output, failure, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool is_done) {
    if (!is_done) fail_zip(place, failure, "cannot write the archive", zip_get_error(archive.get()));
  };
  for (const ZipContent& content : contents) {
    zip_source_t* const source = inputs.emplace_back(content, compressed ? &deflater : nullptr, failure).create();
    const int64_t index = zip_file_add(archive.get(), content.name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    check(index >= 0);
    check(zip_set_file_compression(archive.get(), index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) == 0);
    check(zip_file_set_dostime(archive.get(), index, 0, kFirstDosDate, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // Closing has freed it.
  if (failure) std::rethrow_exception(failure);
  file.commit();
}

}  // namespace reel::io
