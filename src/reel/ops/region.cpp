#include <reel/autograd/grad_mode.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/reduction.h>
#include <reel/ops/region.h>

#include <mutex>

namespace reel {

bool Region::is_frame_of(const Tensor& whole) const {
  for (int axis = 0; axis < frame_.rank(); ++axis) {
    if (frame_.shape[axis] > 1 && whole.strides()[axis] != frame_.strides[axis]) return false;
  }
  return true;
}

Tensor Region::copy_into_frame(const Tensor& whole) const {
  Tensor framed = allocate_strided(frame_, whole.dtype(), whole.device());
  copy_elements(framed, whole);
  return framed;
}

Tensor Region::writable(Tensor& whole) const {
  return is_frame_of(whole) && claim(whole) ? reuse(whole) : copy_into_frame(whole);
}

Tensor Region::window(const Tensor& framed) const {
  return make_view(framed, [&] {
    return Layout{part_.shape, part_.strides, framed.impl().layout.offset + part_.offset - frame_.offset};
  });
}

Tensor Region::add_to(Tensor&& total, const Tensor& values, const Spec& spec) const {
  const Operand term(values);
  Op op("slice_gradient", total.defined() ? Operand(total) : Operand(0), term);
  op.record(
      [](Backward& pass, const Ref<const Region>& region) {
        if (pass.wants(1)) pass.pass(1, region->take_from(pass.grad()).clone());
        if (pass.wants(0)) pass.pass(0, pass.last_grad());
      },
      Ref<const Region>::share(this));

  if (!total.defined()) {
    Tensor result = allocate_strided(frame_, spec.dtype, spec.device);
    if (part_.numel() != result.numel()) fill_elements(result, 0);
    copy_elements(window(result), values);
    return op.finish(std::move(result));
  }
  Tensor result = writable(total);
  {
    const Tensor part = window(result);
    const Operand old(part);
    write_formula<2>(op, Formula::add, part.dtype(), part, {&old, &term}, Target::fresh);
  }
  return op.finish(std::move(result));
}

Tensor Region::take_from(const Tensor& whole) const {
  Op op("slice", whole);
  op.record(pass_into_region, Ref<const Region>::share(this));
  return op.finish(window(is_frame_of(whole) ? whole : copy_into_frame(whole)));
}

Tensor Region::erase_from(Tensor&& whole) const {
  Op op("erase_slice", whole);
  op.record([](Backward& pass, const Ref<const Region>& region) { pass.pass(0, region->erase_from(pass.last_grad())); },
            Ref<const Region>::share(this));
  Tensor result = writable(whole);
  fill_elements(window(result), 0);
  return op.finish(std::move(result));
}

void refresh_view(TensorImpl& view) {
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!is_stale(view)) return;
  const GradMode mode(true);
  const Tensor base(Ref<TensorImpl>::share(view.base.get()));
  // An expanded view passes the sums over its repeats.
  Layout part = view.layout;
  std::vector<int64_t> repeated;
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.strides[axis] != 0 || part.shape[axis] <= 1) continue;
    part.shape[axis] = 1;
    repeated.push_back(axis);
  }
  Op op("view", base);
  op.record(
      [](Backward& pass, const Ref<const Region>& region, const std::vector<int64_t>& axes) {
        pass.pass(0, axes.empty() ? pass.grad() : sum(pass.grad(), axes, true), *region);
      },
      Ref<const Region>(make_ref<Region>(view.base->layout, part)), repeated);
  op.finish_write(Tensor(Ref<TensorImpl>::share(&view)));
  __atomic_store_n(&view.tracking.rewrites, view.base->tracking.rewrites, __ATOMIC_RELEASE);
}

}  // namespace reel
