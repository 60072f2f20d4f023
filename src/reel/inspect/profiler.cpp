#include <reel/autograd/observer.h>
#include <reel/core/backends.h>
#include <reel/core/fail.h>
#include <reel/inspect/profiler.h>
#include <reel/io/output_file.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>

namespace reel {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_of(Clock::duration span) { return std::chrono::duration<double>(span).count(); }

struct Label {
  std::string_view name;
  Phase phase;

  auto operator<=>(const Label&) const = default;
  std::string text() const { return fmt::format("{}{}", name, phase == Phase::backward ? " backward" : ""); }
};

struct Event {
  Label label;
  Clock::time_point start;
  Clock::duration length{};
  std::vector<int64_t> shapes{};  // Of the inputs: a rank, then that many sizes, and so on.
};

nlohmann::json trace_entry(const Event& event, Clock::time_point origin) {
  constexpr std::array kCategories{"forward", "backward", "section"};
  constexpr double kMicroseconds = 1e6;
  nlohmann::json shapes = nlohmann::json::array();
  for (auto rank = event.shapes.begin(); rank != event.shapes.end(); rank += *rank + 1) {
    shapes.push_back(std::vector(rank + 1, rank + 1 + *rank));
  }
  return {{"name", event.label.text()},
          {"cat", kCategories.at(static_cast<size_t>(event.label.phase))},
          {"ph", "X"},
          {"ts", seconds_of(event.start - origin) * kMicroseconds},
          {"dur", seconds_of(event.length) * kMicroseconds},
          {"pid", 0},
          {"tid", 0},
          {"args", {{"shapes", shapes}}}};
}

}  // namespace

class Profiler::Recorder final : public Observer {
 public:
  void enter(const char* name, Phase phase) noexcept override {
    const Label label{name, phase};
    // An op that serves another, or a rule, counts towards that, and shows only in the trace.
    const bool is_part = phase == Phase::forward && !open_.empty() && open_.back().label.phase != Phase::section;
    open_.push_back({.label = label, .row = stopped_ || is_part ? nullptr : &rows_[label]});
    if (!stopped_ && events_.size() < kMaxTraceEvents) {
      open_.back().event = events_.size();
      events_.push_back({label, {}});
    }
    open_.back().start = Clock::now();
  }

  void read(const Tensor& input) override {
    const std::optional<size_t> event = open_.back().event;
    if (!event) return;
    std::vector<int64_t>& shapes = events_[*event].shapes;
    shapes.push_back(input.dim());
    shapes.insert(shapes.end(), input.shape().begin(), input.shape().end());
  }

  void leave(Device device) noexcept override {
    const Open scope = open_.back();
    open_.pop_back();
    if (stopped_ && scope.row == nullptr && !scope.event) return;
    if (device.is_cuda() && device.index() < cuda_device_count()) backend_of(device).wait();
    const Clock::duration length = Clock::now() - scope.start;
    if (!open_.empty()) open_.back().inner += scope.row != nullptr ? length : scope.inner;
    if (scope.row != nullptr) {
      ++scope.row->calls;
      scope.row->seconds += seconds_of(length);
      scope.row->self_seconds += seconds_of(length - scope.inner);
    }
    if (scope.event) {
      events_[*scope.event].start = scope.start;
      events_[*scope.event].length = length;
    }
  }

 private:
  friend class Profiler;

  struct Open {
    Label label;
    ProfileRow* row;  // Null for a part, and after the stop.
    std::optional<size_t> event{};
    Clock::time_point start{};
    Clock::duration inner{};  // Of the rows inside it.
  };

  Clock::time_point started_ = Clock::now();
  std::optional<Clock::time_point> stopped_;
  std::vector<Open> open_;
  std::map<Label, ProfileRow> rows_;
  std::vector<Event> events_;
};

Profiler::Profiler() : recorder_(std::make_unique<Recorder>()) {}

Profiler::~Profiler() = default;

void Profiler::stop() {
  if (!recorder_->stopped_) recorder_->stopped_ = Clock::now();
}

std::vector<ProfileRow> Profiler::rows() const {
  std::vector<ProfileRow> rows;
  for (const auto& [label, row] : recorder_->rows_) {
    if (row.calls > 0) rows.push_back({label.text(), row.calls, row.seconds, row.self_seconds});
  }
  std::ranges::stable_sort(rows, std::greater(), &ProfileRow::self_seconds);
  return rows;
}

std::string Profiler::table(size_t row_limit) const {
  constexpr double kMilliseconds = 1e3;
  const std::vector<ProfileRow> all = rows();
  const double elapsed = seconds_of(recorder_->stopped_.value_or(Clock::now()) - recorder_->started_);
  const auto share = [&](double seconds) {
    return fmt::format("{:10.3f}{:7.1f}%", seconds * kMilliseconds, elapsed > 0 ? 100 * seconds / elapsed : 0);
  };
  std::string text = fmt::format("{:>10}{:>8}{:>11}{:>9}  {}\n", "self ms", "self", "total ms", "calls", "name");
  double in_ops = 0;
  double in_others = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const auto& [name, calls, seconds, self_seconds] = all[i];
    in_ops += self_seconds;
    if (i >= row_limit) {
      in_others += self_seconds;
    } else {
      text += fmt::format("{}{:11.3f}{:9}  {}\n", share(self_seconds), seconds * kMilliseconds, calls, name);
    }
  }
  if (all.size() > row_limit) text += fmt::format("{}{:22}({} more)\n", share(in_others), "", all.size() - row_limit);
  return text + fmt::format("{}{:22}(outside ops)\n", share(elapsed - in_ops), "");
}

void Profiler::export_chrome_trace(const std::string& path) const {
  io::OutputFile file({"export_chrome_trace", path});
  file.write(R"({"traceEvents": [)");
  const char* separator = "\n";
  for (const Event& event : recorder_->events_) {
    if (event.start == Clock::time_point{}) continue;  // It has not ended.
    file.write(std::exchange(separator, ",\n"));
    file.write(trace_entry(event, recorder_->started_).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  file.write("\n]}\n");
  file.commit();
}

struct RecordFunction::Section {
  Device device;
  Observed observed;

  explicit Section(const std::string& name) : observed(lasting_name(name), Phase::section, device) {}
};

RecordFunction::RecordFunction(const std::string& name)
    : section_(innermost_observer != nullptr ? std::make_unique<Section>(name) : nullptr) {}

RecordFunction::~RecordFunction() = default;

}  // namespace reel
