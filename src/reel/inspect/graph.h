// Draws the tape.
#pragma once
#include <reel/core/tensor.h>

#include <string>
#include <utility>
#include <vector>

namespace REEL_PUBLIC reel {

/// The recorded ops and the leaves behind `root`, with their shapes, as text for Graphviz's `dot`. Tensors among
/// `names`, such as a module's `named_parameters()`, are labelled.
std::string to_graphviz(const Tensor& root, const std::vector<std::pair<std::string, Tensor>>& names = {});

}  // namespace reel
