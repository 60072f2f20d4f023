// A recorded write is "compute, then replace this region": one node on the base of the target.
#include <reel/ops/elementwise.h>
#include <reel/ops/region.h>
#include <reel/ops/write.h>

namespace reel {
namespace {

void check_target(const char* name, const Tensor& target, const Operand& value) {
  check_writable(name, target);
  if (!value.is_tensor()) return;
  if (!value.tensor().defined()) Tensor::throw_empty(name);
  if (!sizes::fits(value.tensor().shape(), target.shape())) {
    fail<ValueError>(name, "the shape {} does not broadcast to the target's {}", to_string(value.tensor().shape()),
                     to_string(target.shape()));
  }
}

void record_write(Op& op, const Tensor& base, const Tensor& target) {
  if (!op.is_tracked()) return;
  if (base.is_same(target)) {
    return op.record([](Backward& pass) {
      if (pass.wants(1)) pass.pass(1, pass.last_grad());
    });
  }
  if (base.impl().layout.repeats()) op.fail<ValueError>("the target is part of an expanded tensor; clone that first");
  op.record(
      [](Backward& pass, const Ref<const Region>& region) {
        // A copy, so that the gradient stays unshared and is erased in place: a write costs its own size.
        if (pass.wants(1)) pass.pass(1, region->take_from(pass.grad()).clone());
        if (pass.wants(0)) pass.pass(0, region->erase_from(pass.last_grad()));
      },
      Ref<const Region>(make_ref<Region>(base.impl().layout, target.impl().layout)));
}

// Whether writing `target` could change an element of `source` before it is read.
bool is_hazard(const Tensor& source, const Tensor& target) {
  return may_overlap(source, target) &&
         (source.impl().storage != target.impl().storage || !source.impl().layout.same_elements(target.impl().layout));
}

}  // namespace

void check_writable(const char* name, const Tensor& target) {
  if (!target.defined()) Tensor::throw_empty(name);
  const TensorImpl& impl = target.impl();
  if (!impl.is_contiguous && impl.layout.repeats()) {
    fail<ValueError>(name, "the target is an expanded view, whose elements share memory; clone it first");
  }
  if (!is_recording) return;
  if ((impl.base ? *impl.base : impl).tracking.is_leaf) {
    fail<Error>(name, "the target is a tracked leaf or a view of one; write to it under NoGrad, or to a clone");
  }
  if (impl.tracking.is_frozen) {
    fail<Error>(name, "the target is a view of a tracked tensor, taken under NoGrad; write to it under NoGrad too");
  }
}

void finish_write(Op& op, const Tensor& target) {
  const Tensor base = base_of(target);
  target.impl().storage->bump_version();
  op.finish_write(base);
  if (op.is_tracked() && is_inexact(base.dtype())) ++base.impl().tracking.rewrites;
}

void assign(const char* name, const Tensor& target, const Operand& value) {
  REEL_DEFER(assign, name, target, value);
  check_target(name, target, value);
  if (!value.is_tensor()) check_fits(name, value.scalar(), target.dtype());
  const Tensor base = base_of(target);
  const Tensor source = value.is_tensor() ? value.tensor().to(target.device()) : Tensor{};
  Op op(name, base, source.defined() ? Operand(source) : value);
  record_write(op, base, target);

  if (!source.defined()) {
    fill_elements(target, value.scalar(), Target::existing);
  } else if (is_hazard(source, target)) {
    copy_elements(target, copy_of(op, source, source.dtype()), Target::existing);
  } else if (!may_overlap(source, target)) {
    copy_elements(target, source, Target::existing);
  }
  finish_write(op, target);
}

void assign_combined(const char* name, const Tensor& target, const Operand& other, Formula formula,
                     Tensor (*compute)(const Operand&, const Operand&)) {
  REEL_DEFER(assign_combined, name, target, other, formula, compute);
  check_target(name, target, other);
  Op op(name, target, other);
  const Operand old(target);
  const DType dtype = formula == Formula::divide ? inexact(common_dtype(old, other)) : common_dtype(old, other);
  op.refuse_dtype_unless(dtype != bool_ || formula != Formula::subtract, dtype);
  if (category(dtype) > category(target.dtype())) {
    op.fail<TypeError>("the {} result does not fit the {} target; cast the target first", name_of(dtype),
                       name_of(target.dtype()));
  }

  if (op.is_tracked()) {
    // What a product or a quotient saves must outlive the write.
    const bool saves = formula == Formula::multiply || formula == Formula::divide;
    const Tensor before = saves && op.wants(1) ? target.clone() : target;
    const bool is_exposed = saves && other.is_tensor() && other.tensor().shares_memory(target);
    return assign(name, target, is_exposed ? compute(before, other.tensor().clone()) : compute(before, other));
  }
  const bool must_copy = other.is_tensor() && is_hazard(other.tensor(), target);
  const Tensor copy = must_copy ? copy_of(op, other.tensor(), other.dtype()) : Tensor{};
  const Operand term = must_copy ? Operand(copy) : other;
  write_formula<2>(op, formula, dtype, target, {&old, &term}, Target::existing);
  finish_write(op, target);
}

}  // namespace reel
