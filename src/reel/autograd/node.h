// The tape: one node per recorded op, linked to the nodes of its inputs.
#pragma once
#include <reel/autograd/sink.h>
#include <reel/core/tensor.h>

#include <array>
#include <span>
#include <vector>

namespace reel {

class Backward;
class Hooks;

/// What `is_grad_enabled` returns.
extern REEL_THREAD_LOCAL bool is_recording;
/// What `autocast_dtype` returns.
extern REEL_THREAD_LOCAL std::optional<DType> narrow_dtype;
/// Whether this thread is running a function for the second time, for `recompute`. Side effects are then left out.
extern REEL_THREAD_LOCAL bool is_recomputing;

/// A node has one output. Its number is greater than those of its inputs, so descending order is a valid order for
/// backward, and the same one on every run. A plain Node, with no inputs, stands for a leaf.
class Node : public Object {
 public:
  static constexpr size_t kInlineInputs = 3;

  Node(const char* name, size_t input_count);

  const char* name() const { return name_; }
  uint64_t number() const { return number_; }
  const Spec& output() const { return output_; }
  /// Null for an input that is not tracked.
  std::span<Ref<Node>> inputs() { return inputs_; }
  Sink* sink() const { return sink_.get(); }
  /// Null if none was ever added.
  Hooks* hooks() const;

  /// Passes the output's gradient on to the inputs. Throws unless a rule overrides it.
  virtual void backward(Backward& pass);
  /// Frees what was saved for `backward`.
  virtual void release_saved() noexcept {}

  /// Makes this the origin of `tensor`, and takes over the tensor's sink from its former node.
  static void attach(Ref<Node> node, TensorImpl& tensor);
  /// Starts to track a tensor. One that was frozen gets its node and its gradient back.
  static void make_leaf(TensorImpl& tensor);
  /// Stops tracking a leaf. Its gradient is set aside, and nothing is added to it meanwhile.
  static void freeze(TensorImpl& leaf);
  /// Has the gradient of `tensor`, which must be tracked, kept from now on.
  static void keep_gradient(TensorImpl& tensor);
  /// The hooks on the present value of `tensor`, which must be tracked.
  static Hooks& hooks_of(TensorImpl& tensor);

 private:
  const char* name_;
  uint64_t number_;
  std::span<Ref<Node>> inputs_;
  std::array<Ref<Node>, kInlineInputs> few_inputs_;
  std::vector<Ref<Node>> many_inputs_;
  Ref<Sink> sink_;
  Ref<Object> hooks_;
  Spec output_;
};

inline Node* node_of(const TensorImpl& tensor) { return static_cast<Node*>(tensor.tracking.node.get()); }

/// The sink of a leaf or of a tensor that retains its gradient; else null.
inline Sink* sink_of(const TensorImpl& tensor) {
  return tensor.tracking.gradient && tensor.tracking.node ? node_of(tensor)->sink() : nullptr;
}
/// The sink of a leaf that is frozen; else null.
Sink* frozen_sink_of(const TensorImpl& tensor);

}  // namespace reel
