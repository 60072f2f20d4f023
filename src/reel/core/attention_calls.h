// The kernel calls of attention. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

struct AttentionCall {};

struct AttentionGradientCall {};

}  // namespace reel
