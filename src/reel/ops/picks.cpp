#include <reel/ops/picks.h>
#include <reel/ops/transfer.h>

namespace reel {
namespace {

Indices indices_for(const Tensor& table, const Packed& index, Picking picking) {
  return {index.data(), index.buffer().dtype, {picking.op, table.shape()[picking.axis], picking.axis, true}};
}

void describe(Picks& picks, const Tensor& table, void* values, int64_t count, const Packed& index, Picking picking) {
  const Layout& layout = table.impl().layout;
  picks.table = table.data_ptr();
  picks.values = values;
  picks.dtype = table.dtype();
  picks.indices = indices_for(table, index, picking);
  picks.per_element = picking.pairing != Pairing::rows;
  picks.count = count;
  picks.stride = layout.strides[picking.axis];
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (axis != picking.axis)
      (axis > picking.axis ? picks.inner : picks.outer).add_outer(layout.shape[axis], {layout.strides[axis]});
  }
}

class PickedElements final : public Placement {
 public:
  PickedElements(Tensor index, Picking picking) : index_(std::move(index)), picking_(picking) {}

  Tensor add_to(Tensor&& total, const Tensor& values, const Spec& spec) const override {
    Op op(picking_.op, total.defined() ? Operand(total) : Operand(0), values);
    op.record(
        [](Backward& pass, const Tensor& index, Picking picking) {
          if (pass.wants(1)) {
            Op again(picking.op, pass.grad(), index);
            pass.pass(1, gather(again, pass.grad(), index, picking, pass.input(1).shape));
          }
          if (pass.wants(0)) pass.pass(0, pass.last_grad());
        },
        index_, picking_);

    const bool is_fresh = !total.defined();
    Tensor table = is_fresh       ? op.output(spec.shape, spec.dtype)
                   : claim(total) ? reuse(total)
                                  : copy_of(op, total, total.dtype());
    if (values.numel() > 0 && table.numel() > 0) {
      const Packed terms(op, values, table.dtype());
      const Packed index(op, index_);
      ScatterAddCall call;
      describe(call.picks, table, terms.data(), values.shape()[picking_.axis], index, picking_);
      call.fresh = is_fresh;
      call.distinct = picking_.pairing == Pairing::permutation;
      call.in_place = false;
      call.combine = Combine::add;
      op.launch(call);
    } else if (is_fresh) {
      fill_elements(table, 0);
    }
    return op.finish(std::move(table));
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

Tensor gather(Op& op, const Tensor& table, const Tensor& index, Picking picking, const Shape& shape) {
  op.record(scatter_gradient, index, picking);
  Tensor out = op.output(shape, table.dtype());
  const Packed positions(op, index);
  if (out.numel() > 0) {
    GatherCall call;
    describe(call.picks, table, out.data_ptr(), shape[picking.axis], positions, picking);
    op.launch(call);
  } else if (index.numel() > 0) {
    op.launch(CheckIndicesCall{indices_for(table, positions, picking), index.numel()});
  }
  return op.finish(std::move(out));
}

void pass_into_picks(Backward& pass, const Tensor& index, Picking picking) {
  pass.pass(0, pass.grad(), *make_ref<PickedElements>(index, picking));
}

}  // namespace reel
