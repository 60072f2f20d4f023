// TensorBoard itself reads these files in tests/io/python, which also checks their CRCs.
#include <io/files.h>

#include <cstring>
#include <thread>

namespace reel::test::files {
namespace {

// The file's events, each without the time that it starts with.
Names events_in(const std::string& path) {
  constexpr size_t kLength = 8, kChecksum = 4, kTime = 9;
  const std::string bytes = read(path);
  Names events;
  for (size_t at = 0; at < bytes.size();) {
    uint64_t length = 0;
    std::memcpy(&length, bytes.substr(at, kLength).append(kLength, ' ').data(), kLength);
    events.push_back(bytes.substr(at + kLength + kChecksum + kTime, length - kTime));
    at += kLength + length + 2 * kChecksum;
    REQUIRE(at <= bytes.size());
  }
  return events;
}

TEST_CASE("a scalar is in the event file at once", "[io]") {
  const Folder folder;
  const SummaryWriter writer(folder / "runs/first");
  writer.add_scalar("a", 0.5, 300);
  writer.add_scalar("é", leaf({2}), 1);
  writer.add_scalar("n", longs({3}), 2);
  CHECK(events_in(writer.path()) ==
        Names{"\x10\0\x1a\x0d"s + "brain.Event:2", "\x10\xac\2\x2a\x0a\x0a\x08\x0a\1a\x15" + raw({0.5F}),
              "\x10\1\x2a\x0b\x0a\x09\x0a\2é\x15" + raw({2.F}), "\x10\2\x2a\x0a\x0a\x08\x0a\1n\x15" + raw({3.F})});
  writer.flush();
}

TEST_CASE("writers in one folder get files in the order of their making", "[io][cpu]") {
  const Folder folder;
  Names made;
  for (int i = 0; i < 20; ++i) made.push_back(SummaryWriter(folder.path(), {.purge_step = 5}).path());
  CHECK(folder.names().size() == 20);
  CHECK(std::ranges::is_sorted(made));
  CHECK(events_in(made[0]).back() == "\x10\5\x3a\2\x08\1");
}

TEST_CASE("threads share a writer", "[io][cpu]") {
  const Folder folder;
  const SummaryWriter writer(folder.path());
  const auto log = [writer] {
    for (int step = 0; step < 200; ++step) writer.add_scalar("loss", 1, step);
  };
  std::thread other(log);
  log();
  other.join();
  CHECK(events_in(writer.path()).size() == 401);
}

TEST_CASE("a refused scalar leaves the event file whole", "[io][cpu]") {
  const Folder folder;
  const SummaryWriter writer(folder.path());
  CHECK_ERROR(ValueError, "add_scalar*\"loss\"*[2]", writer.add_scalar("loss", zeros({2}), 0));
  CHECK_ERROR(ValueError, "empty handle", writer.add_scalar("loss", Tensor(), 0));
  CHECK_ERROR(TypeError, "complex", writer.add_scalar("loss", zeros({}, complex64), 0));
  CHECK_ERROR(ValueError, "not UTF-8", writer.add_scalar("caf\xe9", 1, 0));
  CHECK_ERROR(ValueError, "empty", writer.add_scalar("", 1, 0));
  CHECK(error_on_full_disk(100, [&] { writer.add_scalar(std::string(200, 'x'), 1, 0); }).ends_with("File too large"));
  writer.add_scalar("loss", 1, 0);
  CHECK(events_in(writer.path()).size() == 2);
  CHECK_ERROR(Error, "SummaryWriter*sample*cannot make the folder", SummaryWriter(folder.with("")));
}

}  // namespace
}  // namespace reel::test::files
