// What the three formats share: telling files apart, and replacing them atomically.
#include <io/files.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

namespace reel::test::files {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string name;
  void (*save)(const std::string& path, const Tensor& x);
  Tensor (*load)(const std::string& path);
};

const std::array<Format, 3> kFormats{
    {{"safetensors", [](const std::string& path, const Tensor& x) { save_safetensors(path, {{"x", x}}); },
      [](const std::string& path) { return load_safetensors(path).at("x"); }},
     {"npy", save_npy, [](const std::string& path) { return load_npy(path); }},
     {"npz", [](const std::string& path, const Tensor& x) { save_npz(path, {{"x", x}}); },
      [](const std::string& path) { return load_npz(path).at("x"); }}}};

TEST_CASE("a file of another kind is named for what it is", "[io][cpu]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const auto check = [&](const std::string& path, const std::string& cause) {
    CHECK_ERROR(Error, "load_" + format.name + ": " + path + ": *" + cause, format.load(path));
  };
  check(folder / "missing", "No such file");
  check(folder.path(), "folder");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  check(folder / "pipe", "pipe");
  check(folder.with(""), "empty");
  check(folder.with("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 352824413\n"), "git lfs pull");
  check(folder.with("\n<!DOCTYPE html><html>Not found</html>"), "HTML");
  check(folder.with(R"({"weight_map": {}})"), "JSON");
  check(folder.with("\x80\x02\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19."), "pickle");
  check(folder.with("PK\3\4" + std::string(26, '\0') + "model/data.pkl"), "pickle*torch.save");
  for (const Format& other : kFormats) {
    other.save(folder / "other", ones({2}));
    if (other.name != format.name) check(folder / "other", "use load_" + other.name);
  }
  CHECK_ERROR(ValueError, "null character", format.load(folder / "other\0.txt"s));
}

TEST_CASE("equal tensors give equal files", "[io]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const Tensor x = counting({3, 4}).transpose(0, 1);
  format.save(folder / "a", x);
  format.save(folder / "b", x.to(Device::cpu()).contiguous());
  CHECK(read(folder / "a") == read(folder / "b"));
  // The time and date of the first entry: midnight on 1 January 1980.
  if (format.name == "npz") CHECK(read(folder / "a").substr(10, 4) == "\0\0\x21\0"s);
}

TEST_CASE("a save keeps permissions and follows links", "[io][cpu]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const std::string name(255, 'n');
  fs::create_directory(folder / "links");
  fs::create_symlink("../" + name, folder / "links/first");
  fs::create_symlink("links/first", folder / "second");
  format.save(folder / "second", ones({2}));
  CHECK(fs::status(folder / name).permissions() == fs::status(folder.with("")).permissions());

  fs::permissions(folder / name, fs::perms(0640));
  format.save(folder / "second", zeros({3}));
  CHECK_THAT(format.load(folder / name), IsEqual(zeros({3})));
  CHECK(fs::status(folder / name).permissions() == fs::perms(0640));
  CHECK(fs::is_symlink(folder / "second"));
  CHECK(folder.names() == Names{"links", name, "sample", "second"});
}

TEST_CASE("a save that fails leaves the old file and nothing else", "[io][cpu]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const std::string path = folder.with("old");
  for (const int64_t count : {1000, 200'000}) {
    const std::string message = error_on_full_disk(2000, [&] { format.save(path, ones({count})); });
    CHECK(message == "save_" + format.name + ": " + path + ": cannot write the file: File too large");
  }
  const Tensor x = ones({2});
  CHECK_ERROR(Error, "missing/a*No such file", format.save(folder / "missing/a", x));
  CHECK_ERROR(Error, "sample/a*Not a directory", format.save(folder / "sample/a", x));
  CHECK_ERROR(Error, "too long", format.save(folder / std::string(300, 'n'), x));
  CHECK_ERROR(Error, "this is a folder", format.save(folder.path(), x));
  CHECK_ERROR(ValueError, "path is empty", format.save("", x));
  CHECK_ERROR(ValueError, "null character", format.save(path + "\0.new"s, x));
  fs::create_symlink("loop", folder / "loop");
  CHECK_ERROR(Error, "symbolic links", format.save(folder / "loop", x));
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_ERROR(Error, "not a regular file", format.save(folder / "pipe", x));
  CHECK(read(path) == "old");
  CHECK(folder.names() == Names{"loop", "pipe", "sample"});
}

TEST_CASE("a save after a bad index on the GPU leaves the old file", "[io][cuda]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const std::string path = folder.with("old");
  CHECK_ERROR(IndexError, "index 7", format.save(path, index_select(counting({3}), longs({7}))));
  CHECK(read(path) == "old");
  CHECK(folder.names() == Names{"sample"});
}

TEST_CASE("a writer that is killed leaves the old file, and no litter after the next save", "[io][cpu]") {
  const Folder folder;
  const Format format = GENERATE(from_range(kFormats));
  const std::string path = folder.with("old");
  const Tensor x = ones({10'000});
  for (int run = 0; run < 2; ++run) {
    const pid_t child = fork();
    if (child == 0) {
      const SizeLimit limit(2000);
      std::signal(SIGXFSZ, [](int /*signal*/) { raise(SIGKILL); });
      format.save(path, x);
      _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status));
    CHECK(read(path) == "old");
  }
  format.save(path, x);
  CHECK(folder.names() == Names{"sample"});
}

TEST_CASE("a load sees one whole version of a file that threads are replacing", "[io][cpu]") {
  const Folder folder;
  const auto save_and_load = [&](int value) {
    bool is_whole = true;
    for (int round = 0; round < 10; ++round) {
      save_safetensors(folder / "a", {{"x", full({1000 + value}, value)}}, {{"value", std::to_string(value)}});
      Metadata metadata;
      const Tensor x = load_safetensors(folder / "a", {.metadata = &metadata}).at("x");
      is_whole = is_whole && (x == std::stoi(metadata.at("value"))).all().item<bool>();
    }
    return is_whole;
  };
  std::vector<std::future<bool>> threads;
  for (int value = 0; value < 3; ++value) threads.push_back(std::async(std::launch::async, save_and_load, value));
  for (auto& thread : threads) CHECK(thread.get());
  CHECK(folder.names() == Names{"a"});
}

}  // namespace
}  // namespace reel::test::files
