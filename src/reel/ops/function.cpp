#include <reel/autograd/autocast.h>
#include <reel/autograd/grad_mode.h>
#include <reel/core/class_name.h>
#include <reel/core/scoped.h>
#include <reel/ops/creation.h>
#include <reel/ops/function.h>
#include <reel/ops/tape.h>

#include <algorithm>

namespace reel {
namespace {

using Tensors = std::vector<Tensor>;

// One result of a function, or without a number something else that the function computed and saved.
class ResultNode final : public Node {
 public:
  static void attach_to(const Tensor& tensor, Node& function, std::optional<size_t> result) {
    Ref<ResultNode> node = make_ref<ResultNode>(result);
    node->inputs()[0] = Ref<Node>::share(&function);
    attach(std::move(node), tensor.impl());
  }

  explicit ResultNode(std::optional<size_t> result) : Node("result", 1), result_(result) {}

  void backward(Backward& pass) override {
    if (!result_) {
      fail<Error>(inputs()[0]->name(),
                  "a second derivative needs that of a saved tensor that is neither an argument nor a result; compute "
                  "it in backward from those, or detach() it there if it is constant");
    }
    pass.pass_for_result(*result_);
  }

 private:
  std::optional<size_t> result_;
};

std::optional<size_t> position_of(const Tensor& x, const Tensors& among) {
  const auto found = std::ranges::find_if(among, [&](const Tensor& other) { return other.is_same(x); });
  return found != among.end() ? std::optional<size_t>(found - among.begin()) : std::nullopt;
}

}  // namespace

class FunctionNode final : public Node {
 public:
  FunctionNode(std::unique_ptr<FunctionContext> context, const Tensors& arguments, const Tensors& results)
      : Node(context->name_, arguments.size()), context_(std::move(context)) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (context_->wanted_[i]) inputs()[i] = Ref<Node>::share(node_of(arguments[i].impl()));
    }
    for (const Tensor& result : results) results_.push_back({result.shape(), result.dtype(), result.device()});
    for (const Tensor& x : std::exchange(context_->to_save_, {})) {
      const bool is_made_here = x.defined() && is_inexact(x.dtype()) && !position_of(x, arguments);
      saved_.push_back({SavedTensor(is_made_here ? x.detach() : x), is_made_here, position_of(x, results)});
    }
  }

  void backward(Backward& pass) override {
    const Tensors gradients = pull_back(pass);
    if (gradients.size() != inputs().size()) {
      fail<ValueError>(name(), "backward returned {} gradients for {} tensor arguments; use an empty handle for none",
                       gradients.size(), inputs().size());
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!pass.wants(i) || !gradients[i].defined()) continue;
      if (!sizes::fits(pass.input(i).shape, gradients[i].shape())) {
        fail<ValueError>(name(), "backward returned shape {} as the gradient of tensor argument {}, of shape {}",
                         to_string(gradients[i].shape()), i, to_string(pass.input(i).shape));
      }
      pass.pass(i, gradients[i]);
    }
  }

  void release_saved() noexcept override {
    for (Saved& entry : saved_) entry.tensor.release();
  }

 private:
  struct Saved {
    SavedTensor tensor;
    bool is_made_here;
    std::optional<size_t> result;
  };

  Tensors pull_back(Backward& pass) {
    Tensors gradients;
    for (size_t i = 0; i < results_.size(); ++i) {
      Tensor gradient = pass.take_for_result(i);
      const auto& [shape, dtype, device] = results_[i];
      gradients.push_back(gradient.defined() ? own(std::move(gradient)) : zeros(shape, dtype, device));
    }
    Tensors tensors;
    for (const Saved& entry : saved_) {
      tensors.push_back(entry.tensor.get(*this));
      if (!entry.is_made_here || !is_recording) continue;
      tensors.back() = tensors.back().detach();
      ResultNode::attach_to(tensors.back(), *this, entry.result);
    }
    // Threads that go through one graph at once share the user's object.
    const std::lock_guard lock(mutex_);
    const Scoped with_saved(context_->saved_, std::move(tensors));
    for (size_t i = 0; i < inputs().size(); ++i) context_->wanted_[i] = pass.wants(i);
    const Autocast as_in_forward(autocast_);
    return context_->pull_back(gradients);
  }

  std::unique_ptr<FunctionContext> context_;
  std::vector<Spec> results_;
  std::vector<Saved> saved_;
  std::optional<DType> autocast_ = autocast_dtype();
  std::recursive_mutex mutex_;
};

Tensor FunctionContext::saved(size_t index) const {
  if (index >= saved_.size()) {
    fail<IndexError>(name_, "saved({}) is out of range: backward has {} tensors from save_for_backward", index,
                     saved_.size());
  }
  return saved_[index];
}

bool FunctionContext::needs_input_grad(size_t input) const {
  if (input >= wanted_.size()) {
    fail<IndexError>(name_, "needs_input_grad({}) is out of range for {} tensor arguments", input, wanted_.size());
  }
  return wanted_[input];
}

const char* FunctionContext::name_of(const std::type_info& type) { return lasting_name(class_name(type)); }

bool FunctionContext::is_deferred(const Tensors& inputs) { return must_defer(inputs); }

Tensors FunctionContext::record(const char* name, const Tensors& inputs, const Sizes& sizes, const Again& again) {
  if (!again)
    fail<TypeError>(name, "a Program keeps a copy of each argument, and one of these is a span or cannot be copied");
  return defer(
      name, Effect::none,
      [](const Again& call, const Tensors& values, const Sizes& numbers) { return call(values, numbers); }, again,
      inputs, sizes);
}

Tensors FunctionContext::call(const char* name, std::unique_ptr<FunctionContext> context, const Tensors& inputs,
                              const std::function<Tensors()>& forward) {
  const Device device;
  const Observed observed(name, Phase::forward, device);
  context->name_ = name;
  std::vector<uint64_t> versions;
  bool from_tracked = false;
  for (const Tensor& x : inputs) {
    context->wanted_.push_back(is_recording && x.defined() && current_node(name, x) != nullptr);
    versions.push_back(x.defined() ? x.impl().storage->version() : 0);
    if (!x.defined()) continue;
    observed.read(x);
    from_tracked = from_tracked || context->wanted_.back() || (is_recording && x.impl().tracking.from_tracked);
  }
  Tensors results = [&] {
    const NoGrad guard;
    return forward();
  }();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (context->wanted_[i] && inputs[i].impl().storage->version() != versions[i]) {
      fail<Error>(name, "forward wrote to its tracked tensor argument {}; write to a clone", i);
    }
  }
  for (const Tensor& result : results) {
    if (!result.defined()) fail<ValueError>(name, "forward returned an empty handle");
    observed.made(result);
  }

  const bool is_tracked = std::ranges::contains(context->wanted_, true);
  const Ref<Node> node = is_tracked ? make_ref<FunctionNode>(std::move(context), inputs, results) : Ref<FunctionNode>();
  for (size_t i = 0; i < results.size(); ++i) {
    // A write to a result must not reach an argument or another result behind the tape's back.
    const auto overlaps = [&](const Tensor& x) { return x.defined() && x.shares_memory(results[i]); };
    const bool is_shared =
        std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(std::span(results).first(i), overlaps);
    results[i] = is_shared ? results[i].detach().clone() : results[i].detach();
    if (node && is_inexact(results[i].dtype())) {
      ResultNode::attach_to(results[i], *node, i);
    } else {
      results[i].impl().tracking.from_tracked = from_tracked;
    }
  }
  return results;
}

}  // namespace reel
