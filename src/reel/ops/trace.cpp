#include <reel/ops/op.h>

#include <exception>

namespace reel {

Tensor Placeholder::make(Trace& trace, size_t value, const Spec& spec) {
  // The sizes that are numbers are checked as those of any tensor.
  Shape numbers = spec.shape;
  for (int axis = 0; axis < numbers.rank(); ++axis) {
    if (Trace::find(numbers[axis]) == &trace) numbers[axis] = 1;
  }
  Strides strides;
  lay_out("Program", numbers, strides);
  const int64_t count = sizes::product("Program", spec.shape, 0, spec.shape.rank());

  Ref<Placeholder> self = make_ref<Placeholder>();
  self->trace = Ref<Trace>::share(&trace);
  self->value = value;
  char* const element = self->element.data();
  Tensor result = make_borrowed(element, {}, spec.dtype, spec.device, std::move(self));
  TensorImpl& impl = result.impl();
  impl.is_placeholder = true;
  impl.is_contiguous = false;
  impl.numel = count;
  impl.layout.shape = spec.shape;
  for (int axis = 0; axis < strides.rank(); ++axis) impl.layout.strides.push_back(0);
  return result;
}

const Placeholder& Placeholder::of(const Tensor& x) { return static_cast<Placeholder&>(*x.impl().storage->lender()); }

Deferral::Deferral(Trace& of, const char* op)
    : trace(Ref<Trace>::share(&of)), start(of.begin(op)), exceptions(std::uncaught_exceptions()) {}

Deferral::~Deferral() {
  if (std::uncaught_exceptions() > exceptions) trace->roll_back(start);
}

void Op::join(Trace& trace) {
  if (!deferral_) deferral_ = make_ref<Deferral>(trace, name_);
  if (deferral_->trace.get() != &trace) fail<ValueError>("the arguments belong to two different programs");
}

void Op::admit_placeholder(const Tensor& input) {
  join(*Placeholder::of(input).trace);
  if (!has_device_) device_ = input.device();
}

void Op::admit_symbol(int64_t size) {
  if (auto* const trace = dynamic_cast<Trace*>(sizes::Solver::find(size))) join(*trace);
}

std::vector<Tensor> Op::deferred(std::span<const Spec> results, Effect effect) const {
  if (!deferral_->call) throw_not_deferred();
  return deferral_->trace->append(name_, std::move(deferral_->call), results, effect);
}

Tensor Op::deferred(const Shape& shape, DType dtype, Effect effect) const {
  return deferred(std::array{Spec{shape, dtype, device_}}, effect)[0];
}

void Op::throw_not_deferred() const {
  fail<Error>("this needs values, and a placeholder has none; fetch the tensor with Program::run first");
}

}  // namespace reel
