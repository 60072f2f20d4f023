#include <reel/ops/arithmetic.h>
#include <reel/ops/bags.h>
#include <reel/ops/comparison.h>
#include <reel/ops/counting.h>
#include <reel/ops/creation.h>
#include <reel/ops/join.h>
#include <reel/ops/nonzero.h>
#include <reel/ops/sort.h>
#include <reel/ops/validate.h>
#include <reel/ops/view.h>

namespace reel {
namespace {

// One more than the largest id, or `least` if that is more. Waits for the GPU.
int64_t id_bound(const Op& op, const Tensor& ids, int64_t least = 0) {
  if (in_shape_pass()) return shape_pass->unknown_size({});
  const int64_t largest = ids.numel() == 0 ? -1 : max(ids).item<int64_t>();
  return largest < least ? least : sizes::add(op.name(), largest, 1);
}

// What `repeat_interleave` works on, and along which axis.
std::pair<Tensor, int> repeated_axis(const Op& op, const Tensor& x, std::optional<Axis> axis) {
  const int along = axis ? op.lane_axis(*axis, x) : 0;
  return {axis && x.dim() > 0 ? x : flatten(x), along};
}

}  // namespace

Unique unique(const Tensor& x, UniqueOptions options) {
  REEL_DEFER(unique, x, options);
  const Op op("unique", x);
  op.refuse_dtype_unless(!is_complex(x.dtype()), x.dtype());
  const auto [sorted, order] = sort(flatten(x));
  const Tensor is_first = has_data(x) ? starts_run(sorted) : sorted.to(bool_);
  const Tensor starts = flatten(nonzero(is_first));
  const Picking distinct{op.name(), 0, Pairing::distinct};
  Unique result{gather(sorted, starts, distinct), {}, {}};
  if (options.return_inverse) {
    result.inverse =
        reshape(scatter(empty_like(order), order, cumsum(is_first, 0) - 1, distinct, Combine::assign), x.shape());
  }
  if (options.return_counts) {
    result.counts = slice(cat({starts, full({1}, element_count(x), op.device())}), 0, 1, None) - starts;
  }
  return result;
}

Tensor bincount(const Tensor& ids, const Tensor& weights, int64_t minlength) {
  REEL_DEFER(bincount, ids, weights, minlength);
  const Op op("bincount", ids, weights.defined() ? weights : ids);
  check_index_dtype(op, ids);
  if (ids.dim() != 1) op.fail<ValueError>("the ids have shape {}, not [n]", to_string(ids.shape()));
  if (weights.defined() && !sizes::match(weights.shape(), ids.shape())) {
    op.fail<ValueError>("the weights have shape {}, but the ids {}", to_string(weights.shape()),
                        to_string(ids.shape()));
  }
  op.refuse_negative("minlength", minlength);
  const DType dtype = weights.defined() && is_inexact(weights.dtype()) ? weights.dtype() : int64;
  return scatter(zeros({id_bound(op, ids, minlength)}, dtype, op.device()), ids,
                 weights.defined() ? Operand(weights) : Operand(1), {op.name(), 0, Pairing::rows, false}, Combine::add);
}

Tensor one_hot(const Tensor& ids, int64_t num_classes) {
  REEL_DEFER(one_hot, ids, num_classes);
  const Op op("one_hot", ids);
  check_index_dtype(op, ids);
  if (!sizes::at_most(-1, num_classes)) op.fail<ValueError>("the number of classes, {}, is negative", num_classes);
  const int last = ids.shape().rank();
  const Shape shape = ids.shape().with_new(last, num_classes == -1 ? id_bound(op, ids) : num_classes);
  return scatter(zeros(shape, int64, op.device()), unsqueeze(ids, last), 1, {op.name(), last, Pairing::distinct, false},
                 Combine::assign);
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, std::optional<Axis> axis) {
  REEL_DEFER(repeat_interleave, x, repeats, axis);
  const Op op("repeat_interleave", x);
  op.refuse_negative("count", repeats);
  const auto [source, along] = repeated_axis(op, x, axis);
  const Shape& shape = source.shape();
  const int64_t total = sizes::multiply(op.name(), shape[along], repeats);
  return reshape(expand(unsqueeze(source, along + 1), shape.with_new(along + 1, repeats)).clone(),
                 shape.with(along, total));
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<Axis> axis,
                         std::optional<int64_t> output_size) {
  REEL_DEFER(repeat_interleave, x, repeats, axis, output_size);
  const Op op("repeat_interleave", x, repeats);
  check_index_dtype(op, repeats);
  const auto [source, along] = repeated_axis(op, x, axis);
  const Shape length{source.shape()[along]};
  if (!sizes::fits(repeats.shape(), length)) {
    op.fail<ValueError>("the counts have shape {}, not [1] or {}", to_string(repeats.shape()), to_string(length));
  }
  const Tensor counts = expand(repeats, length);
  if (output_size) {
    refuse_any(op, any(counts < 0) | (sum(counts) != *output_size),
               "repeat_interleave: the counts must not be negative, and must add up to the output size");
  } else if (has_data(counts)) {
    op.refuse_negative("count", min(counts).item<int64_t>());
  }
  const int64_t total = output_size       ? *output_size
                        : in_shape_pass() ? shape_pass->unknown_size({})
                                          : sum(counts).item<int64_t>();
  op.refuse_negative("output size", total);
  return gather(source, run_of_each(op.name(), cumsum(counts, 0), total), {op.name(), along});
}

}  // namespace reel
