#pragma once
#include <cstdint>

namespace reel {

/// What a loss makes of its rows' values.
enum class LossReduction : uint8_t { none, mean, sum };

}  // namespace reel
