// Joins libzip to C++: its sources as objects, and its errors as exceptions.
#pragma once
#include <reel/io/place.h>
#include <zip.h>

#include <exception>
#include <memory>

namespace reel::io {

/// What libzip reads from or writes to. Exceptions cannot pass through C, so one waits in `failure` until it returns.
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

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

[[noreturn]] inline void fail_zip(const Place& place, const std::exception_ptr& failure, const char* what,
                                  zip_error_t* error) {
  if (failure) std::rethrow_exception(failure);
  place.fail("{}: {}", what, zip_error_strerror(error));
}

inline Archive open_archive(const Place& place, ZipSource& source, const std::exception_ptr& failure, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> cleanup(&error, zip_error_fini);
  zip_source_t* const handle = source.create();
  Archive archive(zip_open_from_source(handle, flags, &error), zip_discard);
  if (archive) return archive;
  zip_source_free(handle);
  fail_zip(place, failure, "the file is truncated, damaged or no .npz archive", &error);
}

}  // namespace reel::io
