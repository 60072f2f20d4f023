#include <reel/ops/arithmetic.h>
#include <reel/ops/bags.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/gather.h>
#include <reel/ops/join.h>
#include <reel/ops/picks.h>
#include <reel/ops/reduction.h>
#include <reel/ops/sort.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// `matrix` itself if each of its rows is contiguous, else a copy.
Tensor with_packed_rows(const Op& op, const Tensor& matrix) {
  return matrix.strides()[1] == 1 || matrix.size(1) == 1 ? matrix : copy_of(op, matrix, matrix.dtype());
}

IndexBounds rows_of(const Op& op, const Tensor& matrix) { return {op.name(), matrix.shape()[0], 0, false}; }

Tensor run_bags(const Op& op, const Tensor& table, const Tensor& ids, const Tensor& offsets, const Tensor& weights,
                int64_t skipped, bool winners) {
  Tensor out =
      op.output({sizes::add(op.name(), offsets.shape()[0], -1), table.shape()[1]}, winners ? int64 : table.dtype());
  if (!has_data(out)) {
    check_indices(op, ids, rows_of(op, table));
    return out;
  }
  const Tensor rows = with_packed_rows(op, table);
  op.launch(BagCall{out.address(),
                    rows.address(),
                    rows.dtype(),
                    rows.strides()[0],
                    rows.size(1),
                    {Packed(op, ids).data(), ids.dtype(), rows_of(op, rows)},
                    ids.numel(),
                    weights.defined() ? Packed(op, weights, rows.dtype()).data() : nullptr,
                    static_cast<const int64_t*>(Packed(op, offsets).data()),
                    out.size(0),
                    skipped,
                    winners});
  return out;
}

// The same as `group_ids`, but with a group for every id below `bound`, in order. `ids` is left empty.
Groups group_by_every_id(const Tensor& ids, int64_t bound) {
  auto [sorted, order] = sort(ids.to(int64));
  return {{}, std::move(order), searchsorted(sorted, arange(bound + 1, ids.device()))};
}

// Row g is the sum of weights[k] * source[rows[k]] over the entries k of group g.
Tensor sum_groups(const char* name, const Groups& groups, const Tensor& source, const Tensor& rows,
                  const Tensor& weights) {
  const Picking entries{name, 0};
  return sum_bags(name, source, gather(rows, groups.order, entries), groups.offsets,
                  weights.defined() ? gather(weights, groups.order, entries) : Tensor{});
}

// out[k] = the dot product of left[left_rows[k]] and right[right_rows[k]]. No tensor is empty.
Tensor row_dots(const char* name, const Tensor& left, const Tensor& left_rows, const Tensor& right,
                const Tensor& right_rows) {
  Op op(name, left, right);
  op.record(
      [](Backward& pass, const char* origin, const Tensor& a, const Tensor& a_rows, const Tensor& b,
         const Tensor& b_rows) {
        if (pass.wants(0))
          pass.pass(0, sum_groups(origin, group_by_every_id(a_rows, a.size(0)), b, b_rows, pass.grad()));
        if (pass.wants(1))
          pass.pass(1, sum_groups(origin, group_by_every_id(b_rows, b.size(0)), a, a_rows, pass.grad()));
      },
      name, left, left_rows, right, right_rows);
  const auto side = [&](const Tensor& matrix, const Tensor& rows, const Packed& packed) {
    return RowDotCall::Side{matrix.address(), matrix.strides()[0], {packed.data(), rows.dtype(), rows_of(op, matrix)}};
  };
  Tensor out = op.output(left_rows.shape(), left.dtype());
  op.launch(RowDotCall{out.address(), out.dtype(), side(with_packed_rows(op, left), left_rows, Packed(op, left_rows)),
                       side(with_packed_rows(op, right), right_rows, Packed(op, right_rows)), out.numel(),
                       left.size(1)});
  return op.finish(std::move(out));
}

// The rule of `sum_bags`. The table's gradient is another sum of bags: of the rows of the gradient, grouped by id.
constexpr auto bag_gradient = [](Backward& pass, const char* name, const Operand& table, const Tensor& ids,
                                 const Tensor& offsets, const Operand& weights, int64_t skipped) {
  if (ids.numel() == 0 || pass.grad().numel() == 0) return;
  const Tensor bags = run_of_each(name, slice(offsets, 0, 1, None), ids.numel());
  if (pass.wants(1)) {
    Tensor dots = row_dots(name, table.tensor(), ids, pass.grad(), bags);
    pass.pass(1, skipped < 0 ? std::move(dots) : where(ids == skipped, 0, std::move(dots)));
  }
  if (!pass.wants(0)) return;
  const int64_t rows = pass.input(0).shape[0];
  const bool is_sparse = Gradient{}.takes_rows(ids.numel(), pass.input(0));
  const Groups groups = is_sparse ? group_ids(ids, rows) : group_by_every_id(ids, rows);
  Tensor sums = sum_groups(name, groups, pass.grad(), bags, weights.is_tensor() ? weights.tensor() : Tensor{});
  if (!is_sparse) {
    if (skipped >= 0) sums[skipped].zero_();
    return pass.pass(0, std::move(sums));
  }
  if (skipped >= 0) sums = where(unsqueeze(groups.ids == skipped, 1), 0, std::move(sums));
  pass_into_picks(pass, std::move(sums), groups.ids, {name, 0});
};

}  // namespace

Groups group_ids(const Tensor& ids, int64_t bound) {
  auto [sorted, order] = sort(ids);
  const int64_t groups = std::min(ids.numel(), bound);
  // Runs are numbered from 1, and the last group is the last run. Spare groups get numbers below 1.
  const Tensor runs = cumsum(starts_run(sorted), 0);
  Tensor offsets = searchsorted(runs, arange(1 - groups, 2, 1, int64, ids.device()) + runs[-1]);
  return {index_select(sorted, narrow(offsets, 0, 0, groups)).to(int64), std::move(order), std::move(offsets)};
}

Tensor sum_bags(const char* name, const Tensor& table, const Tensor& ids, const Tensor& offsets, const Tensor& weights,
                int64_t skipped) {
  const Operand factors = weights.defined() ? Operand(weights) : Operand(1);
  Op op(name, table, factors, ids);
  op.record(bag_gradient, name, op.saved_for(1, table), ids, offsets, op.saved_for(0, factors), skipped);
  return op.finish(run_bags(op, table, ids, offsets, weights, skipped, false));
}

Tensor bag_winners(const char* name, const Tensor& table, const Tensor& ids, const Tensor& offsets, int64_t skipped) {
  return run_bags(Op(name, table, ids), table, ids, offsets, {}, skipped, true);
}

Tensor starts_run(const Tensor& sorted) {
  const Tensor before = slice(sorted, 0, 0, -1);
  Tensor differs = slice(sorted, 0, 1, None) != before;
  if (is_inexact(sorted.dtype())) differs = std::move(differs) & (before == before);
  return cat({ones({1}, bool_, sorted.device()), differs});
}

Tensor run_of_each(const char* name, const Tensor& ends, int64_t count) {
  const Tensor steps = scatter(zeros({sizes::add(name, count, 1)}, int64, ends.device()), ends, 1,
                               {name, 0, Pairing::rows, false}, Combine::add);
  return cumsum(narrow(steps, 0, 0, count), 0);
}

}  // namespace reel
