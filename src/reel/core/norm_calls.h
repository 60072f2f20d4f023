// The kernel calls of normalization and dropout. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

struct NormCall {};

struct NormGradientCall {};

struct DropoutCall {};

}  // namespace reel
