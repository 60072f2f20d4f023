#include <reel/core/fail.h>
#include <reel/core/make_tensor.h>

#include <algorithm>

namespace reel {

void TensorImpl::destroy() noexcept {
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
  return shape()[axis.value()];
}

void detail::throw_bad_shape(const char* op, const Shape& shape) {
  const bool is_negative = std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
  fail<ValueError>(op, "the shape {} {}", to_string(shape), is_negative ? "has a negative size" : "is too large");
}

Shape infer_shape(const char* op, const Shape& shape, int64_t count) {
  const auto free_axis = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  const bool has_free_axis = free_axis < shape.rank();
  if (std::ranges::count(shape, -1) > 1) fail<ValueError>(op, "the shape {} has more than one -1", to_string(shape));
  Strides unused;
  const int64_t fixed = lay_out(op, has_free_axis ? shape.with(free_axis, 1) : shape, unused);
  if (has_free_axis && fixed == 0 && count == 0) {
    fail<ValueError>(op, "the -1 in {} could be any size, since another is 0", to_string(shape));
  }
  if (has_free_axis ? fixed == 0 || count % fixed != 0 : fixed != count) {
    fail<ValueError>(op, "{} elements do not fit the shape {}", count, to_string(shape));
  }
  return has_free_axis ? shape.with(free_axis, count / fixed) : shape;
}

Tensor allocate_strided(const Layout& layout, DType dtype, Device device) {
  const auto [first, last] = layout.numel() == 0 ? Layout::Extent{0, -1} : layout.extent();
  Tensor result = detail::make_impl(nullptr, dtype, device);
  TensorImpl& impl = result.impl();
  impl.storage = Storage::allocate(device, (last - first + 1) * size_of(dtype)).leak();
  impl.layout = layout;
  impl.layout.offset -= first;
  detail::locate(impl);
  return result;
}

void replace_contents(const Tensor& x, const Tensor& contents) {
  TensorImpl& impl = x.impl();
  drop_base(impl);
  const Ref<Storage> old = Ref<Storage>::adopt(std::exchange(impl.storage, contents.impl().storage));
  impl.storage->retain();
  impl.layout = contents.impl().layout;
  detail::locate(impl);
}

}  // namespace reel
