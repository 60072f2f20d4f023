#include <reel/autograd/grad_mode.h>
#include <reel/ops/bags.h>
#include <reel/ops/creation.h>
#include <reel/ops/join.h>
#include <reel/ops/picks.h>
#include <reel/ops/rows.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

constexpr Picking kRows{"grad", 0};

Rows joined(std::span<const Rows> rows) {
  if (rows.size() == 1) return rows[0];
  std::vector<Tensor> indices;
  std::vector<Tensor> values;
  for (const Rows& part : rows) {
    indices.push_back(part.index);
    values.push_back(part.values);
  }
  return {cat(indices), cat(values)};
}

Rows merged(std::span<const Rows> rows, const Shape& table) {
  const Rows all = joined(rows);
  const Groups groups = group_ids(all.index, table[0]);
  const Tensor matrix = reshape(all.values, {all.index.numel(), sizes::product("grad", table, 1, table.rank())});
  const Tensor sums = sum_bags("grad", matrix, groups.order, groups.offsets);
  return {groups.ids, reshape(sums, table.with(0, groups.ids.numel()))};
}

}  // namespace

Tensor add_rows(Tensor&& total, std::span<const Rows> rows, const Spec& spec) {
  // All at once, so that a 16-bit sum is rounded once.
  const Rows all = joined(rows);
  Tensor table = total.defined() ? Tensor{} : zeros(spec.shape, spec.dtype, spec.device);
  return scatter(std::move(total.defined() ? total : table), all.index, all.values, kRows, Combine::add);
}

Gradient stored_gradient(const Tensor& leaf) {
  Sink* const sink = sink_of(leaf.impl());
  return sink == nullptr ? Gradient{} : sink->with_total([](const Gradient& total) { return total; });
}

Gradient merged_gradient(const Tensor& leaf) {
  Sink* const sink = sink_of(leaf.impl());
  if (sink == nullptr) return {};
  const NoGrad guard;
  return sink->with_total([&](Gradient& total) {
    if (!total.rows.empty() && !total.is_merged) {
      Gradient fewer;
      fewer.append(merged(total.rows, leaf.shape()));
      fewer.is_merged = true;
      total = std::move(fewer);
    }
    return total;
  });
}

}  // namespace reel
