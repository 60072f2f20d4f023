// The gateway that every op passes through. An op reads:
//
//   Op op("name", inputs...);                  // checks handles and devices, and sees what is tracked
//   op.defer(this_function, arguments...);     // does nothing unless an input is a placeholder
//   ...                                        // checks and the shape rule, through `sizes::`
//   if (op.is_symbolic()) return op.deferred(shape, dtype);
//   op.record(rule, arguments...);             // does nothing unless an input is tracked
//   Tensor out = op.output(shape, dtype);
//   op.launch(SomeCall{...});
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
  requires(std::is_convertible_v<const Inputs&, Operand>&&...) explicit Op(const char* name, const Inputs&... inputs)
      : name_(name) {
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

  /// Whether this op is recorded in a Program, not run: an input is a placeholder, or a size is a symbol.
  bool is_symbolic() const { return static_cast<bool>(deferral_); }
  /// Takes note of arguments that may be symbols. This comes before `defer`.
  void admit_size(int64_t size) {
    if (sizes::is_symbol(size)) [[unlikely]]
      admit_symbol(size);
  }
  void admit_sizes(const Shape& shape) {
    for (const int64_t size : shape) admit_size(size);
  }
  /// Says how the program is to run this op: as `function(arguments...)`, with values for placeholders and symbols.
  template <class Callable, class... Arguments>
  void defer(Callable function, const Arguments&... arguments) const {
    if (is_symbolic()) [[unlikely]]
      keep_call(function, arguments...);
  }
  /// Records that call, and returns placeholders for what it returns.
  Tensor deferred(const Shape& shape, DType dtype, Effect effect = Effect::none) const;
  std::vector<Tensor> deferred(std::span<const Spec> results, Effect effect = Effect::none) const;
  /// A symbol for one of the results' sizes that depends on values.
  int64_t unknown_size(std::optional<int64_t> bound) const { return deferral_->trace->unknown_size(bound); }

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
    if (is_symbolic()) throw_not_deferred();
    return allocate(name_, shape, dtype, device_);
  }

  template <class Call>
  auto launch(const Call& call) const {
    if (is_symbolic()) throw_not_deferred();
    return reel::launch(device_, call);
  }

  /// Puts the untracked `result` on the tape. An integer one only remembers that it came from a tracked tensor.
  Tensor finish(Tensor result) {
    if (is_symbolic()) [[unlikely]] {
      if (!result.is_placeholder()) throw_not_deferred();
      return result;
    }
    observed_.made(result);
    if (from_tracked_) mark(result);
    return result;
  }
  /// The same for a tensor that the op has written to.
  void finish_write(const Tensor& written) {
    if (is_symbolic()) throw_not_deferred();
    if (from_tracked_) mark(written);
    observed_.made(written);
  }

 private:
  void take(const Tensor& input) { inputs_[input_count_++] = &admit(input, false); }
  void take(const Operand& input) {
    inputs_[input_count_++] = input.is_tensor() ? &admit(input.tensor(), true) : nullptr;
    if (!input.is_tensor()) admit_size(input.scalar().integer());
  }

  TensorImpl& admit(const Tensor& input, bool may_be_number) {
    if (!input.defined()) Tensor::throw_empty(name_);
    TensorImpl& impl = input.impl();
    if (impl.is_placeholder) [[unlikely]] {
      admit_placeholder(input);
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

  template <class Callable, class... Arguments>
  [[gnu::cold, gnu::noinline]] void keep_call(Callable function, const Arguments&... arguments) const {
    using Call = DeferredCall<Callable, decltype(detail::own_argument(arguments))...>;
    deferral_->call = make_ref<Call>(function, detail::own_argument(arguments)...);
  }
  void join(Trace& trace);
  void admit_placeholder(const Tensor& input);
  void admit_symbol(int64_t size);
  [[noreturn]] void throw_not_deferred() const;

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
  Ref<Deferral> deferral_;
  Observed observed_{name_, Phase::forward, device_};
};

/// The rule of an op whose gradient is that of its result, once the engine has undone broadcasts and casts.
inline constexpr auto pass_through = [](Backward& pass) { pass.pass(0, pass.last_grad()); };

inline Buffer buffer_of(const Tensor& x) { return {x.data_ptr(), x.dtype()}; }

/// A contiguous tensor seen along `axis`.
inline Lanes lanes_of(const Op& op, const Shape& shape, int axis) {
  if (shape.empty()) return {1, 1, 1};
  return {sizes::product(op.name(), shape, 0, axis), shape[axis],
          sizes::product(op.name(), shape, axis + 1, shape.rank())};
}

}  // namespace reel
