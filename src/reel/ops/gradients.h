// Asking the tape for gradients. `Tensor::backward` is the other way.
#pragma once
#include <reel/core/tensor.h>

#include <vector>

namespace REEL_PUBLIC reel {

struct GradOptions {
  Tensor seed{};              ///< The gradient of the output. Needed unless that has one real element.
  bool retain_graph = false;  ///< Keep the saved tensors, so that this graph can be differentiated again.
  bool create_graph = false;  ///< Record the pass, so that its results can be differentiated. Implies `retain_graph`.
};

/// The gradient of `output` with respect to each of the tracked `inputs`: zeros for one that it does not depend on.
/// No tensor's own `grad()` changes, and only the ops between the two run.
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options = {});

/// Drops the gradients, so that `has_grad()` is false.
void zero_grad(const std::vector<Tensor>& tensors);
void zero_grad(std::initializer_list<Tensor> tensors);

}  // namespace reel
