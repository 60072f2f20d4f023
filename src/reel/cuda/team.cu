#include <reel/cuda/team.h>

namespace reel::cuda {
namespace {

// About as many threads as a large GPU holds at once.
constexpr int64_t kThreadsToFill = 1 << 18;
// Up to this many elements, the largest blocks may finish in one launch what smaller ones would need two for.
constexpr int64_t kLatencyBoundElements = 1 << 20;
// A member waits for memory once per batch. This many waits take as long as one more launch.
constexpr int64_t kBatchesWorthSplitting = 8;
// With fewer batches, a member spends more on combining than on reading.
constexpr int64_t kFewestBatches = 2;
// A member adds its batches one after the other, so this bounds the rounding error.
constexpr int64_t kMostBatches = 128;

int log2_up(int64_t count) { return count <= 1 ? 0 : static_cast<int>(std::bit_width<uint64_t>(count - 1)); }

}  // namespace

TeamPlan::TeamPlan(int64_t lane_count, int64_t lane_length, bool along, int batch, bool may_split)
    : lanes(lane_count), length(lane_length) {
  const int warp_log2 = log2_up(kWarpSize);
  const int usual_log2 = log2_up(kBlockSize);
  const int most_log2 = lanes * length <= kLatencyBoundElements || !may_split ? log2_up(kMostTeamThreads) : usual_log2;
  const int side_by_side_log2 = along ? 0 : std::min(log2_up(lanes), warp_log2);
  const int64_t batches = divide_up(length, batch);

  // Where lanes alone fill the GPU, more members mostly add to the combining. But a contiguous lane needs a warp for
  // coalesced reads, and if large teams keep few lanes in progress, a second pass finds them in the cache.
  int useful_log2 = log2_up(divide_up(kThreadsToFill, lanes));
  if (along) useful_log2 = std::max({useful_log2, warp_log2, log2_up(batches / kFewestBatches)});
  team.size_log2 = std::min({log2_up(batches), useful_log2, most_log2 - side_by_side_log2});
  const int threads_log2 =
      std::max(std::clamp(team.size_log2 + log2_up(lanes), warp_log2, usual_log2), team.size_log2 + side_by_side_log2);
  team.spacing_log2 = along ? 0 : threads_log2 - team.size_log2;
  threads = 1 << threads_log2;
  groups = static_cast<unsigned>(divide_up(lanes, threads >> team.size_log2));

  const int64_t each = divide_up(batches, team.size());
  parts = 1;
  if (may_split && each > kBatchesWorthSplitting) {
    const int64_t filling = std::min(kThreadsToFill / (lanes * team.size()), each / kFewestBatches);
    parts = static_cast<int>(std::max(filling, divide_up(each, kMostBatches)));
  }
}

}  // namespace reel::cuda
