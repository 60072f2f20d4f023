// The tensor handle. Its methods forward to the free functions of ops/, which document them.
#pragma once
#include <reel/core/axis.h>
#include <reel/core/error.h>
#include <reel/core/scalar.h>
#include <reel/core/tensor_impl.h>

#include <optional>

namespace REEL_PUBLIC reel {

class Index;
class IndexList;
class Indexed;
class Operand;

namespace detail {
/// Whether this thread is recording a captured step.
extern REEL_THREAD_LOCAL bool is_capturing;
}  // namespace detail

/// A slice's bound that is left out.
inline constexpr std::nullopt_t None = std::nullopt;

struct BackwardOptions {
  bool retain_graph = false;  ///< Keep the saved tensors, so that backward can run through this graph again.
  bool create_graph = false;  ///< Record the backward pass, for higher derivatives. Implies `retain_graph`.
};

/// A counted handle to a strided array. Copying the handle shares the tensor, and `const` applies to the handle, not
/// to the elements. Every method of an empty handle but `defined` throws.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) noexcept : impl_(std::move(impl)) {}
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) { other.tell_watchers(Event::copied); }
  Tensor(Tensor&& other) noexcept : impl_(other.give_up()) {}
  ~Tensor() { tell_watchers(Event::emptied); }

  /// Assigning to a variable rebinds the handle.
  Tensor& operator=(const Tensor& other) & noexcept { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) & noexcept {
    if (!is_same(other)) tell_watchers(Event::assigned);
    impl_ = other.give_up();
    return *this;
  }
  /// Assigning to a temporary writes its elements, as in `x[1] = row`. Throws if no other tensor would see them.
  Tensor& operator=(const Tensor& value) &&;
  Tensor& operator=(const Scalar& value) &&;

  bool defined() const noexcept { return static_cast<bool>(impl_); }
  /// Whether two handles are to one tensor.
  bool is_same(const Tensor& other) const noexcept { return impl_.get() == other.impl_.get(); }
  /// Whether two tensors lie in one block of memory, even if in different parts of it.
  bool shares_memory(const Tensor& other) const;

  const Shape& shape() const& { return impl().layout.shape; }
  const Strides& strides() const& { return impl().layout.strides; }
  /// A temporary gives copies, which outlive it in `for (int64_t size : x[0].shape())`.
  Shape shape() const&& { return shape(); }
  Strides strides() const&& { return strides(); }
  /// Throws for a size that is a symbol, as `numel` does.
  int64_t size(Axis axis) const;
  int64_t dim() const { return shape().rank(); }
  int64_t numel() const { return impl().numel >= 0 ? impl().numel : known("numel", impl().numel); }
  DType dtype() const { return impl().dtype; }
  Device device() const { return impl().device; }
  bool is_contiguous() const { return impl().is_contiguous; }
  /// Whether this stands for a value of a `Program`.
  bool is_placeholder() const { return impl().is_placeholder; }

  /// The address of the first element, on the tensor's device. Writes through it escape the version check. Throws in a
  /// captured step.
  void* data_ptr() const {
    if (impl().is_placeholder || detail::is_capturing) [[unlikely]]
      check_data_ptr();
    return impl().data;
  }
  /// The same for Reel's own kernel calls, which a captured step may make.
  void* address() const {
    if (detail::is_capturing) [[unlikely]]
      tell_recorder();
    return impl().data;
  }

  /// The only element, converted to `T`. Throws if that would wrap or drop an imaginary part. Waits for the GPU.
  template <Element T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>);
    return value;
  }

  // Copies and casts. `to` and `contiguous` return this very tensor if nothing has to change.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  Tensor to(Device device, DType dtype) const;
  Tensor clone() const;
  Tensor contiguous() const;

  // Indexing, by NumPy's rules, except that integers apply before index arrays. Integers, slices, `None` and `Ellipsis`
  // give a view; bools and tensors give a copy.
  template <Integer T>
  Tensor operator[](T position) const {
    return at(to_position(position));
  }
  Indexed operator[](const Index& item) const;
#ifdef __cpp_multidimensional_subscript
  template <class... Items>
    requires(sizeof...(Items) > 1)
  Indexed operator[](const Items&... items) const;
#endif
  Indexed index(IndexList items) const;
  /// Writes `value`, broadcast and cast, to those elements. Of repeated targets the last wins, and only it gets a
  /// gradient; with `accumulate`, all are added to what is there.
  const Tensor& index_put_(IndexList items, const Operand& value, bool accumulate = false) const;

  // Views.
  Tensor select(Axis axis, int64_t position) const;
  Tensor slice(Axis axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step = 1) const;
  Tensor narrow(Axis axis, int64_t start, int64_t length) const;
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(Axis first = 0, Axis last = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(Axis axis) const;
  Tensor unsqueeze(Axis axis) const;
  Tensor transpose(Axis first, Axis second) const;
  Tensor permute(const Shape& axes) const;
  Tensor expand(const Shape& shape) const;

  // The ops that people chain.
  Tensor abs() const;
  Tensor square() const;
  Tensor sqrt() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor pow(const Operand& exponent) const;
  Tensor matmul(const Tensor& other) const;
  Tensor sum() const;
  Tensor sum(const Axes& axes, bool keepdims = false) const;
  Tensor mean() const;
  Tensor mean(const Axes& axes, bool keepdims = false) const;
  Tensor max() const;
  Tensor max(const Axes& axes, bool keepdims = false) const;
  Tensor min() const;
  Tensor min(const Axes& axes, bool keepdims = false) const;
  Tensor argmax() const;
  Tensor argmax(Axis axis, bool keepdims = false) const;
  Tensor any() const;
  Tensor all() const;

  // Writes in place. The argument is broadcast, and acts as if copied first where it overlaps this tensor.
  // A write through a view reaches the gradient of its base.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(const Scalar& value) const;
  const Tensor& zero_() const { return fill_(0); }
  const Tensor& add_(const Operand& other) const;
  const Tensor& sub_(const Operand& other) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  const Tensor& operator+=(const Operand& other) const { return add_(other); }
  const Tensor& operator-=(const Operand& other) const { return sub_(other); }
  const Tensor& operator*=(const Operand& other) const { return mul_(other); }
  const Tensor& operator/=(const Operand& other) const { return div_(other); }

  // Gradients.
  /// Makes this a tracked leaf, or with `false` stops tracking a leaf.
  const Tensor& requires_grad_(bool on = true) const;
  bool requires_grad() const;
  /// Whether this was not made by a recorded op.
  bool is_leaf() const;
  /// The same memory, untracked.
  Tensor detach() const;
  /// Adds to the gradient of every leaf that this value came from. Without a seed it must have one element.
  void backward(const Tensor& seed = {}, BackwardOptions options = {}) const;
  void backward(BackwardOptions options) const { backward({}, options); }
  /// The gradient so far, or zeros if none has arrived. Only leaves and tensors told to `retain_grad` have one.
  Tensor grad() const;
  bool has_grad() const;
  void retain_grad() const;
  /// Calls `hook(gradient)` in each backward pass that reaches this tensor, once that gradient is complete. A hook that
  /// returns a tensor replaces the gradient with it. The result's `remove()` ends the calls.
  template <class Hook>
  auto register_hook(Hook hook) const {
    return add_hook(*this, std::move(hook));
  }

  /// For Reel's own layers.
  TensorImpl& impl() const {
    if (!impl_) throw_empty("tensor");
    return *impl_;
  }
  [[noreturn]] static void throw_empty(const char* op);
  [[noreturn]] static void throw_placeholder(const char* op);

 private:
  Tensor at(int64_t position) const;
  int64_t known(const char* op, int64_t size) const;
  void check_data_ptr() const;
  void tell_recorder() const;

  // What happens to this variable, which a captured step or a checkpoint that refers to its tensor may need to know.
  enum class Event : uint8_t { copied, assigned, emptied };
  void tell_watchers(Event event) const noexcept {
    if (impl_ && impl_->watcher_count() != 0) [[unlikely]]
      report(event);
  }
  [[gnu::cold]] void report(Event event) const noexcept;
  Ref<TensorImpl> give_up() noexcept {
    tell_watchers(Event::emptied);
    return std::move(impl_);
  }
  void read_item(void* value, DType dtype) const;

  Ref<TensorImpl> impl_;
};

/// The values as NumPy lays them out, with only the edges of more than 1000; then the dtype and device.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

/// An argument of an elementwise op: a tensor or a number. It only refers to the tensor, so never keep one.
/// A temporary tensor that nothing else shares gives its memory to the result, and is left an empty handle.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Tensor&& tensor) : tensor_(&tensor), temporary_(&tensor) {}
  Operand(const Scalar& value) : scalar_(value) {}
  template <Number T>
  Operand(T value) : scalar_(value) {}

  bool is_tensor() const { return tensor_ != nullptr; }
  const Tensor& tensor() const { return *tensor_; }
  const Scalar& scalar() const { return *scalar_; }
  /// The tensor if it is a temporary, else null.
  Tensor* temporary() const { return temporary_; }
  DType dtype() const { return is_tensor() ? tensor().dtype() : scalar().dtype(); }

 private:
  const Tensor* tensor_ = nullptr;
  Tensor* temporary_ = nullptr;
  std::optional<Scalar> scalar_;
};

/// An `Operand` that must be a tensor.
class Input : public Operand {
 public:
  Input(const Tensor& tensor) : Operand(tensor) {}
  Input(Tensor&& tensor) : Operand(std::move(tensor)) {}
};

}  // namespace reel
