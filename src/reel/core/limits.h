#pragma once

namespace reel {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 16;

}  // namespace reel
