// Whole derivatives of functions of tensors. They work under `NoGrad` too, and change no tensor's own `grad()`.
// With `create_graph` the results can be differentiated in turn; without it they are untracked.
#pragma once
#include <reel/core/tensor.h>

#include <functional>
#include <vector>

namespace REEL_PUBLIC reel {

using OfTensor = std::function<Tensor(const Tensor&)>;
using OfTensors = std::function<Tensor(const std::vector<Tensor>&)>;

/// The derivative of each element of the real `function(x)` by each of `x`: the shape is the result's followed by that
/// of `x`. It takes one backward pass per element of the result.
Tensor jacobian(const OfTensor& function, const Tensor& x, bool create_graph = false);
/// One for each input.
std::vector<Tensor> jacobian(const OfTensors& function, const std::vector<Tensor>& inputs, bool create_graph = false);

/// The second derivatives of a function with one real element: the shape is that of `x`, twice.
Tensor hessian(const OfTensor& function, const Tensor& x, bool create_graph = false);
/// Block [i][j] has the shape of input i followed by that of input j.
std::vector<std::vector<Tensor>> hessian(const OfTensors& function, const std::vector<Tensor>& inputs,
                                         bool create_graph = false);

struct ValueAndTangent {
  Tensor value, tangent;
};

/// `function(x)`, and its Jacobian times `v`, which is shaped as `x`. It takes two backward passes, the second through
/// the first.
ValueAndTangent jvp(const OfTensor& function, const Tensor& x, const Tensor& v, bool create_graph = false);
ValueAndTangent jvp(const OfTensors& function, const std::vector<Tensor>& inputs, const std::vector<Tensor>& v,
                    bool create_graph = false);

}  // namespace reel
