#include <reel/autograd/engine.h>
#include <reel/autograd/grad_mode.h>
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
  explicit Accumulator(Node& node) : node_(&node) {}

  Node& node() const { return *node_; }

  void add(const EngineOps& ops, Tensor&& gradient) {
    if (!conforms(gradient, node_->output())) gradient = ops.conform(std::move(gradient), node_->output());
    count_term(ops);
    total_ = total_.defined() ? ops.add(std::move(total_), std::move(gradient)) : std::move(gradient);
  }

  void add(const EngineOps& ops, const Tensor& values, const Placement& placement) {
    count_term(ops);
    total_ = placement.add_to(std::move(total_), values, node_->output());
  }

  Tensor take(const EngineOps& ops) {
    return total_.dtype() == node_->output().dtype ? std::move(total_)
                                                   : ops.conform(std::move(total_), node_->output());
  }

 private:
  // Two 16-bit terms are rounded once in any case. From the third on, the sum is kept in float32.
  void count_term(const EngineOps& ops) {
    if (++terms_ != 3) return;
    const Spec& spec = node_->output();
    const DType wide = accumulation_dtype(spec.dtype);
    if (wide != spec.dtype) total_ = ops.conform(std::move(total_), {spec.shape, wide, spec.device});
  }

  Node* node_;
  Tensor total_;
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
    Tensor gradient;
  };

  Engine(const EngineOps& ops, const Route* route) : ops_(ops), route_(route) {}

  bool wants(const Node* node) const { return node != nullptr && (route_ == nullptr || route_->includes(*node)); }

  template <class... Term>
  void pass(Node& node, Term&&... term) {
    pending_.try_emplace(node.number(), node).first->second.add(ops_, std::forward<Term>(term)...);
  }

  // Returns the gradients of the targets, or without a route those of the nodes with sinks.
  std::vector<Arrival, pool::Allocator<Arrival>> run(Node& root, Tensor seed, BackwardOptions options) {
    std::vector<Arrival, pool::Allocator<Arrival>> arrivals;
    pass(root, std::move(seed));
    while (!pending_.empty()) {
      Node& node = pending_.begin()->second.node();
      Tensor gradient = pending_.begin()->second.take(ops_);
      pending_.erase(pending_.begin());

      if (route_ != nullptr ? route_->ends_at(node) : node.sink() != nullptr) arrivals.push_back({&node, gradient});
      if (std::ranges::none_of(node.inputs(), [&](const Ref<Node>& input) { return wants(input.get()); })) continue;
      Backward step(*this, node, std::move(gradient));
      node.backward(step);
      if (!options.retain_graph && !options.create_graph) node.release_saved();
    }
    return arrivals;
  }

 private:
  const EngineOps& ops_;
  const Route* route_;
  NodeMap<Accumulator> pending_;
};

bool Backward::wants(size_t input) const { return engine_.wants(node_.inputs()[input].get()); }

void Backward::pass(size_t input, Tensor gradient) { engine_.pass(*node_.inputs()[input], std::move(gradient)); }

void Backward::pass(size_t input, const Tensor& values, const Placement& placement) {
  engine_.pass(*node_.inputs()[input], values, placement);
}

void run_backward(const EngineOps& ops, Node& root, Tensor seed, BackwardOptions options) {
  const GradMode mode(options.create_graph);
  for (Engine::Arrival& arrival : Engine(ops, nullptr).run(root, std::move(seed), options)) {
    Tensor gradient = std::move(arrival.gradient);
    arrival.node->sink()->receive([&](Tensor& total) {
      total = ops.own(total.defined() ? ops.add(std::move(total), std::move(gradient)) : std::move(gradient));
    });
  }
}

std::vector<Tensor> run_grad(const EngineOps& ops, Node& root, Tensor seed, std::span<Node* const> targets,
                             BackwardOptions options) {
  const GradMode mode(options.create_graph);
  const Route route(root, targets);
  NodeMap<Tensor> arrived;
  for (Engine::Arrival& arrival : Engine(ops, &route).run(root, std::move(seed), options)) {
    arrived[arrival.node->number()] = ops.own(std::move(arrival.gradient));
  }
  std::vector<Tensor> gradients;
  gradients.reserve(targets.size());
  for (const Node* const target : targets) gradients.push_back(arrived[target->number()]);
  return gradients;
}

}  // namespace reel
