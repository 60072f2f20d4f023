#include <reel/autograd/grad_mode.h>
#include <reel/core/fail.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/derivatives.h>
#include <reel/ops/gradients.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

using Tensors = std::vector<Tensor>;

// A function's value at tracked copies of its inputs, so that its other uses of the same tensors count as constants.
struct Point {
  GradMode mode{true};
  Tensors inputs;
  Tensor value;

  Point(const char* name, const OfTensors& function, const Tensors& given, bool create_graph) {
    for (const Tensor& x : given) {
      if (!x.defined()) Tensor::throw_empty(name);
      if (!is_inexact(x.dtype())) {
        fail<TypeError>(name, "input {} is {}, which has no derivatives", inputs.size(), name_of(x.dtype()));
      }
      inputs.push_back(create_graph && x.requires_grad() ? x.clone() : x.detach().requires_grad_());
    }
    value = function(inputs);
    if (!value.defined()) fail<ValueError>(name, "the function returned an empty handle");
    if (value.is_placeholder()) fail<Error>(name, "a Program cannot record this; use grad");
  }

  void check_real(const char* name) const {
    bool is_real = !is_complex(value.dtype());
    for (const Tensor& x : inputs) is_real = is_real && !is_complex(x.dtype());
    if (!is_real) fail<TypeError>(name, "not defined for complex numbers; use their real and imaginary parts, or jvp");
  }
};

// Zeros if `y` is not tracked.
Tensors pull_back(const Tensor& y, const Tensors& inputs, const Tensor& seed, bool create_graph) {
  if (y.requires_grad()) return grad(y, inputs, {.seed = seed, .retain_graph = true, .create_graph = create_graph});
  Tensors gradients;
  for (const Tensor& x : inputs) gradients.push_back(zeros_like(x));
  return gradients;
}

Tensors jacobian_of(const Tensor& y, const Tensors& inputs, bool create_graph) {
  Tensors blocks;
  for (const Tensor& x : inputs) blocks.push_back(zeros(x.shape().with_new(0, y.numel()), x.dtype(), x.device()));
  for (int64_t row = 0; y.requires_grad() && row < y.numel(); ++row) {
    const Tensor seed = zeros({y.numel()}, y.dtype(), y.device());
    seed[row] = 1;
    const Tensors gradients = pull_back(y, inputs, reshape(seed, y.shape()), create_graph);
    for (size_t i = 0; i < inputs.size(); ++i) blocks[i][row] = gradients[i];
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = y.shape();
    for (const int64_t size : inputs[i].shape()) shape.push_back(size);
    blocks[i] = reshape(blocks[i], shape);
  }
  return blocks;
}

OfTensors of_first(const OfTensor& function) {
  return [&](const Tensors& inputs) { return function(inputs[0]); };
}

}  // namespace

Tensors jacobian(const OfTensors& function, const Tensors& inputs, bool create_graph) {
  const Point point("jacobian", function, inputs, create_graph);
  point.check_real("jacobian");
  return jacobian_of(point.value, point.inputs, create_graph);
}

std::vector<Tensors> hessian(const OfTensors& function, const Tensors& inputs, bool create_graph) {
  const Point point("hessian", function, inputs, create_graph);
  point.check_real("hessian");
  if (point.value.numel() != 1) {
    fail<ValueError>("hessian", "the function returned shape {}; reduce it to one number",
                     to_string(point.value.shape()));
  }
  std::vector<Tensors> blocks;
  for (const Tensor& slope : pull_back(point.value, point.inputs, {}, true)) {
    blocks.push_back(jacobian_of(slope, point.inputs, create_graph));
  }
  return blocks;
}

// A backward pass is linear in its seed, and the backward pass of that is the forward derivative.
ValueAndTangent jvp(const OfTensors& function, const Tensors& inputs, const Tensors& v, bool create_graph) {
  if (v.size() != inputs.size()) fail<ValueError>("jvp", "there are {} vectors for {} inputs", v.size(), inputs.size());
  for (size_t i = 0; i < v.size(); ++i) {
    if (!v[i].defined() || !inputs[i].defined()) Tensor::throw_empty("jvp");
    if (v[i].shape() != inputs[i].shape()) {
      fail<ValueError>("jvp", "vector {} has shape {}, but its input has {}", i, to_string(v[i].shape()),
                       to_string(inputs[i].shape()));
    }
  }
  const Point point("jvp", function, inputs, create_graph);
  Tensor tangent = zeros_like(point.value);
  if (point.value.requires_grad()) {
    const Tensor seed = zeros_like(point.value).requires_grad_();
    const Tensors gradients = pull_back(point.value, point.inputs, seed, true);
    for (size_t i = 0; i < v.size(); ++i) {
      tangent = std::move(tangent) + pull_back(gradients[i], {seed}, v[i], create_graph)[0];
    }
  }
  return {create_graph ? point.value : point.value.detach(), tangent};
}

Tensor jacobian(const OfTensor& function, const Tensor& x, bool create_graph) {
  return jacobian(of_first(function), Tensors{x}, create_graph)[0];
}

Tensor hessian(const OfTensor& function, const Tensor& x, bool create_graph) {
  return hessian(of_first(function), Tensors{x}, create_graph)[0][0];
}

ValueAndTangent jvp(const OfTensor& function, const Tensor& x, const Tensor& v, bool create_graph) {
  return jvp(of_first(function), Tensors{x}, Tensors{v}, create_graph);
}

}  // namespace reel
