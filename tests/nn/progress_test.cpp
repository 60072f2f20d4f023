#include <fcntl.h>
#include <support/test.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

namespace reel::test {
namespace {

// A stream, and the other end of it.
struct Channel {
  explicit Channel(bool is_terminal) {
    std::array<int, 2> ends{};
    if (is_terminal) {
      ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
      REQUIRE((ends[0] >= 0 && grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0));
      ends[1] = open(ptsname(ends[0]), O_WRONLY | O_NOCTTY);
      const winsize size{24, 31, 0, 0};
      ioctl(ends[1], TIOCSWINSZ, &size);
    } else {
      REQUIRE(pipe(ends.data()) == 0);
    }
    reader = ends[0];
    stream = fdopen(ends[1], "w");
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() {
    std::fclose(stream);
    close(reader);
  }

  // What has been flushed since the last call. The mark goes around the stream's buffer.
  std::string take() const {
    REQUIRE(write(fileno(stream), "$", 1) == 1);
    std::string text;
    for (char letter = 0; read(reader, &letter, 1) == 1 && letter != '$';) text += letter;
    return text;
  }

  int reader;
  std::FILE* stream;
};

}  // namespace

TEST_CASE("A log gets whole, flushed lines with the epoch's mean", "[nn]") {
  const Channel log(false);
  Progress progress(2, 2, {.label = "cost", .log_interval = 0, .stream = log.stream});
  progress.update(leaf({1}));
  CHECK(log.take().starts_with("epoch 1/2  50%  cost 1.000  "));
  progress.update(2);
  const std::string line = log.take();
  CHECK((line.starts_with("epoch 1/2 100%  cost 1.500  ") && line.ends_with(" left\n")));
  CHECK(std::ranges::count_if(line, [](char letter) { return letter < ' '; }) == 1);
  progress.print("100% {}");
  CHECK(log.take() == "100% {}\n");
  progress.update(on_device(tensor(7), bfloat16));
  CHECK(log.take().starts_with("epoch 2/2  50%  cost 7.000  "));
  CHECK_ERROR(ValueError, "Progress*[2]*mean", progress.update(doubles({1, 2})));
  CHECK_ERROR(ValueError, "Progress*-1 epochs", Progress(-1, 1));
}

TEST_CASE("A quick run logs only its last step, and a resumed one counts on", "[nn]") {
  const Channel log(false);
  Progress progress(100, 3, {.first_step = 31, .log_interval = 3600, .stream = log.stream});
  for (int step = 31; step < 299; ++step) progress.update(step);
  CHECK(log.take().empty());
  progress.update(299);
  const std::string line = log.take();
  CHECK((line.starts_with("epoch 100/100 100%  loss 298.0  ") && line.find("took") != std::string::npos));
}

TEST_CASE("A terminal gets one line that fits, under what is printed", "[nn][cpu]") {
  setenv("TERM", "xterm", 1);
  const Channel terminal(true);
  {
    Progress progress(1, 4, {.stream = terminal.stream});
    std::this_thread::sleep_for(std::chrono::milliseconds(110));
    progress.update(0.25);
    const std::string line = terminal.take();
    CHECK((line.starts_with("\r\033[Kepoch 1/1  25%  loss 0.2500") && line.size() == 4 + 30));
    progress.print("note");
    CHECK(terminal.take() == "\r\033[Knote\r\n" + line.substr(4));
  }
  CHECK(terminal.take() == "\r\n");
}

TEST_CASE("Progress does not wait for a GPU between lines", "[nn][cuda]") {
  const Channel log(false);
  Progress progress(1, 3, {.log_interval = 3600, .stream = log.stream});
  // A wait would throw the bad index.
  const Tensor loss = index_select(doubles({1}), longs({5}));
  CHECK_NOTHROW(progress.update(loss));
  CHECK_THROWS_AS(synchronize(), IndexError);
}

}  // namespace reel::test
