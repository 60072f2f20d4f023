#include <reel/core/attention_calls.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/attention.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/draw.h>
#include <reel/ops/matmul.h>
#include <reel/ops/precision.h>
#include <reel/ops/reduction.h>
#include <reel/ops/softmax.h>
#include <reel/ops/transfer.h>
#include <reel/ops/view.h>

#include <algorithm>
#include <cmath>

// The fused kernels serve the result and its first derivatives. The composed form, which holds all the weights at once,
// serves empty inputs and a backward pass that is itself recorded.

namespace reel {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// What the checks and the shape rule have settled.
struct Plan {
  Shape batch;    // The result's leading axes, of which the last is the heads.
  int64_t group;  // The heads that share one of the key and the value.
  double scale;
  bool causal;
  double dropout_p;
  Draw draw;

  Shape shape(int64_t rows, int64_t columns) const {
    Shape result = batch;
    result.push_back(rows);
    result.push_back(columns);
    return result;
  }
  double kept_scale() const { return dropout_p < 1 ? 1 / (1 - dropout_p) : 0; }
};

int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.shape()[-3] : 1; }

void check_operands(const Op& op, const Tensor& query, const Tensor& key, const Tensor& value) {
  op.refuse_dtype_unless(is_floating(query.dtype()), query.dtype());
  for (const Tensor* x : {&query, &key, &value}) {
    if (x->dtype() != query.dtype()) {
      op.fail<TypeError>("the dtypes {} and {} differ; cast one with to()", name_of(query.dtype()),
                         name_of(x->dtype()));
    }
    if (x->dim() < 2) op.fail<ValueError>("an input of shape {} is not [..., length, width]", to_string(x->shape()));
  }
  if (!sizes::match(query.shape()[-1], key.shape()[-1])) {
    op.fail<ValueError>("a query of shape {} and a key of shape {} differ in width, which is the last axis",
                        to_string(query.shape()), to_string(key.shape()));
  }
  if (!sizes::match(key.shape()[-2], value.shape()[-2])) {
    op.fail<ValueError>("a key of shape {} and a value of shape {} differ in length, which is the last axis but one",
                        to_string(key.shape()), to_string(value.shape()));
  }
}

Shape batch_of(const Op& op, const Tensor& query, const Tensor& key, const Tensor& value, bool enable_gqa) {
  Shape batch;
  for (const Tensor* x : {&query, &key, &value}) {
    Shape leading = x->shape();
    leading.resize(leading.rank() - 2);
    const int64_t heads = enable_gqa ? op.known(heads_of(*x), "which heads share keys") : heads_of(*x);
    const bool could_group = heads > 1 && heads_of(query) > heads && heads_of(query) % heads == 0;
    if (enable_gqa && could_group) leading[-1] = heads_of(query);
    if (!sizes::broadcast(batch, leading)) {
      op.fail<ValueError>("the leading axes of the query {}, the key {} and the value {} do not broadcast{}",
                          to_string(query.shape()), to_string(key.shape()), to_string(value.shape()),
                          enable_gqa    ? ", or the heads of the last two (axis -3) do not divide the query's"
                          : could_group ? "; set enable_gqa for heads that share keys"
                                        : "");
    }
  }
  return batch;
}

// Takes the draw, once nothing can fail.
Plan plan_for(const Op& op, const Tensor& query, const Tensor& key, const Tensor& value,
              const AttentionOptions& options) {
  check_operands(op, query, key, value);
  if (!(options.dropout_p >= 0 && options.dropout_p <= 1)) {
    op.fail<ValueError>("dropout_p is {}, not between 0 and 1", options.dropout_p);
  }
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<double>(query.shape()[-1], 1)));
  if (!std::isfinite(scale)) op.fail<ValueError>("the scale is {}, not a finite number", scale);
  Plan plan{batch_of(op, query, key, value, options.enable_gqa), 1, scale, options.causal, options.dropout_p, {}};

  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    if (mask.dtype() != bool_ && !is_floating(mask.dtype())) {
      op.fail<TypeError>("attn_mask is {}; it must be bool, or floating to be added to the scores",
                         name_of(mask.dtype()));
    }
    const Shape scores = plan.shape(query.shape()[-2], key.shape()[-2]);
    if (!sizes::fits(mask.shape(), scores)) {
      op.fail<ValueError>("attn_mask of shape {} does not broadcast to {}, which is [..., queries, keys]",
                          to_string(mask.shape()), to_string(scores));
    }
  }
  const int64_t shared_heads = std::max(heads_of(key), heads_of(value));
  if (!plan.batch.empty() && plan.batch[-1] > 0) plan.group = plan.batch[-1] / shared_heads;
  plan.draw = plan.dropout_p > 0 ? next_draw() : kNoDraw;
  return plan;
}

// A key or a value with one head for each of the result's, or one for all.
Tensor ungrouped(const Tensor& x, const Plan& plan) {
  if (heads_of(x) == 1 || heads_of(x) == plan.batch[-1]) return x;
  const Tensor column = unsqueeze(x, -3);
  const Shape repeated = column.shape().with(-3, plan.batch[-1] / heads_of(x));
  return reshape(expand(column, repeated), x.shape().with(-3, plan.batch[-1]));
}

// The gradient of `x` from that of `ungrouped(x)`.
Tensor regrouped(const Tensor& gradient, const Tensor& x) {
  if (heads_of(x) == 1 || heads_of(x) == heads_of(gradient)) return gradient;
  const int axis = gradient.shape().rank() - 3;
  const Shape split = gradient.shape().with(axis, heads_of(gradient) / heads_of(x)).with_new(axis, heads_of(x));
  return sum(reshape(gradient, split), -3);
}

// Which weights dropout keeps, in the order of `Attention::block_of`.
Tensor kept_weights(const Op& op, const Plan& plan, int64_t queries, int64_t keys) {
  constexpr int64_t kPatch = Attention::kPatch, kQuarter = Attention::kQuarter;
  const int64_t heads = sizes::product(op.name(), plan.batch, 0, plan.batch.rank());
  const int64_t down = (queries + kPatch - 1) / kPatch, across = (keys + kPatch - 1) / kPatch;
  const Tensor draws = op.output({heads, down, across, kQuarter, kQuarter, 2, 2}, float32);
  if (draws.numel() > 0) op.launch(RandomCall{buffer_of(draws), draws.numel(), Distribution::uniform, plan.draw, 0, 0});
  const Tensor kept = permute(draws >= static_cast<float>(plan.dropout_p), {0, 1, 6, 4, 2, 5, 3});
  return narrow(narrow(reshape(kept, plan.shape(down * kPatch, across * kPatch)), -2, 0, queries), -1, 0, keys);
}

// Attention in ordinary ops and in `accumulation_dtype`.
class Composed {
 public:
  Composed(const Op& op, const Tensor& query, const Tensor& key, const Tensor& mask, const Plan& plan) : plan_(plan) {
    const int64_t queries = query.size(-2), keys = key.size(-2);
    const bool adds = mask.defined() && mask.dtype() != bool_;
    const Tensor bias = adds ? mask.to(accumulation_dtype(query.dtype())) : Tensor();
    visible_ = plan.causal ? arange(keys, op.device()) <= unsqueeze(arange(queries, op.device()), 1)
                           : expand(full({1, 1}, true, op.device()), {queries, keys});
    if (mask.defined()) visible_ = logical_and(visible_, adds ? bias != kHidden : mask);
    const Tensor sees_any = any(visible_, -1, true);
    query_ = where(sees_any, widened(query), 0) * plan.scale;
    key_ = seen(key);
    Tensor scores = expand(matmul(query_, transpose(key_, -1, -2)), plan.shape(queries, keys));
    if (adds) scores = std::move(scores) + bias;
    weights_ = where(visible_, softmax(where(sees_any, where(visible_, std::move(scores), kHidden), 0), -1), 0);
    if (plan.dropout_p > 0) kept_ = kept_weights(op, plan, queries, keys);
  }

  Tensor weights() const { return dropped(weights_); }
  Tensor result(const Tensor& value) const { return matmul(weights(), seen(value)); }

  void pass_gradients(Backward& pass, const Tensor& key, const Tensor& value) const {
    const Tensor gradient = widened(pass.grad());
    const Tensor of_weights = dropped(matmul(gradient, transpose(seen(value), -1, -2)));
    const Tensor of_scores = weights_ * (of_weights - sum(of_weights * weights_, -1, true));
    if (pass.wants(0)) pass.pass(0, matmul(of_scores, key_) * plan_.scale);
    if (pass.wants(1)) pass.pass(1, regrouped(matmul(transpose(of_scores, -1, -2), query_), key));
    if (pass.wants(2)) pass.pass(2, regrouped(matmul(transpose(weights(), -1, -2), gradient), value));
    if (pass.wants(3)) pass.pass(3, of_scores);
  }

 private:
  static Tensor widened(const Tensor& x) { return x.to(accumulation_dtype(x.dtype())); }
  // A key or a value, with zeros in the rows that no query sees, so that a NaN there stays out of the products.
  Tensor seen(const Tensor& x) const {
    return where(unsqueeze(any(visible_, -2), -1), ungrouped(widened(x), plan_), 0);
  }
  Tensor dropped(const Tensor& x) const { return kept_.defined() ? where(kept_, x * plan_.kept_scale(), 0) : x; }

  const Plan& plan_;
  Tensor visible_, query_, key_, weights_, kept_;
};

// An uninitialized tensor with contiguous rows, whose other axes lie in the order of those of `model`. Heads that were
// split off a projection can then be joined again without a copy, and so can their gradients.
Tensor output_like(const Op& op, const Shape& shape, const Tensor& model) {
  Tensor out = op.output(shape, model.dtype());
  if (model.is_contiguous() || model.dim() != out.dim() || model.impl().layout.repeats()) return out;
  Layout& layout = out.impl().layout;
  int64_t stride = shape[-1];
  for (const int64_t axis : model.impl().layout.axes_inside_out()) {
    if (axis == shape.rank() - 1) continue;
    layout.strides[axis] = stride;
    stride *= shape[axis];
  }
  out.impl().is_contiguous = layout.is_contiguous();
  return out;
}

// The tensors of a kernel call, in the order of `Attention::Part`, copied only if the kernels cannot read them.
class Parts {
 public:
  Parts(const Op& op, std::array<Tensor, Attention::kParts> tensors) : tensors_(std::move(tensors)) {
    const DType dtype = tensors_[Attention::query].dtype();
    for (int part = 0; part < Attention::kParts; ++part) {
      Tensor& x = tensors_[part];
      if (!x.defined()) continue;
      if (part != Attention::mask) {
        if (x.shape()[-1] > 1 && x.strides()[-1] != 1) x = copy_of(op, x, dtype);
      } else if (x.dtype() != bool_ && x.dtype() != dtype && x.dtype() != accumulation_dtype(dtype)) {
        x = copy_of(op, x, accumulation_dtype(dtype));
      }
    }
  }

  Attention describe(const Plan& plan, const Tensor& statistics) const {
    const int rank = plan.batch.rank() + 2;
    const Tensor& mask = tensors_[Attention::mask];
    Attention call;
    for (int part = 0; part < Attention::kParts; ++part) {
      call.data[part] = tensors_[part].defined() ? tensors_[part].address() : nullptr;
    }
    call.pitches = strides_along(rank - 2, rank);
    call.mask_step = strides_along(rank - 1, rank)[Attention::mask];
    call.group = plan.group;
    call.dtype = tensors_[Attention::query].dtype();
    call.mask_dtype = mask.defined() ? mask.dtype() : bool_;
    call.queries = tensors_[Attention::query].shape()[-2];
    call.keys = tensors_[Attention::key].shape()[-2];
    call.key_width = tensors_[Attention::key].shape()[-1];
    call.value_width = tensors_[Attention::value].shape()[-1];
    call.scale = plan.scale;
    call.causal = plan.causal;
    call.statistics = statistics.defined() ? statistics.address() : nullptr;
    // A uniform float32 is the top 24 bits of its word.
    const auto dropped = static_cast<uint64_t>(std::ceil(std::ldexp(static_cast<float>(plan.dropout_p), 24)));
    call.dropout = {dropped > 0, static_cast<uint32_t>((dropped << 8) - 1), plan.kept_scale(), plan.draw};

    for (int axis = rank - 3; axis >= 0; --axis) {
      Offsets strides = strides_along(axis, rank);
      const int64_t group = axis == rank - 3 ? plan.group : 1;
      if (group > 1) add_group(call, strides);
      call.heads.add_outer(plan.batch[axis] / group, strides);
    }
    return call;
  }

 private:
  using Offsets = Loop<Attention::kParts>::Offsets;

  Offsets strides_along(int axis, int rank) const {
    Offsets strides{};
    for (int part = 0; part < Attention::kParts; ++part) {
      if (tensors_[part].defined()) strides[part] = tensors_[part].impl().layout.broadcast_stride(axis, rank);
    }
    return strides;
  }

  // Adds the loop within a group, and turns the strides from head to head into those from group to group.
  static void add_group(Attention& call, Offsets& strides) {
    // The single queries of a group count as the rows of one head, which reads its keys once.
    const bool as_rows = call.queries == 1 && !call.causal && !call.dropout.is_on;
    Offsets within{};
    for (const int part :
         {Attention::query, Attention::mask, Attention::out, Attention::out_gradient, Attention::query_gradient}) {
      (as_rows ? call.pitches : within)[part] = strides[part];
      strides[part] *= call.group;
    }
    if (as_rows) {
      call.queries = std::exchange(call.group, 1);
    } else {
      call.heads.add_outer(call.group, within);
    }
  }

  std::array<Tensor, Attention::kParts> tensors_;
};

void pass_gradients(Backward& pass, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                    const Tensor& out, const Tensor& statistics, const Plan& plan) {
  const autocast::Pause pause;
  const Op op(pass.node().name(), pass.grad());
  if (is_recording) return Composed(op, query, key, mask, plan).pass_gradients(pass, key, value);

  const auto gradient_of = [&](const Tensor& x, int64_t group) {
    Shape shape = plan.shape(x.shape()[-2], x.shape()[-1]);
    if (group > 1) shape[-3] /= group;
    return output_like(op, shape, x);
  };
  std::array gradients{
      gradient_of(query, 1), gradient_of(key, plan.group), gradient_of(value, plan.group),
      pass.wants(3) ? zeros(plan.shape(query.size(-2), key.size(-2)), statistics.dtype(), op.device()) : Tensor()};
  op.launch(AttentionGradientCall{
      Parts(op, {query, key, value, mask, out, pass.grad(), gradients[0], gradients[1], gradients[2]})
          .describe(plan, statistics),
      pass.wants(3) ? gradients[3].address() : nullptr});
  for (size_t input = 0; input < gradients.size(); ++input) {
    if (pass.wants(input)) pass.pass(input, std::move(gradients[input]));
  }
}

// The key and the value have one head, or one for each group.
Tensor fused(const char* name, const std::array<Tensor, 4>& inputs, const Plan& plan) {
  Op op(name, inputs, 3);
  const auto& [query, key, value, mask] = inputs;
  const int64_t queries = query.shape()[-2];
  const Tensor statistics =
      op.is_tracked() ? op.output(plan.shape(queries, 2), accumulation_dtype(query.dtype())) : Tensor();
  op.record([](Backward& pass, const auto&... saved) { pass_gradients(pass, saved...); }, query, key, value, mask,
            Result{}, statistics, plan);
  Tensor out = output_like(op, plan.shape(queries, value.shape()[-1]), query);
  op.launch(AttentionCall{Parts(op, {query, key, value, mask, out}).describe(plan, statistics)});
  return op.finish(std::move(out));
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  REEL_DEFER(scaled_dot_product_attention, query, key, value, options);
  if (const autocast::Narrow cast; cast) {
    return scaled_dot_product_attention(cast(query), cast(key), cast(value), options);
  }
  const std::array inputs{query, key, value, options.attn_mask};
  const Op op("scaled_dot_product_attention", inputs, 3);
  Plan plan = plan_for(op, query, key, value, options);
  if (in_shape_pass()) return op.output(plan.shape(query.shape()[-2], value.shape()[-1]), query.dtype());
  if (query.numel() == 0 || key.numel() == 0 || value.numel() == 0) {
    return Composed(op, query, key, options.attn_mask, plan).result(value).to(query.dtype());
  }
  if (heads_of(key) == heads_of(value) || heads_of(key) == 1 || heads_of(value) == 1) {
    return fused(op.name(), inputs, plan);
  }
  plan.group = 1;
  return fused(op.name(), {query, ungrouped(key, plan), ungrouped(value, plan), options.attn_mask}, plan);
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  REEL_DEFER(attention_weights, query, key, options);
  if (const autocast::Narrow cast; cast) return attention_weights(cast(query), cast(key), options);
  const std::array inputs{query, key, options.attn_mask};
  const Op op("attention_weights", inputs, 2);
  const Plan plan = plan_for(op, query, key, key, options);
  if (in_shape_pass()) return op.output(plan.shape(query.shape()[-2], key.shape()[-2]), query.dtype());
  return Composed(op, query, key, options.attn_mask, plan).weights().to(query.dtype());
}

}  // namespace reel
