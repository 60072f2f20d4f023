#include <reel/autograd/grad_mode.h>
#include <reel/autograd/hooks.h>
#include <reel/autograd/node.h>
#include <reel/core/fail.h>

namespace reel {

REEL_THREAD_LOCAL bool is_recording = true;
REEL_THREAD_LOCAL bool is_recomputing = false;

bool is_grad_enabled() { return is_recording; }

GradMode::GradMode(bool enabled) : was_enabled_(std::exchange(is_recording, enabled)) {}

GradMode::~GradMode() { is_recording = was_enabled_; }

namespace {

uint64_t next_number() {
  static constinit uint64_t count = 0;
  return REEL_SINGLE_THREADED ? ++count : __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
}

// Held by the tensor alone. A recorded gradient leads back to the node that holds its sink, and closing the sink
// when the tensor dies is what breaks that cycle.
class SinkOwner final : public Object {
 public:
  explicit SinkOwner(Ref<Sink> sink) : sink_(std::move(sink)) {}
  ~SinkOwner() override { sink_->close(); }

  Sink* sink() const { return sink_.get(); }

  Ref<Object> frozen_node;  // Of a leaf that is frozen, which graphs from before still lead to.

 private:
  Ref<Sink> sink_;
};

SinkOwner* sink_owner_of(const TensorImpl& tensor) { return static_cast<SinkOwner*>(tensor.tracking.gradient.get()); }

}  // namespace

Sink* frozen_sink_of(const TensorImpl& tensor) {
  return tensor.tracking.gradient && !tensor.tracking.node ? sink_owner_of(tensor)->sink() : nullptr;
}

void Node::freeze(TensorImpl& leaf) {
  Tracking& tracking = leaf.tracking;
  sink_of(leaf)->set_frozen(true);
  sink_owner_of(leaf)->frozen_node = std::move(tracking.node);
  tracking.is_leaf = false;
}

void Node::make_leaf(TensorImpl& tensor) {
  Tracking& tracking = tensor.tracking;
  if (Sink* const sink = frozen_sink_of(tensor)) {
    sink->set_frozen(false);
    tracking.node = std::move(sink_owner_of(tensor)->frozen_node);
  } else {
    attach(make_ref<Node>("leaf", 0), tensor);
    keep_gradient(tensor);
  }
  tracking.is_leaf = true;
  tracking.from_tracked = tracking.is_frozen = false;
}

Node::Node(const char* name, size_t input_count) : name_(name), number_(next_number()) {
  if (input_count > kInlineInputs) many_inputs_.resize(input_count);
  inputs_ = {input_count > kInlineInputs ? many_inputs_.data() : few_inputs_.data(), input_count};
}

void Node::backward(Backward& /*pass*/) { fail<Error>(name_, "this op has no derivative; detach its input or result"); }

void Node::attach(Ref<Node> node, TensorImpl& tensor) {
  node->output_.shape = tensor.layout.shape;
  node->output_.dtype = tensor.dtype;
  node->output_.device = tensor.device;
  if (tensor.tracking.gradient) {
    if (tensor.tracking.node) {
      node->sink_ = std::move(node_of(tensor)->sink_);
    } else {
      tensor.tracking.gradient = {};  // A frozen leaf that takes a tracked value is a leaf no more.
    }
  }
  if (node->inputs_.empty()) node->hooks_ = tensor.tracking.hooks;
  tensor.tracking.node = std::move(node);
}

Hooks* Node::hooks() const { return static_cast<Hooks*>(hooks_.get()); }

Hooks& Node::hooks_of(TensorImpl& tensor) {
  Node& node = *node_of(tensor);
  if (!node.hooks_) node.hooks_ = make_ref<Hooks>();
  if (tensor.tracking.is_leaf) tensor.tracking.hooks = node.hooks_;
  return *node.hooks();
}

void Node::keep_gradient(TensorImpl& tensor) {
  if (tensor.tracking.gradient) return;
  Ref<Sink> sink = make_ref<Sink>(tensor);
  tensor.tracking.gradient = make_ref<SinkOwner>(sink);
  node_of(tensor)->sink_ = std::move(sink);
}

}  // namespace reel
