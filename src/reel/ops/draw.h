// The streams that random ops take their draws from.
#pragma once
#include <reel/core/calls.h>

#include <optional>
#include <vector>

namespace reel {

/// Each call of a random op takes one draw, whatever its size or device.
Draw next_draw();

/// Until the end of the scope, this thread's draws repeat those in `draws` and leave the stream alone. Past the end of
/// `draws` they are new, and are added to it.
class DrawLog {
 public:
  explicit DrawLog(std::vector<Draw>& draws);
  DrawLog(const DrawLog&) = delete;
  DrawLog& operator=(const DrawLog&) = delete;
  ~DrawLog();

 private:
  friend Draw next_draw();
  static Draw next_of(DrawLog* log);

  std::vector<Draw>& draws_;
  size_t taken_ = 0;
  DrawLog* outer_;
};

/// Until the end of the scope, this thread's draws follow from `seed` alone, and neither its stream nor a log sees
/// them.
class SideStream {
 public:
  explicit SideStream(uint64_t seed);
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  ~SideStream();

 private:
  std::optional<Draw> outer_stream_;
  DrawLog* outer_log_;
};

}  // namespace reel
