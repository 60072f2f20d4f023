// Connects the engine to the ops that it needs, and holds Tensor's methods about gradients.
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/gradients.h>
#include <reel/ops/op.h>
#include <reel/ops/reduction.h>
#include <reel/ops/rows.h>
#include <reel/ops/tape.h>
#include <reel/ops/view.h>

#include <algorithm>

namespace reel {
namespace {

Tensor conform(Tensor&& gradient, const Spec& spec) {
  const Shape& shape = gradient.shape();
  if (shape == spec.shape) return gradient.to(spec.device, spec.dtype);
  const int added = shape.rank() - spec.shape.rank();
  Shape broadcast_axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis < added || spec.shape[axis - added] != shape[axis]) broadcast_axes.push_back(axis);
  }
  // A wide input gets a wide sum, even if it met a 16-bit tensor.
  const bool widens = is_floating(gradient.dtype()) && size_of(gradient.dtype()) < size_of(spec.dtype);
  const Tensor summed = sum(widens ? gradient.to(spec.dtype) : gradient, Axes(broadcast_axes));
  return (summed.shape() == spec.shape ? summed : reshape(summed, spec.shape)).to(spec.device, spec.dtype);
}

constexpr EngineOps kEngineOps{
    .conform = conform,
    .add = [](Tensor&& total, Tensor&& more) { return std::move(total) + std::move(more); },
    .add_rows = add_rows,
    .own = own,
};

// Where a backward pass from `output` starts; null if every gradient is zero.
Node* root_of(const char* op, const Tensor& output) {
  Node* const root = current_node(op, output);
  const TensorImpl& impl = output.impl();
  if (root == nullptr && !impl.tracking.from_tracked && !(impl.base && impl.base->tracking.from_tracked)) {
    fail<Error>(op,
                "the value does not come from a tracked tensor; call requires_grad_() on the inputs first, and compute "
                "it outside NoGrad");
  }
  return root;
}

Tensor seed_for(const char* op, const Tensor& output, const Tensor& seed) {
  if (!seed.defined()) {
    if (!sizes::match(element_count(output), 1) || is_complex(output.dtype())) {
      fail<ValueError>(op, "a {} value of shape {} needs a seed; pass one, or reduce it to one real number",
                       name_of(output.dtype()), to_string(output.shape()));
    }
    return ones_like(output);
  }
  if (!sizes::match(seed.shape(), output.shape())) {
    fail<ValueError>(op, "the seed has shape {}, but the value has {}", to_string(seed.shape()),
                     to_string(output.shape()));
  }
  if (is_complex(seed.dtype()) && !is_complex(output.dtype()))
    fail<TypeError>(op, "a real value cannot take a complex seed");
  return seed;
}

Sink& sink_or_throw(const char* op, const Tensor& x) {
  const bool is_tracked = current_node(op, x) != nullptr;
  Sink* const sink = sink_of(x.impl());
  if (sink == nullptr) {
    fail<Error>(op, "{}",
                is_tracked ? "the tensor is not a leaf; call retain_grad() on it before backward"
                           : "the tensor is not tracked; call requires_grad_() on it first");
  }
  return *sink;
}

void clear_gradients(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (!x.defined()) Tensor::throw_empty("zero_grad");
  }
  for (const Tensor& x : tensors) {
    if (Sink* const sink = sink_of(x.impl())) sink->clear();
    if (Sink* const sink = frozen_sink_of(x.impl())) sink->clear();
  }
}

std::vector<Tensor> deferred_grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) Tensor::throw_empty("grad");
    if (inputs[i].is_placeholder() ? !is_inexact(inputs[i].dtype()) : !inputs[i].requires_grad()) {
      fail<Error>("grad", "input {} is neither tracked nor a floating or complex placeholder", i);
    }
  }
  // A program may take several gradients through one graph.
  const auto call = [](const Tensor& y, const std::vector<Tensor>& xs, const Tensor& seed, bool create_graph) {
    return grad(y, xs, {seed, true, create_graph});
  };
  return defer("grad", Effect::differentiate, call, output, inputs, options.seed, options.create_graph);
}

}  // namespace

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options) {
  if (must_defer(output)) return deferred_grad(output, inputs, options);
  if (in_shape_pass()) {
    seed_for("grad", output, options.seed);
    std::vector<Tensor> gradients(inputs.size());
    std::ranges::transform(inputs, gradients.begin(), zeros_like);
    return gradients;
  }
  Node* const root = root_of("grad", output);
  std::vector<Node*> targets;
  for (const Tensor& input : inputs) {
    targets.push_back(current_node("grad", input));
    if (targets.back() == nullptr) {
      fail<Error>("grad", "input {} is not tracked; call requires_grad_() on it before computing the output",
                  targets.size() - 1);
    }
  }
  for (const Tensor& input : inputs) {  // These refuse a gradient, which would otherwise be lost.
    if (const Sink* const sink = sink_of(input.impl())) {
      for (const Ref<Object>& node : sink->former_nodes) targets.push_back(static_cast<Node*>(node.get()));
    }
  }
  std::vector<Tensor> gradients(inputs.size());
  if (root != nullptr) {
    gradients = run_grad(kEngineOps, *root, seed_for("grad", output, options.seed), targets,
                         {options.retain_graph, options.create_graph});
    gradients.resize(inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
    // A gradient that happens to be constant can still be differentiated: to zero.
    if (options.create_graph) gradients[i].impl().tracking.from_tracked = true;
  }
  return gradients;
}

void zero_grad(const std::vector<Tensor>& tensors) { clear_gradients(tensors); }

void zero_grad(std::initializer_list<Tensor> tensors) { clear_gradients(tensors); }

void Tensor::backward(const Tensor& seed, BackwardOptions options) const {
  if (defined() && is_placeholder())
    fail<Error>("backward", "the value is a placeholder; fetch grad(value, inputs) instead");
  if (Node* const root = root_of("backward", *this))
    run_backward(kEngineOps, *root, seed_for("backward", *this, seed), options);
}

const Tensor& Tensor::requires_grad_(bool on) const {
  // `grad` can be asked for the gradient of any placeholder.
  if (requires_grad() == on || is_placeholder()) return *this;
  TensorImpl& self = impl();
  if (!on && !self.tracking.is_leaf) fail<Error>("requires_grad_", "only a leaf can stop being tracked; use detach()");
  if (on && !is_inexact(dtype())) {
    fail<TypeError>("requires_grad_", "only floating and complex tensors have gradients, not {}", name_of(dtype()));
  }
  if (on) {
    drop_base(self);
    Node::make_leaf(self);
  } else {
    Node::freeze(self);
  }
  return *this;
}

bool Tensor::requires_grad() const { return current_node("requires_grad", *this) != nullptr; }

bool Tensor::is_leaf() const { return impl().tracking.is_leaf || !requires_grad(); }

Tensor Tensor::detach() const {
  if (recorder != nullptr) recorder->using_tensor(*this);
  if (must_defer(*this)) [[unlikely]]
    return defer("detach", Effect::none, [](const Tensor& x) { return x.detach(); }, *this);
  return make_alias(*this);
}

Tensor Tensor::grad() const {
  const Tensor total = sink_or_throw("grad", *this).with_total([&](Gradient& gradient) {
    gradient.densify(kEngineOps, node_of(impl())->output());
    return gradient.dense;
  });
  return total.defined() ? total : zeros_like(*this);
}

bool Tensor::has_grad() const {
  Sink* const sink = sink_of(impl());
  return sink != nullptr && sink->with_total([](const Gradient& gradient) { return !gradient.empty(); });
}

void Tensor::retain_grad() const {
  if (!requires_grad()) fail<Error>("retain_grad", "the tensor is not tracked");
  Node::keep_gradient(impl());
}

}  // namespace reel
