#include <reel/autograd/autocast.h>
#include <reel/autograd/engine.h>
#include <reel/autograd/grad_mode.h>
#include <reel/autograd/hooks.h>
#include <reel/core/pool.h>

#include <algorithm>
#include <map>

namespace reel {
namespace {

// By node number, the latest first.
template <class T>
using NodeMap = std::map<uint64_t, T, std::greater<>, pool::Allocator<std::pair<const uint64_t, T>>>;

bool conforms(const Tensor& gradient, const Spec& spec) {
  return gradient.dtype() == spec.dtype && gradient.device() == spec.device && gradient.shape() == spec.shape;
}

// The sum of what a node's consumers have passed to it so far.
class Accumulator {
 public:
  Accumulator(Node& node, bool may_keep_rows) : node_(&node), may_keep_rows_(may_keep_rows) {}

  Node& node() const { return *node_; }

  void add(const EngineOps& ops, Tensor&& gradient) {
    if (!conforms(gradient, spec())) gradient = ops.conform(std::move(gradient), spec());
    Tensor& total = dense_for_next_term(ops, gradient.numel());
    total = total.defined() ? ops.add(std::move(total), std::move(gradient)) : std::move(gradient);
  }

  void add(const EngineOps& ops, Tensor&& values, const Placement& placement) {
    if (const std::optional<int64_t> count = may_keep_rows_ ? placement.row_count() : std::nullopt;
        count > 0 && total_.takes_rows(*count, spec())) {
      return total_.append(placement.as_rows(std::move(values), spec()));
    }
    Tensor& total = dense_for_next_term(ops, values.numel());
    total = placement.add_to(std::move(total), values, spec());
  }

  Gradient take(const EngineOps& ops) {
    Tensor& total = total_.dense;
    if (total.defined() && total.dtype() != spec().dtype) total = ops.conform(std::move(total), spec());
    return std::move(total_);
  }

 private:
  const Spec& spec() const { return node_->output(); }

  // Two 16-bit terms are rounded once in any case. From the third on, the sum is kept in float32. A few small parts of
  // a large gradient, as in each step of a loop over its rows, are not worth the two passes over all of it.
  Tensor& dense_for_next_term(const EngineOps& ops, int64_t elements) {
    constexpr int64_t kFewParts = 8;
    constexpr int64_t kCheapElements = 4096;
    if (!total_.rows.empty()) ++terms_;
    total_.densify(ops, spec());
    Tensor& total = total_.dense;
    if (++terms_ < 3 || total.dtype() == accumulation_dtype(total.dtype())) return total;
    if (terms_ > kFewParts || total.numel() <= std::max(kCheapElements, kFewParts * elements)) {
      total = ops.conform(std::move(total), {spec().shape, float32, spec().device});
    }
    return total;
  }

  Node* node_;
  bool may_keep_rows_;
  Gradient total_;
  int64_t terms_ = 0;
};

// Limits a pass to the nodes that lead to some targets.
class Route {
 public:
  Route(Node& root, std::span<Node* const> targets) {
    uint64_t earliest = root.number();
    for (Node* const target : targets) {
      stops_.insert({target->number(), {.node = target, .is_target = true, .is_useful = true}});
      earliest = std::min(earliest, target->number());
    }
    stops_.insert({root.number(), {.node = &root}});
    for (const auto& [number, stop] : stops_) {  // Inputs are earlier, so the loop comes to them in turn.
      for (const Ref<Node>& input : stop.node->inputs()) {
        if (input && input->number() >= earliest) stops_.insert({input->number(), {.node = input.get()}});
      }
    }
    for (auto entry = stops_.rbegin(); entry != stops_.rend(); ++entry) {
      Stop& stop = entry->second;
      for (const Ref<Node>& input : stop.node->inputs()) stop.is_useful = stop.is_useful || (input && includes(*input));
    }
  }

  bool includes(const Node& node) const {
    const auto found = stops_.find(node.number());
    return found != stops_.end() && found->second.is_useful;
  }
  bool ends_at(const Node& node) const { return stops_.at(node.number()).is_target; }

 private:
  struct Stop {
    Node* node;
    bool is_target = false;
    bool is_useful = false;
  };
  NodeMap<Stop> stops_;
};

}  // namespace

// Nodes are held by plain pointers: the root keeps all of them alive, since releasing never cuts an edge.
class Engine {
 public:
  struct Arrival {
    Node* node;
    Gradient gradient;
  };

  Engine(const EngineOps& ops, const Route* route) : ops_(ops), route_(route) {}

  bool wants(const Node* node) const { return node != nullptr && (route_ == nullptr || route_->includes(*node)); }

  template <class... Term>
  void pass(Node& node, Term&&... term) {
    // Rules receive dense gradients, and so does the caller of `grad`; a recorded pass must be made of ops.
    const bool may_keep_rows =
        node.inputs().empty() && route_ == nullptr && !is_recording && is_floating(node.output().dtype);
    pending_.try_emplace(node.number(), node, may_keep_rows).first->second.add(ops_, std::forward<Term>(term)...);
  }

  void pass_for_result(Node& node, size_t result, Tensor&& gradient) {
    pending_.try_emplace(node.number(), node, false);
    Tensor& total = of_results_[{node.number(), result}];
    total = total.defined() ? ops_.add(std::move(total), std::move(gradient)) : std::move(gradient);
  }

  Tensor take_for_result(const Node& node, size_t result) {
    auto entry = of_results_.extract({node.number(), result});
    return entry ? std::move(entry.mapped()) : Tensor{};
  }

  // Returns the gradients of the targets, or without a route those of the nodes with sinks.
  pool::Vector<Arrival> run(Node& root, Tensor seed, BackwardOptions options) {
    pool::Vector<Arrival> arrivals;
    pass(root, std::move(seed));
    while (!pending_.empty()) {
      Node& node = pending_.begin()->second.node();
      Gradient gradient = pending_.begin()->second.take(ops_);
      pending_.erase(pending_.begin());
      const Observed observed(node.name(), Phase::backward, node.output().device);
      if (gradient.dense.defined()) observed.read(gradient.dense);
      if (node.hooks() != nullptr) call_hooks(node, gradient, observed);

      if (route_ != nullptr ? route_->ends_at(node) : node.sink() != nullptr) arrivals.push_back({&node, gradient});
      if (std::ranges::none_of(node.inputs(), [&](const Ref<Node>& input) { return wants(input.get()); })) continue;
      Backward step(*this, node, std::move(gradient.dense), observed);
      node.backward(step);
      if (!options.retain_graph && !options.create_graph) node.release_saved();
    }
    return arrivals;
  }

 private:
  // A hook gets a gradient that shares its memory with no other, so it may write to it.
  void call_hooks(Node& node, Gradient& gradient, const Observed& observed) {
    const Ref<Hooks> hooks = Ref<Hooks>::share(node.hooks());
    if (recorder != nullptr && node.inputs().empty()) {
      recorder->assume([hooks, changes = hooks->changes()] { return hooks->changes() == changes; });
    }
    for (const auto& hook : hooks->list()) {
      gradient.densify(ops_, node.output());
      gradient.dense = (*hook)(ops_.own(std::move(gradient.dense)));
      observed.made(gradient.dense);
    }
  }

  const EngineOps& ops_;
  const Route* route_;
  NodeMap<Accumulator> pending_;
  std::map<std::pair<uint64_t, size_t>, Tensor> of_results_;
};

bool Backward::wants(size_t input) const { return engine_.wants(node_.inputs()[input].get()); }

void Backward::pass(size_t input, Tensor gradient) {
  observed_.made(gradient);
  engine_.pass(*node_.inputs()[input], std::move(gradient));
}

void Backward::pass(size_t input, Tensor values, const Placement& placement) {
  observed_.made(values);
  engine_.pass(*node_.inputs()[input], std::move(values), placement);
}

void Backward::pass_for_result(size_t result) { engine_.pass_for_result(*node_.inputs()[0], result, last_grad()); }

Tensor Backward::take_for_result(size_t result) { return engine_.take_for_result(node_, result); }

void run_backward(const EngineOps& ops, Node& root, Tensor seed, BackwardOptions options) {
  const GradMode mode(options.create_graph);
  const Autocast off(None);
  for (Engine::Arrival& arrival : Engine(ops, nullptr).run(root, std::move(seed), options)) {
    arrival.node->sink()->receive(ops, std::move(arrival.gradient), arrival.node->output());
  }
}

std::vector<Tensor> run_grad(const EngineOps& ops, Node& root, Tensor seed, std::span<Node* const> targets,
                             BackwardOptions options) {
  const GradMode mode(options.create_graph);
  const Autocast off(None);
  const Route route(root, targets);
  NodeMap<Tensor> arrived;
  for (Engine::Arrival& arrival : Engine(ops, &route).run(root, std::move(seed), options)) {
    arrived[arrival.node->number()] = ops.own(std::move(arrival.gradient.dense));
  }
  std::vector<Tensor> gradients;
  gradients.reserve(targets.size());
  for (const Node* const target : targets) gradients.push_back(arrived[target->number()]);
  return gradients;
}

}  // namespace reel
