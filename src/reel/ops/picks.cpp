#include <reel/autograd/grad_mode.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/picks.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

namespace reel {
namespace {

int64_t indexed_size(const Shape& table, Picking picking) {
  return sizes::product(picking.op, table, picking.axis, picking.axis + picking.span);
}

IndexBounds bounds_of(const Shape& table, Picking picking) {
  return {picking.op, indexed_size(table, picking), picking.named_axis, picking.wraps};
}

// The step from one position of the index to the next, unless the axes that it spans do not step evenly.
std::optional<int64_t> indexed_stride(const Layout& table, Picking picking) {
  if (picking.span == 1) return table.strides[picking.axis];
  Loop<1> spanned;
  for (int axis = picking.axis + picking.span - 1; axis >= picking.axis; --axis) {
    spanned.add_outer(table.shape[axis], {table.strides[axis]});
  }
  if (spanned.count <= 1) return 1;
  return spanned.rank == 1 ? std::optional(spanned.strides[0][0]) : std::nullopt;
}

// The offset of every picked element from the first in memory, in the order of the values.
Tensor element_offsets(const Tensor& table, const Tensor& index, Picking picking) {
  const NoGrad guard;
  const Layout& layout = table.impl().layout;
  const int end = picking.axis + picking.span;
  Tensor rest = flatten(index).to(int64);
  Tensor spanned = full({}, layout.offset - layout.extent().first, table.device());
  for (int axis = end - 1; axis >= picking.axis; --axis) {
    spanned = rest % layout.shape[axis] * layout.strides[axis] + spanned;
    if (axis > picking.axis) rest = floor_divide(std::move(rest), layout.shape[axis]);
  }
  Tensor offsets = zeros({1}, int64, table.device());
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (axis > picking.axis && axis < end) continue;
    const Tensor steps =
        axis == picking.axis ? spanned : arange(layout.shape[axis], table.device()) * layout.strides[axis];
    offsets = flatten(unsqueeze(offsets, 1) + steps);
  }
  return offsets;
}

// The picks from `view` as row-major positions in `whole`, in `picked_shape`. The handle is empty unless that is much
// cheaper than a dense gradient of the view.
Tensor few_positions_in(const Tensor& whole, const Tensor& view, const Tensor& index, Picking picking) {
  // What working out the positions costs, in elements of a dense pass: for each, and to start with.
  constexpr int64_t kCostPerPosition = 16;
  constexpr int64_t kFixedCost = 16384;
  if (view.numel() <= kFixedCost || !whole.is_contiguous() || picking.pairing != Pairing::rows) return {};
  const int64_t per_index = view.numel() / indexed_size(view.shape(), picking);
  if (index.numel() >= (view.numel() - kFixedCost) / kCostPerPosition / per_index) return {};
  check_indices(Op(picking.op, index), index, bounds_of(view.shape(), picking));
  const int64_t first = view.impl().layout.extent().first - whole.impl().layout.offset;
  return reshape(element_offsets(view, index, picking) + first, picked_shape(view.shape(), index, picking));
}

Picking every_axis(const char* op, const Tensor& whole) { return {.op = op, .axis = 0, .span = whole.shape().rank()}; }

// Calls `use(call)` with a GatherCall or a ScatterCall whose picks are set.
template <class Call, class Use>
void with_picks(const Op& op, const Tensor& table, const Tensor& index, void* values, Picking picking, const Use& use) {
  const Layout& layout = table.impl().layout;
  const std::optional<int64_t> stride = indexed_stride(layout, picking);
  if (!stride) {
    // Such a table is taken as the plain run of memory that it lies in, which costs no more than the values do.
    const Layout::Extent extent = layout.extent();
    const Tensor memory = make_view(table, [&] { return Layout{{extent.last - extent.first + 1}, {1}, extent.first}; });
    return with_picks<Call>(op, memory, element_offsets(table, index, picking), values, {picking.op, 0}, use);
  }
  const Packed positions(op, index);
  Call call;
  Picks& picks = call.picks;
  picks.table = table.address();
  picks.values = values;
  picks.dtype = table.dtype();
  picks.indices = {positions.data(), index.dtype(), bounds_of(layout.shape, picking)};
  picks.per_element = picking.pairing != Pairing::rows;
  picks.count = picks.per_element ? index.shape()[picking.axis] : index.numel();
  picks.stride = *stride;
  for (int axis = layout.rank() - 1; axis >= picking.axis + picking.span; --axis) {
    picks.inner.add_outer(layout.shape[axis], {layout.strides[axis]});
  }
  for (int axis = picking.axis - 1; axis >= 0; --axis)
    picks.outer.add_outer(layout.shape[axis], {layout.strides[axis]});
  use(call);
}

// A `fresh` table is contiguous and uninitialized, and counts as zeros.
void launch_scatter(const Op& op, const Tensor& table, const Tensor& index, const Tensor& values, Picking picking,
                    Combine combine, Target target, bool fresh, double scale = 1) {
  if (!has_data(values) || !has_data(table)) {
    check_indices(op, index, bounds_of(table.shape(), picking));
    if (fresh) fill_elements(table, 0);
    return;
  }
  const Packed terms(op, values, table.dtype());
  with_picks<ScatterCall>(op, table, index, terms.data(), picking, [&](ScatterCall& call) {
    call.fresh = fresh;
    call.distinct = picking.pairing == Pairing::distinct && (!fresh || values.numel() == table.numel());
    call.in_place = target == Target::existing;
    call.combine = combine;
    call.scale = scale;
    op.launch(call);
  });
}

// Whether each value, as `picked_shape` lays them out or broadcast to that, is the last to name its target.
Tensor is_last(const Shape& table, const Tensor& index, Picking picking) {
  const NoGrad guard;
  const Op op(picking.op, index);
  const bool by_rows = picking.pairing == Pairing::rows;
  const Picking slots = by_rows ? Picking{picking.op, 0} : picking;
  Shape shape = index.shape();
  const Tensor turns = reshape(arange(index.numel(), op.device()), shape);
  // Only the slots that are written are read, so the table's size costs nothing.
  const Tensor latest = op.output(by_rows ? Shape{indexed_size(table, picking)} : table, int64);
  scatter_elements(op, latest, index, turns, slots, Combine::assign, Target::fresh);
  for (int axis = picking.axis + picking.span; by_rows && axis < table.rank(); ++axis) shape.push_back(1);
  return reshape(gather(latest, index, slots) == turns, shape);
}

// The rule of a scatter, whose first two inputs are the table and the values.
constexpr auto gather_gradient = [](Backward& pass, const Tensor& index, Picking picking, Combine combine) {
  const bool overwrites = combine == Combine::assign;
  if (pass.wants(1)) {
    Tensor picked = gather(pass.grad(), index, picking);
    const bool may_lose = overwrites && picking.pairing != Pairing::distinct && index.numel() > 1;
    pass.pass(1,
              may_lose ? where(is_last(pass.grad().shape(), index, picking), std::move(picked), 0) : std::move(picked));
  }
  if (pass.wants(0))
    pass.pass(0, overwrites ? scatter(pass.last_grad(), index, 0, picking, combine) : pass.last_grad());
};

// `values` broadcast to the picks, untracked, and apart from the table.
Tensor spread(const Op& op, const Tensor& table, const Tensor& index, const Operand& values, Picking picking) {
  const Shape shape = picked_shape(table.shape(), index, picking);
  if (values.is_tensor()) {
    const Tensor& given = values.tensor();
    if (!sizes::fits(given.shape(), shape)) {
      op.fail<ValueError>("values of shape {} do not broadcast to the {} that the index picks",
                          to_string(given.shape()), to_string(shape));
    }
    if (given.shape() == shape && given.device() == op.device() && !may_overlap(given, table)) return given;
  } else {
    check_fits(op.name(), values.scalar(), table.dtype());
  }
  Tensor result = op.output(shape, table.dtype());
  if (values.is_tensor()) {
    copy_elements(result, values.tensor().detach().to(op.device()));
  } else {
    fill_elements(result, values.scalar());
  }
  return result;
}

class PickedElements final : public Placement {
 public:
  PickedElements(Tensor index, Picking picking) : index_(std::move(index)), picking_(picking) {}

  Tensor add_to(Tensor&& total, const Tensor& values, const Spec& spec) const override {
    const Shape shape = picked_shape(spec.shape, index_, picking_);
    const Tensor terms = values.shape() == shape ? values : reshape(values, shape);
    if (total.defined()) return scatter(std::move(total), index_, terms, picking_, Combine::add);
    Op op(picking_.op, Operand(0), terms);
    op.record(gather_gradient, index_, picking_, Combine::add);
    Tensor table = op.output(spec.shape, spec.dtype);
    launch_scatter(op, table, index_, terms, picking_, Combine::add, Target::fresh, true);
    return op.finish(std::move(table));
  }

  std::optional<int64_t> row_count() const override {
    const bool is_rows = picking_.pairing == Pairing::rows && picking_.axis == 0 && picking_.span == 1;
    return is_rows ? std::optional(index_.numel()) : std::nullopt;
  }

  Rows as_rows(Tensor&& values, const Spec& spec) const override {
    const Op op(picking_.op, values);
    Rows rows{append_index(0, index_, spec.shape[0]).contiguous(),
              values.is_contiguous() && claim(values) ? reuse(values) : copy_of(op, values, values.dtype())};
    const auto lay_out_as = [](const Tensor& x, const Shape& shape) {
      Layout& layout = x.impl().layout;
      layout = {shape, Layout::row_major(shape).strides, layout.offset};
    };
    lay_out_as(rows.index, {index_.numel()});
    lay_out_as(rows.values, spec.shape.with(0, index_.numel()));
    return rows;
  }

 private:
  Tensor index_;
  Picking picking_;
};

}  // namespace

void check_index_dtype(const Op& op, const Tensor& index) {
  if (index.dtype() != int32 && index.dtype() != int64) {
    op.fail<TypeError>("indices must be int32 or int64, not {}", name_of(index.dtype()));
  }
}

void check_indices(const Op& op, const Tensor& index, IndexBounds bounds) {
  if (has_data(index)) op.launch(CheckIndicesCall{{Packed(op, index).data(), index.dtype(), bounds}, index.numel()});
}

Tensor append_index(const Operand& outer, const Operand& index, int64_t size) {
  Op op("index", outer, index);
  return elementwise(op, Formula::append_index, int64, outer, index, Operand(size));
}

Shape picked_shape(const Shape& table, const Tensor& index, Picking picking) {
  if (picking.pairing != Pairing::rows) return index.shape();
  Shape shape = table;
  shape.resize(picking.axis);
  for (const int64_t size : index.shape()) shape.push_back(size);
  for (int axis = picking.axis + picking.span; axis < table.rank(); ++axis) shape.push_back(table[axis]);
  return shape;
}

Tensor gather(Op& op, const Tensor& table, const Tensor& index, Picking picking, const Shape& shape) {
  op.record(scatter_gradient, index, picking);
  Tensor out = op.output(shape, table.dtype());
  if (has_data(out)) {
    with_picks<GatherCall>(op, table, index, out.address(), picking, [&](const GatherCall& call) { op.launch(call); });
  } else {
    check_indices(op, index, bounds_of(table.shape(), picking));
  }
  return op.finish(std::move(out));
}

Tensor gather(const Tensor& table, const Tensor& index, Picking picking) {
  Op op(picking.op, table, index);
  return gather(op, table, index, picking, picked_shape(table.shape(), index, picking));
}

Tensor gather_through(const Tensor& whole, const Tensor& view, const Tensor& index, Picking picking) {
  if (!view.is_same(whole) && Op(picking.op, view).is_tracked()) {
    const Tensor positions = few_positions_in(whole, view, index, picking);
    if (positions.defined()) return gather(whole, positions, every_axis(picking.op, whole));
  }
  return gather(view, index, picking);
}

void scatter_elements(const Op& op, const Tensor& table, const Tensor& index, const Tensor& values, Picking picking,
                      Combine combine, Target target, double scale) {
  launch_scatter(op, table, index, values, picking, combine, target, false, scale);
}

Tensor scatter(const Input& table, const Tensor& index, const Operand& values, Picking picking, Combine combine,
               Target target) {
  const Tensor& old = table.tensor();
  Op op(picking.op, old, values, index);
  const Tensor terms = spread(op, old, index, values, picking);
  op.record(gather_gradient, index, picking, combine);
  // The table is given up only once the kernel has accepted the index. One tensor may be both.
  Tensor* const spare = table.temporary();
  if (spare != nullptr && !spare->is_same(index) && claim(*spare)) {
    // On a GPU this call does not throw, so there is nothing to check first.
    scatter_elements(op, old, index, terms, picking, combine, op.device().is_cpu() ? target : Target::fresh);
    return op.finish(reuse(*spare));
  }
  Tensor out = copy_of(op, old, old.dtype());
  scatter_elements(op, out, index, terms, picking, combine, Target::fresh);
  return op.finish(std::move(out));
}

void scatter_in_place(const Tensor& table, const Tensor& index, const Operand& values, Picking picking,
                      Combine combine) {
  check_writable(picking.op, table);
  Op op(picking.op, table, values, index);
  // A recorded write is one node on the base.
  if (op.is_tracked() && table.impl().base) {
    const Tensor base = base_of(table);
    const Tensor positions = few_positions_in(base, table, index, picking);
    if (positions.defined()) return scatter_in_place(base, positions, values, every_axis(picking.op, base), combine);
    return assign(picking.op, table, scatter(table, index, values, picking, combine));
  }
  const Tensor terms = spread(op, table, index, values, picking);
  op.record(gather_gradient, index, picking, combine);
  scatter_elements(op, table, may_overlap(index, table) ? copy_of(op, index, index.dtype()) : index, terms, picking,
                   combine, Target::existing);
  finish_write(op, table);
}

void pass_into_picks(Backward& pass, Tensor values, const Tensor& index, Picking picking) {
  pass.pass(0, std::move(values), *make_ref<PickedElements>(index, picking));
}

}  // namespace reel
