// Runs the tape backwards on the calling thread.
#pragma once
#include <reel/autograd/node.h>
#include <reel/autograd/observer.h>

#include <span>
#include <vector>

namespace reel {

/// Where a gradient that covers only part of an input belongs: a slice, say, or some rows.
class Placement : public Object {
 public:
  /// Returns `total` with `values` added, in the memory of `total` if nothing shares it. An empty handle stands for
  /// zeros of `spec`.
  virtual Tensor add_to(Tensor&& total, const Tensor& values, const Spec& spec) const = 0;

  /// How many whole rows the part is, repeats included; nothing if it is of another kind.
  virtual std::optional<int64_t> row_count() const { return std::nullopt; }
  /// If it has a `row_count`: the same gradient as rows.
  virtual Rows as_rows(Tensor&& /*values*/, const Spec& /*spec*/) const { return {}; }
};

class Engine;

/// What a gradient rule sees of the backward pass.
class Backward {
 public:
  Backward(Engine& engine, Node& node, Tensor gradient, const Observed& observed)
      : engine_(engine), node_(node), gradient_(std::move(gradient)), observed_(observed) {}

  Node& node() const { return node_; }
  /// The output's gradient: dense, with the output's shape and dtype.
  const Tensor& grad() const { return gradient_; }
  /// The same, for its last use, which may take its memory.
  Tensor&& last_grad() { return std::move(gradient_); }

  bool wants(size_t input) const;
  /// Of an input that is wanted.
  const Spec& input(size_t input) const { return node_.inputs()[input]->output(); }

  /// Adds to the gradient of a wanted input. The engine undoes broadcasting and promotion.
  void pass(size_t input, Tensor gradient);
  /// Adds `values` to a part of it.
  void pass(size_t input, Tensor values, const Placement& placement);

  /// An op with several results is a node with no output of its own, and one node for each result, which hands its
  /// gradient to its only input by this call.
  void pass_for_result(size_t result);
  /// What that op's rule then gets in place of `grad`: an empty handle if the result had no part in the pass.
  Tensor take_for_result(size_t result);

 private:
  Engine& engine_;
  Node& node_;
  Tensor gradient_;
  const Observed& observed_;
};

/// Adds the gradients to the sinks that `root` leads to. If a rule throws, no sink changes.
void run_backward(const EngineOps& ops, Node& root, Tensor seed, BackwardOptions options);

/// Returns the gradients at `targets`, with an empty handle for each that none reaches. Sinks are left alone.
std::vector<Tensor> run_grad(const EngineOps& ops, Node& root, Tensor seed, std::span<Node* const> targets,
                             BackwardOptions options);

}  // namespace reel
