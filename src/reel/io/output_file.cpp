#include <fcntl.h>
#include <reel/io/output_file.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace reel::io {
namespace {

// Small writes are gathered up to this size. More saves system calls, until the buffer leaves the cache.
constexpr int64_t kBufferBytes = 256 << 10;
// The disk starts on each stretch of this size while the next is copied. Less overlaps better, with more requests.
constexpr int64_t kStretchBytes = 4 << 20;
constexpr int kMaxLinks = 40;

// The file that `path` leads to, which need not exist.
std::filesystem::path follow_links(std::filesystem::path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code is_no_link;
    const std::filesystem::path next = read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// A file system without locks leaves saves of one path to take turns by themselves.
void lock(const Descriptor& file) {
  while (flock(*file, LOCK_EX) != 0 && errno == EINTR) {
  }
}

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", *file); }

}  // namespace

OutputFile::OutputFile(Place place, int64_t expected_bytes) : place_(place) {
  place_.check_path();
  const std::filesystem::path target = follow_links(place_.path);
  target_ = target;
  folder_ = target.has_parent_path() ? target.parent_path() : ".";
  temporary_ = fmt::format("{}/.reel-{:016x}.partial", folder_, hash_value(target.filename()));

  struct stat old{};
  const bool exists = stat(std::string(place_.path).c_str(), &old) == 0;
  if (!exists && errno != ENOENT) place_.fail_to("write the file");
  if (exists && S_ISDIR(old.st_mode)) place_.fail("this is a folder; name a file in it");
  if (exists && !S_ISREG(old.st_mode)) place_.fail("this is a pipe or a device, not a regular file");
  if (exists && faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) place_.fail_to("write the file");

  file_ = Descriptor(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file_ && access(path_of(file_).c_str(), F_OK) == 0) {
    lock(file_);
  } else {
    file_ = Descriptor();
    take_temporary_name();
  }
  // Only root may keep another's ownership, and not every file system has owners, modes or reservations.
  if (exists) {
    std::ignore = fchown(*file_, old.st_uid, old.st_gid) == 0 || fchown(*file_, -1, old.st_gid) == 0;
    fchmod(*file_, old.st_mode & ALLPERMS);
  }
  if (expected_bytes > kBufferBytes) fallocate(*file_, 0, 0, expected_bytes);
}

OutputFile::~OutputFile() {
  if (is_named_) unlink(temporary_.c_str());
  flock(*file_, LOCK_UN);  // Closing is not enough if the process has forked meanwhile.
}

bool OutputFile::has_temporary_name(const Descriptor& file) const {
  struct stat opened{};
  struct stat named{};
  return fstat(*file, &opened) == 0 && lstat(temporary_.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

// Links the open file to the temporary name, or creates a file there if none is open.
void OutputFile::take_temporary_name() {
  while (!is_named_) {
    if (file_) {
      is_named_ = linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    } else if (Descriptor created{open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666)}) {
      lock(created);
      if (!has_temporary_name(created)) continue;  // Another save took it for a leftover before it was locked.
      file_ = std::move(created);
      is_named_ = true;
    }
    if (!is_named_) errno == EEXIST ? remove_leftover() : place_.fail_to("create a file in its folder");
  }
}

void OutputFile::remove_leftover() const {
  const Descriptor other(open(temporary_.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!other && errno == ENOENT) return;
  if (other) lock(other);
  if (other && !has_temporary_name(other)) return;
  if (!other || unlink(temporary_.c_str()) != 0) {
    place_.fail("cannot remove {}, which an earlier save left: {}", temporary_, std::generic_category().message(errno));
  }
}

void OutputFile::write(const void* data, int64_t bytes) {
  if (bytes == 0) return;
  const auto* const first = static_cast<const char*>(data);
  const int64_t start = position_ - buffer_start_;
  if (start < 0 || start > std::ssize(buffer_) || start + bytes > kBufferBytes) flush();
  if (bytes > kBufferBytes / 4 && buffer_.empty()) {
    write_at(position_, first, bytes);
    buffer_start_ = position_ + bytes;
  } else {
    buffer_.replace(position_ - buffer_start_, bytes, first, bytes);
  }
  position_ += bytes;
}

void OutputFile::flush() {
  write_at(buffer_start_, buffer_.data(), std::ssize(buffer_));
  buffer_.clear();
  buffer_start_ = position_;
}

void OutputFile::write_at(int64_t offset, const char* data, int64_t bytes) {
  for (const int64_t end = offset + bytes; offset < end;) {
    const int64_t written =
        pwrite(*file_, data, std::min(end - offset, kStretchBytes - offset % kStretchBytes), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) place_.fail_to("write the file");
    data += written;
    offset += written;
    if (offset - handed_to_disk_ >= kStretchBytes) {
      sync_file_range(*file_, handed_to_disk_, kStretchBytes, SYNC_FILE_RANGE_WRITE);  // fsync reports its errors.
      handed_to_disk_ += kStretchBytes;
    }
  }
}

void OutputFile::commit() {
  flush();
  if (fsync(*file_) != 0) place_.fail_to("write the file");
  take_temporary_name();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) place_.fail_to("replace the file");
  is_named_ = false;
  // The file is in place whatever this says; it makes the new name outlast a power cut.
  if (const Descriptor folder{open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) fsync(*folder);
}

}  // namespace reel::io
