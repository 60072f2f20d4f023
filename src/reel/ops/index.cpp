// Reads and writes through a general index.
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/index_plan.h>
#include <reel/ops/marks.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

#include <algorithm>

namespace reel {
namespace {

[[noreturn]] void refuse_lost_write() {
  fail<Error>("index",
              "the target is part of a temporary copy, so the write would be lost; put the whole index in one "
              "call of index or index_put_, or name the copy first");
}

// What an Indexed was read from.
class Origin final : public Object {
 public:
  // For one that no write can be carried back from.
  Origin() = default;
  Origin(Tensor x, IndexList items) : x_(std::move(x)), items_(items.begin(), items.end()) {}

  void put(const Operand& value) const {
    if (!x_.defined()) refuse_lost_write();
    x_.index_put_(IndexList(items_), value);
  }

 private:
  Tensor x_;
  pool::Vector<Index> items_;
};

bool is_array(const Index& index) {
  return std::holds_alternative<Tensor>(index.item()) || std::holds_alternative<bool>(index.item());
}

Tensor read(const Tensor& x, const IndexPlan& plan) {
  const Tensor& view = plan.view();
  const Tensor mask = plan.only_mask();
  if (!mask.defined() || plan.picking().span < view.dim()) {
    return gather_through(x, view, plan.positions(), plan.picking());
  }
  // A mask over every axis picks single elements, which need no positions unless for the gradient.
  Op op(plan.picking().op, view, mask);
  const Marks marks(op, mask);
  if (op.is_tracked()) op.record(scatter_gradient, marks.positions(), plan.picking());
  return op.finish(marks.compact(view));
}

// Sets masked elements to one value without finding their positions, and so without waiting for the GPU.
bool try_masked_fill(const IndexPlan& plan, const Operand& value) {
  const Tensor& view = plan.view();
  const Tensor mask = plan.only_mask();
  const Picking picking = plan.picking();
  if (!mask.defined() || picking.axis + picking.span < view.dim() || (value.is_tensor() && value.tensor().dim() > 0)) {
    return false;
  }
  Op op(picking.op, view, mask, value);
  if (op.is_tracked() || mask.shares_memory(view) || (value.is_tensor() && value.tensor().shares_memory(view)))
    return false;
  if (!value.is_tensor()) check_fits(op.name(), value.scalar(), view.dtype());
  const Tensor cast = value.is_tensor() ? value.tensor().to(view.dtype()) : Tensor{};
  const Operand filler = value.is_tensor()       ? Operand(cast)
                         : view.dtype() == bool_ ? Operand(value.scalar().real() != 0)
                                                 : value;
  const Operand condition(mask);
  const Operand old(view);
  write_formula<3>(op, Formula::where, view.dtype(), view, {&condition, &filler, &old}, Target::existing);
  finish_write(op, view);
  return true;
}

// NumPy lets a value have leading axes of size 1 that its target lacks.
Tensor fit_value(const Tensor& value, Device device) {
  if (!value.defined()) Tensor::throw_empty("index_put_");
  Shape shape = value.shape();
  while (!shape.empty() && shape[0] == 1) shape = shape.without(0);
  const Tensor trimmed = shape.rank() == value.dim() ? value : reshape(value, shape);
  return trimmed.dim() == 0 && trimmed.device().is_cpu() ? trimmed : trimmed.to(device);
}

}  // namespace

Indexed Tensor::index(IndexList items) const {
  if (must_defer(*this, items)) [[unlikely]] {
    const auto call = [](const Tensor& x, const std::vector<Index>& list) { return Tensor(x.index(list)); };
    const bool is_view = std::ranges::none_of(items, is_array);
    return {defer("index", Effect::none, call, *this, items), is_view ? Ref<Origin>() : make_ref<Origin>(*this, items)};
  }
  const IndexPlan plan("index", *this, items);
  if (!plan.has_arrays()) return {plan.view(), {}};
  return {read(*this, plan), make_ref<Origin>(*this, items)};
}

Indexed Tensor::operator[](const Index& item) const { return index(IndexList(std::span(&item, 1))); }

const Tensor& Tensor::index_put_(IndexList items, const Operand& value, bool accumulate) const {
  constexpr const char* kName = "index_put_";
  if (must_defer(*this, items, value)) [[unlikely]] {
    const auto call = [](const Tensor& x, const std::vector<Index>& list, const Operand& values, bool adds) {
      x.index_put_(list, values, adds);
    };
    defer(kName, Effect::none, call, *this, items, value, accumulate);
    return *this;
  }
  const IndexPlan plan(kName, *this, items);
  const Tensor& view = plan.view();
  check_writable(kName, view);
  const Tensor fitted = value.is_tensor() ? fit_value(value.tensor(), device()) : Tensor{};
  const Operand values = value.is_tensor() ? Operand(fitted) : value;
  if (plan.has_arrays()) {
    if (!accumulate && try_masked_fill(plan, values)) return *this;
    scatter_in_place(view, plan.positions(), values, plan.picking(), accumulate ? Combine::add : Combine::assign);
  } else if (!accumulate) {
    assign(kName, view, values);
  } else {
    if (!value.is_tensor()) check_fits(kName, value.scalar(), dtype());
    const Device home = recorder != nullptr ? device() : Device::cpu();  // A captured step keeps to one device.
    assign_combined(kName, view, value.is_tensor() ? fitted.to(dtype()) : full({}, value.scalar(), dtype(), home),
                    Formula::add, add);
  }
  return *this;
}

void Indexed::operator=(const Operand& value) && {  // NOLINT(misc-unconventional-assign-operator)
  if (origin_) return static_cast<const Origin&>(*origin_).put(value);
  Tensor::index_put_({}, value);
}

void Indexed::index_put_(IndexList items, const Operand& value, bool accumulate) && {
  if (origin_) refuse_lost_write();
  Tensor::index_put_(items, value, accumulate);
}

Indexed Indexed::part(Tensor values) const {
  const bool is_view = !origin_ && (values.is_placeholder() || values.shares_memory(*this) || numel() == 0);
  return {std::move(values), is_view ? Ref<Origin>() : make_ref<Origin>()};
}

Indexed Indexed::part(Indexed values) const {
  if (origin_) values.origin_ = make_ref<Origin>();
  return values;
}

void Indexed::write_back(const Tensor& values) const {
  if (origin_) static_cast<const Origin&>(*origin_).put(values);
}

}  // namespace reel
