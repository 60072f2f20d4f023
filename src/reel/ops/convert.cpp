#include <reel/autograd/grad_mode.h>
#include <reel/autograd/hooks.h>
#include <reel/ops/convert.h>
#include <reel/ops/op.h>
#include <reel/ops/rows.h>

namespace reel {
namespace {

// All that can fail, done ahead.
struct Conversion {
  Tensor target, contents;
  Gradient gradient;
  Ref<Node> leaf;
  Tensor former;  // The old contents, with a hook that refuses any gradient.
};

Conversion prepare(const std::string& name, const Tensor& x, Device device, DType dtype) {
  Conversion conversion{x, x.to(device, dtype), stored_gradient(x), make_ref<Node>("leaf", 0), make_alias(x)};
  Gradient& gradient = conversion.gradient;
  if (gradient.dense.defined()) gradient.dense = gradient.dense.to(device, dtype);
  for (Rows& rows : gradient.rows) rows = {rows.index.to(device), rows.values.to(device, dtype)};

  const Ref<Hooks> refusal = make_ref<Hooks>();
  refusal->add([name](const Tensor& /*gradient*/) -> Tensor {
    fail<Error>("backward", "{} has been moved or cast since this value was computed; compute it again", name);
  });
  conversion.former.impl().tracking.hooks = refusal;
  return conversion;
}

// A new node takes over the sink and the hooks. A graph from before keeps the old one, and would lose its gradient
// there.
void commit(Conversion& conversion) {
  replace_contents(conversion.target, conversion.contents);
  TensorImpl& impl = conversion.target.impl();
  if (!impl.tracking.is_leaf) return;
  Ref<Node> old = Ref<Node>::share(node_of(impl));
  Node::attach(std::move(conversion.leaf), impl);
  Node::attach(old, conversion.former.impl());
  Sink& sink = *sink_of(impl);
  std::erase_if(sink.former_nodes, [](const Ref<Object>& node) { return node->is_unique(); });
  sink.former_nodes.emplace_back(std::move(old));
  sink.with_total([&](Gradient& total) { std::swap(total, conversion.gradient); });
}

// A frozen leaf has a node and a gradient too, and is converted as any other.
class Thawed {
 public:
  Thawed() = default;
  Thawed(const Thawed&) = delete;
  Thawed& operator=(const Thawed&) = delete;
  ~Thawed() {
    for (const Tensor& x : leaves_) Node::freeze(x.impl());
  }

  void add_if_frozen(const Tensor& x) {
    if (frozen_sink_of(x.impl()) != nullptr) Node::make_leaf(leaves_.emplace_back(x).impl());
  }

 private:
  std::vector<Tensor> leaves_;
};

}  // namespace

void convert_in_place(std::span<const std::pair<std::string, Tensor>> tensors, std::optional<Device> device,
                      std::optional<DType> dtype) {
  if (dtype && !is_floating(*dtype)) fail<TypeError>("to", "a module takes a floating dtype, not {}", name_of(*dtype));
  const NoGrad guard;
  Thawed thawed;
  std::vector<Conversion> conversions;
  for (const auto& [name, x] : tensors) {
    const Device new_device = device.value_or(x.device());
    const DType new_dtype = is_floating(x.dtype()) ? dtype.value_or(x.dtype()) : x.dtype();
    if (new_device == x.device() && new_dtype == x.dtype()) continue;
    if (x.impl().has_views()) {
      fail<ValueError>("to", "{} has a view, which would be left behind; drop the view, and take it again afterwards",
                       name);
    }
    if (!x.is_leaf()) {
      fail<ValueError>("to", "{} was written to with a tracked value; write to it under NoGrad", name);
    }
    thawed.add_if_frozen(x);
    conversions.push_back(prepare(name, x, new_device, new_dtype));
  }
  for (Conversion& conversion : conversions) commit(conversion);
}

}  // namespace reel
