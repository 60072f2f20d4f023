#include <reel/core/make_tensor.h>
#include <reel/ops/trace.h>

namespace reel {

REEL_THREAD_LOCAL Trace* shape_pass = nullptr;

Trace& Trace::of(const Deferred& call) {
  struct Finder final : ArgumentVisitor {
    void tensor(Tensor& x) override {
      if (found == nullptr && x.is_placeholder()) found = Placeholder::of(x).trace.get();
    }
    void integer(int64_t& value) override {
      if (found == nullptr) found = find(value);
    }

    Solver* found = nullptr;
  } finder;
  call.visit(finder, nullptr);
  return dynamic_cast<Trace&>(*finder.found);
}

Tensor recorded_beside(const Tensor& x, const Tensor& beside) {
  if (!must_defer(beside) || x.is_placeholder()) return x;
  return defer("read", Effect::read, [](const Tensor& value, const Tensor& /*other*/) { return value; }, x, beside);
}

Tensor Placeholder::make(Trace& trace, const Shape& shape, DType dtype, std::optional<size_t> value) {
  Ref<Placeholder> self = make_ref<Placeholder>();
  self->trace = Ref<Trace>::share(&trace);
  self->value = value;
  char* const element = self->element.data();
  return view_of_placeholder(make_borrowed(element, {}, dtype, Device::cpu(), std::move(self)), shape);
}

const Placeholder& Placeholder::of(const Tensor& x) { return static_cast<Placeholder&>(*x.impl().storage->lender()); }

}  // namespace reel
