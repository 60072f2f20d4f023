// Scratch folders, and files made byte by byte.
#pragma once
#include <support/test.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace reel::test::files {

using namespace std::string_literals;
using Tensors = std::map<std::string, Tensor>;
using Names = std::vector<std::string>;

/// More memory than a small file, good or bad, may make a load allocate.
inline constexpr int64_t kLittle = 4096;

inline std::string read(const std::string& path) {
  std::string bytes(std::filesystem::file_size(path), ' ');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

/// A folder that lasts for one test.
class Folder {
 public:
  Folder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Makes a file named "sample".
  std::string with(const std::string& bytes) const {
    std::filesystem::remove(*this / "sample");
    std::ofstream(*this / "sample", std::ios::binary) << bytes;
    return *this / "sample";
  }

  Names names() const {
    Names result;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) result.push_back(entry.path().filename());
    std::ranges::sort(result);
    return result;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "reel-XXXXXX";
};

/// Makes writes past `bytes` of any file fail, as on a full disk, until the end of the scope.
class SizeLimit {
 public:
  explicit SizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  SizeLimit(const SizeLimit&) = delete;
  SizeLimit& operator=(const SizeLimit&) = delete;
  ~SizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

/// The message of the error that `action` throws under that limit. Catch2 must not write its report meanwhile.
inline std::string error_on_full_disk(rlim_t bytes, const std::function<void()>& action) {
  const SizeLimit limit(bytes);
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

template <class T>
std::string raw(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

inline std::string safetensors_file(const std::string& header, const std::string& data = "") {
  return raw<uint64_t>({header.size()}) + header + data;
}

inline std::string npy_file(const std::string& header, const std::string& data = "", char version = 1) {
  const std::string length = raw<uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

inline std::string npy_header(const std::string& type, const std::string& shape, const std::string& order = "False") {
  return "{'descr': '" + type + "', 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
}

/// Of every layout, on the test device, with names that need escaping.
inline Tensors assorted(DType dtype) {
  const Tensor x = counting({3, 4, 5}, dtype);
  return {{"plain", x},
          {"tied", x},
          {"permuted", x.permute({2, 0, 1})},
          {"stepped/back", x.slice(2, None, None, -2)},
          {"expanded \"\\\n", x[1][1].expand({2, 5})},
          {"0-D é猫🐈", x[1][2][3]},
          {"empty.npy", x.slice(1, 0, 0)},
          {"", x[2]}};
}

inline void check_same(const Tensors& actual, const Tensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, x] : expected) {
    CAPTURE(name);
    const Tensor& loaded = actual.at(name);
    CHECK(loaded.shape() == x.shape());
    CHECK(loaded.dtype() == x.dtype());
    CHECK(loaded.device() == x.device());
    CHECK((bytes_of(loaded) == bytes_of(x)));
  }
}

/// Every prefix of a good file must be refused, and a change to any one byte must load or be refused. Neither may
/// allocate much.
inline void check_survives_damage(const std::string& good, const std::function<void(const std::string&)>& load) {
  const Folder folder;
  const auto loads = [&](const std::string& bytes) {
    try {
      load(folder.with(bytes));
      return true;
    } catch (const Error& error) {
      if (std::string(error.what()).find(folder / "sample") == std::string::npos) FAIL(error.what());
      return false;
    }
  };
  REQUIRE(loads(good));
  const int64_t peak = peak_of([&] {
    for (size_t at = 0; at < good.size(); ++at) {
      if (loads(good.substr(0, at))) FAIL("the first " << at << " bytes load");
      for (const char byte : {'\0', '9', '\xff'}) loads(std::string(good).replace(at, 1, 1, byte));
    }
  });
  CHECK(peak < kLittle);
}

}  // namespace reel::test::files
