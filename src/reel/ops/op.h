// The gateway that every op passes through. An op reads:
//
//   REEL_DEFER(name, arguments...);   // does nothing unless an argument is a placeholder
//   Op op("name", inputs...);         // checks handles and devices, and sees what is tracked
//   ...                               // checks and the shape rule, through `sizes::`
//   op.record(rule, arguments...);    // does nothing unless an input is tracked
//   Tensor out = op.output(shape, dtype);
//   if (has_data(out)) op.launch(SomeCall{...});
//   return op.finish(std::move(out));
#pragma once
#include <reel/autograd/observer.h>
#include <reel/autograd/rule.h>
#include <reel/core/backends.h>
#include <reel/core/fail.h>
#include <reel/core/make_tensor.h>
#include <reel/ops/trace.h>

namespace reel {

/// Gives a view a node on its base's present one, after a write has replaced that. Readers on several threads may
/// all ask at once.
void refresh_view(TensorImpl& view);

inline bool is_stale(const TensorImpl& tensor) {
  return tensor.base &&
         tensor.base->tracking.rewrites != __atomic_load_n(&tensor.tracking.rewrites, __ATOMIC_ACQUIRE) &&
         !tensor.tracking.is_frozen;
}

class Op {
 public:
  /// An input is a Tensor, or an Operand, which may also be a number or a 0-D CPU tensor beside GPU tensors.
  template <class... Inputs>
    requires(std::is_convertible_v<const Inputs&, Operand> && ...)
  explicit Op(const char* name, const Inputs&... inputs) : name_(name) {
    static_assert(sizeof...(Inputs) <= Node::kInlineInputs);
    (take(inputs), ...);
  }
  /// For any number of tensors, which must outlive the op. Past the first `required`, one may be an empty handle.
  Op(const char* name, std::span<const Tensor> inputs, size_t required) : name_(name), many_inputs_(inputs.data()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < required || inputs[i].defined()) admit(inputs[i], false);
    }
    input_count_ = inputs.size();
  }
  Op(const char* name, const std::vector<Tensor>& inputs) : Op(name, std::span(inputs), inputs.size()) {}
  /// For an op without inputs.
  Op(const char* name, Device device) : name_(name), device_(device) {}

  const char* name() const { return name_; }
  Device device() const { return device_; }

  template <class E, class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> text, const Args&... args) const {
    reel::fail<E>(name_, text, args...);
  }

  /// Checks an axis of a tensor of `rank` axes, and counts it from the front.
  int axis(Axis axis, int64_t rank) const {
    if (axis.value() < -rank || axis.value() >= rank) {
      fail<IndexError>("axis {} is out of range for {} axes", axis.value(), rank);
    }
    return static_cast<int>(axis.value() < 0 ? axis.value() + rank : axis.value());
  }
  /// The same, for ops that treat a 0-D tensor as one element along axis 0.
  int lane_axis(Axis along, const Tensor& x) const { return axis(along, std::max<int64_t>(x.dim(), 1)); }

  void refuse_dtype_unless(bool is_defined, DType dtype) const {
    if (!is_defined) fail<TypeError>("not defined for {}", name_of(dtype));
  }

  void refuse_negative(const char* what, int64_t size) const {
    if (!sizes::at_most(0, size)) fail<ValueError>("the {} {} is negative", what, sizes::text(size));
  }
  /// Refuses a symbol where a Program needs a number, because that `decides` something.
  int64_t known(int64_t size, const char* decides) const {
    if (holds_symbol(size)) fail<ValueError>("{} decides {}, so it cannot be a symbol", sizes::text(size), decides);
    return size;
  }

  /// Whether this op goes on the tape.
  bool is_tracked() const { return is_tracked_; }
  bool wants(size_t input) const { return is_tracked_ && node_at(input) != nullptr; }

  /// Sets the gradient rule, `[](Backward&, arguments...)`. Tensors among the arguments are saved and version-checked.
  /// This comes before anything that may take an input's memory.
  template <class Rule, class... Arguments>
  void record(Rule /*rule*/, const Arguments&... arguments) {
    if (is_tracked_) link(make_ref<RuleNode<Rule, Arguments...>>(name_, input_count_, arguments...));
  }
  /// For a result that is constant almost everywhere.
  void record_zero_gradient() {
    record([](Backward& /*pass*/) {});
  }
  /// `operand` if the gradient of `input` is wanted; otherwise a placeholder, which keeps no memory alive.
  Operand saved_for(size_t input, const Operand& operand) const { return wants(input) ? operand : Operand(0); }

  Tensor output(const Shape& shape, DType dtype) const {
    return in_shape_pass() ? stand_in(shape, dtype) : allocate(name_, shape, dtype, device_);
  }

  template <class Call>
  auto launch(const Call& call) const {
    if (in_shape_pass()) Tensor::throw_placeholder(name_);
    return reel::launch(device_, call);
  }

  /// Shows observers an untracked input that the op was not made with.
  void show_input(const Tensor& input) const { observed_.read(input); }

  /// Puts the untracked `result` on the tape. An integer one only remembers that it came from a tracked tensor.
  Tensor finish(Tensor result) {
    observed_.made(result);
    if (from_tracked_) mark(result);
    return result;
  }
  /// The same for a tensor that the op has written to.
  void finish_write(const Tensor& written) {
    if (from_tracked_) mark(written);
    observed_.made(written);
  }

 private:
  void take(const Tensor& input) { inputs_[input_count_++] = &admit(input, false); }
  void take(const Operand& input) {
    inputs_[input_count_++] = input.is_tensor() ? &admit(input.tensor(), true) : nullptr;
  }

  TensorImpl& admit(const Tensor& input, bool may_be_number) {
    if (!input.defined()) Tensor::throw_empty(name_);
    TensorImpl& impl = input.impl();
    if (impl.is_placeholder) [[unlikely]] {
      if (!in_shape_pass()) Tensor::throw_placeholder(name_);
      return impl;
    }
    if (!may_be_number || !impl.device.is_cpu() || impl.layout.rank() != 0) {
      if (has_device_ && impl.device != device_) throw_mixed_devices(impl.device);
      device_ = impl.device;
      has_device_ = true;
    }
    observed_.read(input);
    if (is_recording) {
      if (is_stale(impl)) refresh_view(impl);
      is_tracked_ = is_tracked_ || impl.tracking.node;
      from_tracked_ = from_tracked_ || is_tracked_ || impl.tracking.from_tracked ||
                      (impl.base && impl.base->tracking.from_tracked && !impl.tracking.is_frozen);
    }
    return impl;
  }

  Node* node_at(size_t input) const {
    if (many_inputs_ != nullptr) return many_inputs_[input].defined() ? node_of(many_inputs_[input].impl()) : nullptr;
    return inputs_[input] != nullptr ? node_of(*inputs_[input]) : nullptr;
  }

  Tensor stand_in(const Shape& shape, DType dtype) const;
  void link(Ref<RecordedNode> node);
  void mark(const Tensor& result);
  [[noreturn]] void throw_mixed_devices(Device other) const;

  const char* name_;
  Device device_;
  bool has_device_ = false;
  bool is_tracked_ = false;
  bool from_tracked_ = false;
  size_t input_count_ = 0;
  std::array<const TensorImpl*, Node::kInlineInputs> inputs_{};
  const Tensor* many_inputs_ = nullptr;
  Ref<RecordedNode> node_;
  Observed observed_{name_, Phase::forward, device_};
};

/// The rule of an op whose gradient is that of its result, once the engine has undone broadcasts and casts.
inline constexpr auto pass_through = [](Backward& pass) { pass.pass(0, pass.last_grad()); };

inline Buffer buffer_of(const Tensor& x) { return {x.address(), x.dtype()}; }

/// A contiguous tensor seen along `axis`.
inline Lanes lanes_of(const Op& op, const Shape& shape, int axis) {
  if (shape.empty()) return {1, 1, 1};
  return {sizes::product(op.name(), shape, 0, axis), shape[axis],
          sizes::product(op.name(), shape, axis + 1, shape.rank())};
}

}  // namespace reel
