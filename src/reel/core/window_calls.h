// The kernel calls of convolution and pooling. The terms of calls.h hold.
#pragma once
#include <reel/core/calls.h>

namespace reel {

struct ConvolutionCall {};

struct UnfoldCall {};

struct PoolCall {};

struct PoolGradientCall {};

}  // namespace reel
