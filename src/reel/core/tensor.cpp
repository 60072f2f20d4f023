#include <reel/core/fail.h>
#include <reel/core/make_tensor.h>

#include <algorithm>

namespace reel {

void TensorImpl::destroy() noexcept {
  tracking.gradient = {};  // The sink refers to this tensor until it is closed.
  if (!base) Ref<Storage>::adopt(storage);
  this->~TensorImpl();
  pool::free(this, sizeof(TensorImpl));
}

void Tensor::throw_empty(const char* op) {
  fail<ValueError>(op, "the tensor is an empty handle: it was never assigned, or was moved from");
}

int64_t Tensor::size(Axis axis) const {
  if (axis.value() < -dim() || axis.value() >= dim()) {
    fail<IndexError>("size", "axis {} is out of range for shape {}", axis.value(), to_string(shape()));
  }
  return known("size", shape()[axis.value()]);
}

int64_t Tensor::known(const char* op, int64_t size) const {
  if (size >= 0) return size;
  const int64_t resolved = sizes::Solver::of(size, size).resolved(size);
  if (resolved < 0) {
    fail<ValueError>(op, "{} is not known until the program runs (the shape is {}); pass on entries of shape() instead",
                     sizes::text(size), to_string(shape()));
  }
  return resolved;
}

void Tensor::throw_placeholder(const char* op) {
  fail<Error>(op, "the tensor is a placeholder, which has no value; fetch it with Program::run");
}

REEL_THREAD_LOCAL bool detail::is_capturing = false;

void Tensor::check_data_ptr() const {
  if (is_placeholder()) throw_placeholder("data_ptr");
  refuse_in_capture(
      "reaches a tensor's memory on the host, which a replay would skip; use ops, or do it outside the step");
}

void Tensor::tell_recorder() const {
  if (recorder != nullptr) recorder->using_tensor(*this);
}

void detail::throw_bad_shape(const char* op, const Shape& shape) {
  const bool is_negative = std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
  fail<ValueError>(op, "the shape {} {}", to_string(shape), is_negative ? "has a negative size" : "is too large");
}

Shape infer_shape(const char* op, const Shape& shape, int64_t count) {
  const auto free_axis = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  const bool has_free_axis = free_axis < shape.rank();
  if (std::ranges::count(shape, -1) > 1) fail<ValueError>(op, "the shape {} has more than one -1", to_string(shape));
  const int64_t fixed = sizes::count(op, has_free_axis ? shape.with(free_axis, 1) : shape);
  if (has_free_axis && fixed == 0 && count == 0) {
    fail<ValueError>(op, "the -1 in {} could be any size, since another is 0", to_string(shape));
  }
  const int64_t free = has_free_axis && fixed != 0 ? sizes::floor_divide(count, fixed) : 1;
  if (!sizes::match(sizes::multiply(op, fixed, free), count) || (has_free_axis && fixed == 0)) {
    fail<ValueError>(op, "{} elements do not fit the shape {}", sizes::text(count), to_string(shape));
  }
  return has_free_axis ? shape.with(free_axis, free) : shape;
}

Tensor view_of_placeholder(const Tensor& x, const Shape& shape) {
  Tensor view = make_alias(x);
  TensorImpl& impl = view.impl();
  impl.is_placeholder = true;
  impl.is_contiguous = true;
  impl.numel = sizes::count("Program", shape);
  impl.layout = {shape, shape};
  for (int axis = 0; axis < shape.rank(); ++axis) impl.layout.strides[axis] = 0;
  return view;
}

namespace {

// On a storage that just holds the layout. `make_storage` is told its size, and how far in the first element lies.
template <class MakeStorage>
Tensor make_fitted(const Layout& layout, DType dtype, Device device, const MakeStorage& make_storage) {
  const auto [first, last] = layout.numel() == 0 ? Layout::Extent{layout.offset, layout.offset - 1} : layout.extent();
  Tensor result = detail::make_impl(nullptr, dtype, device);
  TensorImpl& impl = result.impl();
  impl.layout = layout;
  impl.layout.offset -= first;
  impl.storage = make_storage((last - first + 1) * size_of(dtype), impl.layout.offset * size_of(dtype)).leak();
  detail::locate(impl);
  return result;
}

}  // namespace

Tensor allocate_strided(const Layout& layout, DType dtype, Device device) {
  return make_fitted(layout, dtype, device,
                     [&](int64_t bytes, int64_t /*start*/) { return Storage::allocate(device, bytes); });
}

Tensor make_borrowed(void* data, const Layout& layout, DType dtype, Device device, Ref<Object> lender) {
  return make_fitted(layout, dtype, device, [&](int64_t bytes, int64_t start) {
    return Storage::borrow({static_cast<char*>(data) - start, bytes}, std::move(lender));
  });
}

bool Tensor::shares_memory(const Tensor& other) const {
  return impl().storage == other.impl().storage ||
         (impl().storage->meets(*other.impl().storage) && device() == other.device());
}

void replace_contents(const Tensor& x, const Tensor& contents) {
  TensorImpl& impl = x.impl();
  drop_base(impl);
  const Ref<Storage> old = Ref<Storage>::adopt(std::exchange(impl.storage, contents.impl().storage));
  impl.storage->retain();
  impl.layout = contents.impl().layout;
  impl.dtype = contents.dtype();
  impl.device = contents.device();
  detail::locate(impl);
}

}  // namespace reel
