#pragma once
#include <cstdint>

namespace reel {

/// What a loss makes of its rows' values. `batchmean`, the sum over the size of the first axis, is for `kl_div` alone.
enum class LossReduction : uint8_t { none, mean, sum, batchmean };

}  // namespace reel
