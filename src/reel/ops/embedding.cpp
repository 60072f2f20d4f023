#include <reel/autograd/grad_mode.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/bags.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/cut.h>
#include <reel/ops/embedding.h>
#include <reel/ops/join.h>
#include <reel/ops/unary.h>
#include <reel/ops/validate.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

constexpr int64_t kNoPadding = -1;

// Checks what every lookup needs, and returns the padding row, counted from the front.
int64_t check_lookup(const Op& op, const Tensor& table, const Tensor& ids, std::optional<int64_t> padding_idx) {
  check_index_dtype(op, ids);
  if (table.dim() != 2) op.fail<ValueError>("the table has shape {}, not [rows, width]", to_string(table.shape()));
  return padding_idx ? resolve_position(op, *padding_idx, 0, table.shape()[0]) : kNoPadding;
}

Tensor differences(const Tensor& list) { return slice(list, 0, 1, None) - slice(list, 0, 0, -1); }

// The number of ids in each bag, without the padding, as [bags, 1].
Tensor bag_sizes(const Op& op, const Tensor& ids, const Tensor& offsets, int64_t padding) {
  if (padding == kNoPadding) return unsqueeze(differences(offsets), 1);
  const Tensor kept_before = cumsum(cat({zeros({1}, bool_, op.device()), ids != padding}), 0);
  return unsqueeze(differences(gather(kept_before, offsets, {op.name(), 0})), 1);
}

Tensor mean_bags(const Op& op, const Tensor& table, const Tensor& ids, const Tensor& offsets, int64_t padding) {
  const Tensor counts = maximum(bag_sizes(op, ids, offsets, padding), 1);
  if (table.dtype() != float16) return sum_bags(op.name(), table, ids, offsets, {}, padding) / counts;
  // The sum could overflow, so each bag is shrunk by a power of two, which is exact.
  const Tensor scales = pow(0.5, ceil(log2(counts))).to(float16);
  const Tensor bags = run_of_each(op.name(), slice(offsets, 0, 1, None), ids.numel());
  const Tensor sums = sum_bags(op.name(), table, ids, offsets, gather(flatten(scales), bags, {op.name(), 0}), padding);
  return (sums / (scales.to(float32) * counts)).to(float16);
}

// `ids` is 1-D, and the int64 `offsets` run from 0 to its length.
Tensor reduce_bags(const Op& op, const Tensor& table, const Tensor& ids, const Tensor& offsets,
                   const EmbeddingBagOptions& options) {
  const int64_t padding = check_lookup(op, table, ids, options.padding_idx);
  op.refuse_dtype_unless(is_floating(table.dtype()), table.dtype());
  if (options.mode == Reduce::min || options.mode == Reduce::prod)
    op.fail<ValueError>("the mode must be sum, mean or max");
  const Tensor list = flatten(ids);

  if (const Tensor& weights = options.per_sample_weights; weights.defined()) {
    if (options.mode != Reduce::sum) op.fail<ValueError>("per_sample_weights need the mode sum");
    Op(op.name(), table, weights).refuse_dtype_unless(!is_complex(weights.dtype()), weights.dtype());
    if (!sizes::match(weights.shape(), ids.shape())) {
      op.fail<ValueError>("the weights have shape {}, but the ids {}", to_string(weights.shape()),
                          to_string(ids.shape()));
    }
    return sum_bags(op.name(), table, list, offsets, flatten(weights).to(table.dtype()), padding);
  }
  if (options.mode == Reduce::sum || !has_data(list)) return sum_bags(op.name(), table, list, offsets, {}, padding);
  if (options.mode == Reduce::mean) return mean_bags(op, table, list, offsets, padding);
  const Tensor winners = bag_winners(op.name(), table, list, offsets, padding);
  return where(bag_sizes(op, list, offsets, padding) == 0, 0,
               gather(table, winners, {op.name(), 0, Pairing::elements}));
}

}  // namespace

Tensor embedding(const Tensor& table, const Tensor& ids, std::optional<int64_t> padding_idx) {
  REEL_DEFER(embedding, table, ids, padding_idx);
  Op op("embedding", table, ids);
  const int64_t padding = check_lookup(op, table, ids, padding_idx);
  const Picking picking{op.name(), 0, Pairing::rows, false};
  if (padding == kNoPadding || !op.is_tracked()) {
    return gather(op, table, ids, picking, picked_shape(table.shape(), ids, picking));
  }
  op.record(
      [](Backward& pass, const Tensor& picks, Picking rows, int64_t frozen) {
        pass_into_picks(pass, where(unsqueeze(picks == frozen, -1), 0, pass.last_grad()), picks, rows);
      },
      ids, picking, padding);
  const NoGrad guard;
  return op.finish(gather(table, ids, picking));
}

Tensor embedding_bag(const Tensor& table, const Tensor& ids, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  REEL_DEFER(embedding_bag, table, ids, offsets, options);
  const Op op("embedding_bag", table, ids, offsets);
  check_index_dtype(op, offsets);
  if (ids.dim() != 1 || offsets.dim() != 1 || (options.include_last_offset && element_count(offsets) == 0)) {
    op.fail<ValueError>("the ids {} and the offsets {} must both be 1-D, with a last offset if it is included",
                        to_string(ids.shape()), to_string(offsets.shape()));
  }
  const Tensor bounds =
      options.include_last_offset ? offsets.to(int64) : cat({offsets, full({1}, element_count(ids), op.device())});
  refuse_any(op,
             cat({slice(bounds, 0, 0, 1) != 0, slice(bounds, 0, 1, None) < slice(bounds, 0, 0, -1),
                  slice(bounds, 0, -1, None) != element_count(ids)}),
             "embedding_bag: the offsets must rise from 0 to the number of ids, and never fall");
  return reduce_bags(op, table, ids, bounds, options);
}

Tensor embedding_bag(const Tensor& table, const Tensor& ids, const EmbeddingBagOptions& options) {
  REEL_DEFER(embedding_bag, table, ids, options);
  const Op op("embedding_bag", table, ids);
  if (ids.dim() != 2) op.fail<ValueError>("ids of shape {} need offsets, or two axes", to_string(ids.shape()));
  return reduce_bags(op, table, ids, arange(sizes::add(op.name(), ids.shape()[0], 1), op.device()) * ids.shape()[1],
                     options);
}

}  // namespace reel
