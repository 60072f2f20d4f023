#include <reel/ops/op.h>

namespace reel {

Tensor Op::stand_in(const Shape& shape, DType dtype) const {
  sizes::count(name_, shape);
  return Placeholder::make(*shape_pass, shape, dtype);
}

void Op::link(Ref<RecordedNode> node) {
  for (size_t input = 0; input < input_count_; ++input) node->inputs()[input] = Ref<Node>::share(node_at(input));
  node_ = std::move(node);
}

void Op::mark(const Tensor& result) {
  TensorImpl& impl = result.impl();
  if (!is_tracked_ || !is_inexact(impl.dtype)) {
    impl.tracking.from_tracked = true;
    return;
  }
  if (!node_) link(make_ref<RecordedNode>(name_, input_count_));
  node_->keep_result(result);
  Node::attach(std::move(node_), impl);
}

void Op::throw_mixed_devices(Device other) const {
  fail<ValueError>("the tensors are on both {} and {}; move one with to()", to_string(device_), to_string(other));
}

}  // namespace reel
