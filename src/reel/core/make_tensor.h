// Makes tensors over new or shared memory, and tells when memory may be reused.
#pragma once
#include <reel/core/size.h>
#include <reel/core/storage.h>
#include <reel/core/tensor.h>

namespace reel {
namespace detail {

// Everything but the layout and what follows from it.
inline Tensor make_impl(Storage* storage, DType dtype, Device device) {
  auto* const impl = new (pool::allocate(sizeof(TensorImpl))) TensorImpl;
  impl->dtype = dtype;
  impl->device = device;
  impl->storage = storage;
  return Tensor(Ref<TensorImpl>::adopt(impl));
}

inline void locate(TensorImpl& impl) {
  impl.numel = impl.layout.numel();
  impl.is_contiguous = impl.layout.is_contiguous();
  // The offset of an empty tensor need not lie inside its storage.
  impl.data = impl.storage->data() + (impl.numel == 0 ? 0 : impl.layout.offset * size_of(impl.dtype));
}

[[noreturn]] void throw_bad_shape(const char* op, const Shape& shape);

}  // namespace detail

/// Sets row-major strides and returns the number of elements. Throws for a negative size, and for sizes whose
/// product (with 0 taken as 1) comes near overflow, so that nothing need check an existing tensor's again.
inline int64_t lay_out(const char* op, const Shape& shape, Strides& strides) {
  constexpr int64_t kMaxElements = int64_t{1} << 58;
  strides.resize(shape.rank());
  int64_t stride = 1;
  bool is_empty = false;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    if (shape[axis] == 0) {
      is_empty = true;
    } else if (shape[axis] < 0 || __builtin_mul_overflow(stride, shape[axis], &stride) || stride > kMaxElements) {
      detail::throw_bad_shape(op, shape);
    }
  }
  return is_empty ? 0 : stride;
}

/// `shape` with its -1, if it has one, set so that it holds `count` elements. Throws if it cannot hold just those.
Shape infer_shape(const char* op, const Shape& shape, int64_t count);

/// A contiguous, uninitialized tensor.
inline Tensor allocate(const char* op, const Shape& shape, DType dtype, Device device) {
  Tensor result = detail::make_impl(nullptr, dtype, device);
  TensorImpl& impl = result.impl();
  impl.layout.shape = shape;
  impl.numel = lay_out(op, shape, impl.layout.strides);
  impl.is_contiguous = true;
  impl.storage = Storage::allocate(device, impl.numel * size_of(dtype)).leak();
  impl.data = impl.storage->data();
  return result;
}

/// An uninitialized tensor with the shape and strides of `layout`.
Tensor allocate_strided(const Layout& layout, DType dtype, Device device);

/// A tensor on memory that is not Reel's, whose first element is at `data`. The layout's offset is ignored. `lender`,
/// which may be null, is dropped with the last tensor on that memory.
Tensor make_borrowed(void* data, const Layout& layout, DType dtype, Device device, Ref<Object> lender);

/// A placeholder of another shape for the memory of the placeholder `x`. Its strides are 0.
Tensor view_of_placeholder(const Tensor& x, const Shape& shape);

/// An untracked tensor on the memory of `x`, with the layout that `make_layout()` returns. It is built in place.
template <class MakeLayout>
Tensor make_view(const Tensor& x, const MakeLayout& make_layout) {
  TensorImpl& source = x.impl();
  if (source.is_placeholder) [[unlikely]]
    return view_of_placeholder(x, make_layout().shape);
  Tensor result = detail::make_impl(source.storage, source.dtype, source.device);
  TensorImpl& impl = result.impl();
  // An empty integer tensor may be given other memory by `replace_contents`, so its views count their own.
  if (source.base || source.numel != 0 || is_inexact(source.dtype)) {
    impl.base = source.base ? source.base : TensorImpl::BaseRef::share(&source);
    impl.tracking.rewrites = impl.base->tracking.rewrites;
  } else {
    source.storage->retain();
  }
  new (&impl.layout) Layout(make_layout());
  detail::locate(impl);
  return result;
}

/// An untracked tensor with the memory and layout of `x`, that does not keep `x` or its base alive.
inline Tensor make_alias(const TensorImpl& source) {
  Tensor result = detail::make_impl(source.storage, source.dtype, source.device);
  source.storage->retain();
  TensorImpl& impl = result.impl();
  impl.is_contiguous = source.is_contiguous;
  impl.numel = source.numel;
  impl.data = source.data;
  impl.is_placeholder = source.is_placeholder;
  impl.layout = source.layout;
  return result;
}
inline Tensor make_alias(const Tensor& x) { return make_alias(x.impl()); }

/// Cuts a view loose from its base. It keeps the memory.
inline void drop_base(TensorImpl& impl) {
  if (!impl.base) return;
  impl.storage->retain();
  impl.base = {};
}

/// Whether `x` is the only way to its memory.
inline bool is_unshared(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  return impl.is_unique() && impl.storage->is_unique() && !impl.storage->is_borrowed() &&
         (!impl.base || impl.base->count() == TensorImpl::kViewWeight);
}

/// Whether `x` can become a new result: nothing else sees its memory, and it uses all of that, once. If so, it stops
/// being a view. The caller must have saved for backward first.
inline bool claim(Tensor& x) {
  TensorImpl& impl = x.impl();
  if (!is_unshared(x) || (impl.base && impl.base->numel != impl.numel)) return false;
  if (!impl.is_contiguous && !impl.layout.is_dense()) return false;
  drop_base(impl);
  return true;
}

/// Makes every handle to `x`, which has no views, refer to the memory, layout, dtype and device of `contents`.
void replace_contents(const Tensor& x, const Tensor& contents);

}  // namespace reel
