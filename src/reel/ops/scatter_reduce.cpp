// The reductions of scatter.h. A "slot" is an element of the table, with all the values that go to it.
#include <reel/autograd/grad_mode.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/scatter.h>
#include <reel/ops/unary.h>
#include <reel/ops/validate.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// The value that a reduction starts from. A bool stands for 0 or 1 in any dtype.
Scalar identity(Reduce reduce, DType dtype) {
  if (reduce != Reduce::max && reduce != Reduce::min) return reduce == Reduce::prod;
  const bool is_lowest = reduce == Reduce::max;
  if (is_inexact(dtype)) return (is_lowest ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (dtype == bool_) return !is_lowest;
  if (dtype == uint8) return is_lowest ? 0 : UINT8_MAX;
  const int64_t highest = INT64_MAX >> (64 - 8 * size_of(dtype));
  return is_lowest ? -highest - 1 : highest;
}

// How many values go to each slot, in a shape that broadcasts to the table's.
Tensor count_values(const Shape& table, const Tensor& index, Picking picking) {
  Shape shape = table;
  for (int axis = 0; picking.pairing == Pairing::rows && axis < shape.rank(); ++axis) {
    if (axis != picking.axis) shape[axis] = 1;
  }
  const DType dtype = element_count(index) < INT32_MAX ? int32 : int64;
  return scatter(zeros(shape, dtype, index.device()), index, 1, picking, Combine::add);
}

// `table` combined with the values, in its own memory if nothing shares that. Finishes `op`.
Tensor combined(Op& op, Tensor table, const Tensor& index, const Tensor& values, Picking picking, Combine combine) {
  Tensor out = claim(table) ? reuse(table) : copy_of(op, table, table.dtype());
  scatter_elements(op, out, index, values, picking, combine, Target::fresh);
  return op.finish(std::move(out));
}

// An old value takes part in ties only where `competes`, so that the identity takes no share of the gradient.
Tensor scatter_extreme(Tensor table, const Tensor& index, const Tensor& values, Picking picking, Combine combine,
                       const Operand& competes) {
  Op op(picking.op, table, values, index);
  op.record(
      [](Backward& pass, const Tensor& old, const Tensor& picks, const Tensor& terms, const Tensor& result,
         const Operand& may_win, Picking how) {
        const Tensor old_wins = ((old == result) | isnan(old)) & may_win;
        const Tensor term_wins = (terms == gather(result.detach(), picks, how)) | isnan(terms);
        const Tensor ties =
            scatter(old_wins.to(picks.numel() < INT32_MAX ? int32 : int64), picks, term_wins, how, Combine::add);
        Tensor share = pass.last_grad() / ties;
        if (pass.wants(1)) pass.pass(1, where(term_wins, gather(share, picks, how), 0));
        if (pass.wants(0)) pass.pass(0, where(old_wins, std::move(share), 0));
      },
      table, index, values, Result{}, competes, picking);
  return combined(op, std::move(table), index, values, picking, combine);
}

Tensor scatter_product(Tensor table, const Tensor& index, const Tensor& values, Picking picking);

// For each value, the product of the other values of its slot. Zeros are set aside, so that the rest can be divided
// out. Their sum, though it is 0, carries the second derivative where just one of the others is zero.
Tensor product_of_others(const Shape& table, const Tensor& index, const Tensor& values, Picking picking) {
  const auto sum_of_others = [&](const Tensor& terms) {
    Tensor slots = zeros(table, terms.dtype(), terms.device());
    return gather(scatter(std::move(slots), index, terms, picking, Combine::add), index, picking) - terms;
  };
  // In double precision, so that the whole product seldom overflows where the product of the others does not.
  const Tensor wide = values.to(promote(values.dtype(), float64));
  const Tensor is_zero = values == 0;
  const Tensor factors = where(is_zero, 1, wide);
  const Tensor products = scatter_product(ones(table, wide.dtype(), wide.device()), index, factors, picking);
  const Tensor other_zeros = sum_of_others(is_zero.to(int64));
  const Tensor vanishing = where(other_zeros == 0, 1, sum_of_others(where(is_zero, wide, 0)));
  return where(other_zeros > 1, 0, gather(products, index, picking) / factors * vanishing);
}

Tensor scatter_product(Tensor table, const Tensor& index, const Tensor& values, Picking picking) {
  Op op(picking.op, table, values, index);
  op.record(
      [](Backward& pass, const Tensor& old, const Tensor& picks, const Tensor& factors, Picking how) {
        if (pass.wants(0)) pass.pass(0, chain(pass.grad(), scatter_product(ones_like(old), picks, factors, how)));
        if (!pass.wants(1)) return;
        const Tensor others = gather(old, picks, how) * product_of_others(old.shape(), picks, factors, how);
        pass.pass(1, chain(gather(pass.grad(), picks, how), others));
      },
      table, index, values, picking);
  return combined(op, std::move(table), index, values, picking, Combine::product);
}

// The sum is formed in `accumulation_dtype`, so that it cannot overflow where the mean does not.
Tensor scatter_mean(const Tensor& table, const Tensor& index, const Tensor& values, Picking picking,
                    const Tensor& counts) {
  Tensor total = scatter(table.to(accumulation_dtype(table.dtype())), index, values, picking, Combine::add);
  if (is_inexact(table.dtype())) return (std::move(total) / counts).to(table.dtype());
  // Unlike `floor_divide`, this does not wait for a GPU to look for zeros.
  Op op(picking.op, total, counts);
  return elementwise(op, Formula::floor_divide, int64, total, counts).to(table.dtype());
}

Picking check_scatter(const Op& op, const Tensor& x, const Tensor& index, const Tensor& source, Axis axis) {
  check_index_dtype(op, index);
  check_combinable(op, x, source);
  const int along = op.axis(axis, x.dim());
  if (source.dim() != x.dim() || !sizes::match(source.shape().without(along), x.shape().without(along))) {
    op.fail<ValueError>("the source {} must match the input {} in all but axis {}", to_string(source.shape()),
                        to_string(x.shape()), along);
  }
  if (sizes::match(index.shape(), Shape{source.shape()[along]})) return {op.name(), along, Pairing::rows};
  if (sizes::match(index.shape(), source.shape())) return {op.name(), along, Pairing::elements};
  op.fail<ValueError>("the index has shape {}, but the source {} needs its own shape or [{}]", to_string(index.shape()),
                      to_string(source.shape()), sizes::text(source.shape()[along]));
}

Tensor reduce_into(const char* name, const Input& x, const Tensor& index, const Tensor& source, Reduce reduce,
                   Axis axis, bool include_self) {
  const Tensor& old = x.tensor();
  const Op op(name, old, index, source);
  const DType dtype = old.dtype();
  if (old.dim() == 0 && index.dim() <= 1 && source.dim() <= 1) {
    return squeeze(reduce_into(name, flatten(old), flatten(index), flatten(source), reduce, axis, include_self));
  }
  const Picking picking = check_scatter(op, old, index, source, axis);
  const bool is_extreme = reduce == Reduce::max || reduce == Reduce::min;
  op.refuse_dtype_unless(is_extreme ? !is_complex(dtype) : reduce != Reduce::mean || dtype != bool_, dtype);
  if (reduce == Reduce::sum && include_self) return scatter(x, index, source, picking, Combine::add, Target::existing);

  const Tensor counts = reduce == Reduce::mean || !include_self ? count_values(old.shape(), index, picking) : Tensor{};
  const Tensor is_kept = include_self ? Tensor{} : counts == 0;
  Tensor table = include_self ? old : where(is_kept, old, identity(reduce, dtype));
  if (reduce == Reduce::sum) return scatter(std::move(table), index, source, picking, Combine::add);
  if (reduce == Reduce::prod) return scatter_product(std::move(table), index, source.to(dtype), picking);
  if (reduce == Reduce::mean) {
    return scatter_mean(table, index, source, picking, include_self ? counts + 1 : maximum(counts, 1));
  }
  return scatter_extreme(std::move(table), index, source.to(dtype), picking,
                         reduce == Reduce::max ? Combine::max : Combine::min,
                         include_self ? Operand(true) : Operand(is_kept));
}

// Each value combined with all the others of its segment, and with `start`.
Tensor over_segment(const Tensor& values, const Tensor& ids, int64_t segments, Picking picking, Combine combine,
                    double start) {
  Tensor slots = full(values.shape().with(picking.axis, segments), start, values.dtype(), values.device());
  if (combine == Combine::add) return gather(scatter(std::move(slots), ids, values, picking, combine), ids, picking);
  scatter_elements(Op(picking.op, values), slots, ids, values, picking, combine, Target::fresh);
  return gather(slots, ids, picking);
}

Tensor softmax_by_segment(const Tensor& x, const Tensor& ids, int64_t segments, Picking picking) {
  Op op(picking.op, x, ids);
  op.record(
      [](Backward& pass, const Tensor& shares, const Tensor& picks, int64_t count, Picking how) {
        Tensor weighted = pass.last_grad() * shares;
        Tensor spread = over_segment(weighted, picks, count, how, Combine::add, 0) * shares;
        pass.pass(0, std::move(weighted) - std::move(spread));
      },
      Result{}, ids, segments, picking);
  const NoGrad guard;
  Tensor powers =
      exp(x - over_segment(x, ids, segments, picking, Combine::max, -std::numeric_limits<double>::infinity()));
  Tensor totals = over_segment(powers, ids, segments, picking, Combine::add, 0);
  return op.finish(std::move(powers) / std::move(totals));
}

}  // namespace

Tensor scatter_reduce(const Input& x, const Tensor& index, const Tensor& source, Reduce reduce, Axis axis,
                      bool include_self) {
  REEL_DEFER(scatter_reduce, x, index, source, reduce, axis, include_self);
  return reduce_into("scatter_reduce", x, index, source, reduce, axis, include_self);
}

Tensor scatter_add(const Input& x, const Tensor& index, const Tensor& source, Axis axis) {
  REEL_DEFER(scatter_add, x, index, source, axis);
  return reduce_into("scatter_add", x, index, source, Reduce::sum, axis, true);
}

Tensor segment_softmax(const Tensor& x, const Tensor& segment_ids, int64_t num_segments, Axis axis) {
  REEL_DEFER(segment_softmax, x, segment_ids, num_segments, axis);
  const Op op("segment_softmax", x, segment_ids);
  check_index_dtype(op, segment_ids);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  const int along = op.lane_axis(axis, x);
  if (x.dim() == 0) return squeeze(segment_softmax(flatten(x), flatten(segment_ids), num_segments));
  if (!sizes::match(segment_ids.shape(), Shape{x.shape()[along]})) {
    op.fail<ValueError>("the ids have shape {}, but axis {} of the input {} needs [{}]", to_string(segment_ids.shape()),
                        along, to_string(x.shape()), sizes::text(x.shape()[along]));
  }
  if (!sizes::at_most(0, num_segments)) op.fail<ValueError>("the number of segments, {}, is negative", num_segments);
  const DType dtype = inexact(x.dtype());
  const Picking picking{op.name(), along, Pairing::rows, false};
  return softmax_by_segment(x.to(accumulation_dtype(dtype)), segment_ids, num_segments, picking).to(dtype);
}

}  // namespace reel
