// Where the time goes, op by op.
#pragma once
#include <reel/core/macros.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace REEL_PUBLIC reel {

struct ProfileRow {
  std::string name;  ///< An op, "OP backward" for its gradient rule, or a section.
  int64_t calls = 0;
  double seconds = 0;       ///< With the rows inside it, as a section has.
  double self_seconds = 0;  ///< Without them.
};

/// Times the ops and gradient rules of the thread that made it, until `stop` or its end. Each op waits for the GPU, so
/// that a kernel's time counts for the op that launched it.
class Profiler {
 public:
  /// A trace holds this many events at most, the first ones. The rows count them all.
  static constexpr size_t kMaxTraceEvents = 1'000'000;

  [[nodiscard]] Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// By `self_seconds`, the largest first.
  std::vector<ProfileRow> rows() const;
  /// The first `row_limit` of those as aligned text, with the rest summed in one line.
  std::string table(size_t row_limit = 20) const;
  /// Writes each call with the shapes of its inputs, as JSON for Perfetto or chrome://tracing.
  void export_chrome_trace(const std::string& path) const;

 private:
  class Recorder;
  std::unique_ptr<Recorder> recorder_;
};

/// Names a stretch of the program for a `Profiler`, until the end of the scope.
class RecordFunction {
 public:
  [[nodiscard]] explicit RecordFunction(const std::string& name);
  RecordFunction(const RecordFunction&) = delete;
  RecordFunction& operator=(const RecordFunction&) = delete;
  ~RecordFunction();

 private:
  struct Section;
  std::unique_ptr<Section> section_;
};

}  // namespace reel
