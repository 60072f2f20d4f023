#include <reel/core/fail.h>
#include <reel/nn/progress.h>
#include <reel/ops/creation.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <string_view>

namespace reel {
namespace {

constexpr const char* kName = "Progress";
// Smooth to the eye, and rare enough that waiting for a GPU each time costs little.
constexpr double kTerminalSeconds = 0.1;
constexpr double kMidEpochFactor = 10;
constexpr const char* kErase = "\r\033[K";

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point time) { return std::chrono::duration<double>(Clock::now() - time).count(); }

bool is_terminal(std::FILE* stream) {
  const char* const kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// A line that wraps cannot be rewritten. Bytes are counted, which are never fewer than columns.
std::string fitted(std::string line, std::FILE* terminal) {
  winsize size{};
  if (ioctl(fileno(terminal), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || line.size() < size.ws_col) return line;
  size_t length = size.ws_col - 1;
  while (length > 0 && (line[length] & 0xC0) == 0x80) --length;  // Not within a UTF-8 character.
  line.resize(length);
  return line;
}

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.1f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

struct Progress::State {
  int64_t epochs, steps_per_epoch;
  ProgressOptions options;
  bool on_terminal = is_terminal(options.stream);
  int64_t done = options.first_step;
  Clock::time_point started = Clock::now(), shown = started;
  std::string open_line{};  // What a terminal shows, with no newline yet.

  // This epoch's values.
  int64_t count = 0;
  double host_total = 0;
  Tensor device_total{};

  // A failure to show progress must not end the training.
  void write(const std::string& text) const {
    std::fwrite(text.data(), 1, text.size(), options.stream);
    std::fflush(options.stream);
  }

  std::string line() const {
    const double mean = (host_total + (device_total.defined() ? device_total.item<double>() : 0)) / count;
    const double seconds = seconds_since(started);
    const double speed = static_cast<double>(done - options.first_step) / seconds;
    const int64_t left = epochs * steps_per_epoch - done;
    return fmt::format("epoch {:{}}/{} {:3.0f}%  {} {:#.4g}  {:.{}f} steps/s  {}", (done - 1) / steps_per_epoch + 1,
                       fmt::formatted_size("{}", epochs), epochs,
                       std::floor(100.0 * ((done - 1) % steps_per_epoch + 1) / steps_per_epoch), options.label, mean,
                       speed, speed < 10 ? 2 : 0,
                       left > 0 ? format_duration(left / speed) + " left" : "took " + format_duration(seconds));
  }

  void step() {
    ++count;
    ++done;
    const bool ends_epoch = done % steps_per_epoch == 0;
    const bool is_last = done == epochs * steps_per_epoch;
    const double pause = on_terminal ? kTerminalSeconds : options.log_interval * (ends_epoch ? 1 : kMidEpochFactor);
    if (is_last || seconds_since(shown) >= pause) {
      const bool stays_open = on_terminal && !is_last;
      const std::string text = stays_open ? fitted(line(), options.stream) : line();
      write((on_terminal ? kErase : "") + text + (stays_open ? "" : "\n"));
      open_line = stays_open ? text : "";
      shown = Clock::now();
    }
    if (!ends_epoch) return;
    count = 0;
    host_total = 0;
    device_total = {};
  }
};

Progress::Progress(int64_t epochs, int64_t steps_per_epoch, const ProgressOptions& options) {
  if (int64_t total = 0; epochs < 0 || steps_per_epoch < 0 || __builtin_mul_overflow(epochs, steps_per_epoch, &total)) {
    fail<ValueError>(kName, "cannot count {} epochs of {} steps", epochs, steps_per_epoch);
  }
  if (options.first_step < 0) fail<ValueError>(kName, "first_step {} is negative", options.first_step);
  if (!(options.log_interval >= 0)) fail<ValueError>(kName, "log_interval {} is not a time", options.log_interval);
  if (options.stream == nullptr) fail<ValueError>(kName, "the stream is null");
  state_ = std::make_unique<State>(State{epochs, std::max<int64_t>(steps_per_epoch, 1), options});
}

Progress::~Progress() {
  if (!state_->open_line.empty()) state_->write("\n");
}

void Progress::update(const Tensor& value) {
  if (!value.defined()) Tensor::throw_empty(kName);
  if (value.numel() != 1 || is_complex(value.dtype())) {
    fail<ValueError>(kName, "a {} value of shape {} is not one real number; take its mean", name_of(value.dtype()),
                     to_string(value.shape()));
  }
  if (value.device().is_cpu()) return update(value.item<double>());
  Tensor& total = state_->device_total;
  if (!total.defined()) total = zeros({1}, float64, value.device());
  total.add_(value.detach().flatten().to(total.device()));
  state_->step();
}

void Progress::update(double value) {
  state_->host_total += value;
  state_->step();
}

void Progress::print(const std::string& text) {
  state_->write((state_->open_line.empty() ? "" : kErase) + text + '\n' + state_->open_line);
}

}  // namespace reel
