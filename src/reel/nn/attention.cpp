#include <reel/core/fail.h>
#include <reel/core/size.h>
#include <reel/nn/attention.h>
#include <reel/nn/init.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/attention.h>
#include <reel/ops/comparison.h>
#include <reel/ops/creation.h>
#include <reel/ops/join.h>
#include <reel/ops/rearrange.h>
#include <reel/ops/trace.h>

namespace reel::nn {
namespace {

constexpr const char* kName = "MultiheadAttention";

std::array<int64_t, 3> input_widths(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  return {embed_dim, options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim)};
}

bool is_packed(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  return input_widths(embed_dim, options) == std::array{embed_dim, embed_dim, embed_dim};
}

std::string describe(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options) {
  const auto [width, kdim, vdim] = input_widths(embed_dim, options);
  if (const int64_t least = std::min({width, kdim, vdim, num_heads}); least < 1) {
    fail<ValueError>(kName, "the widths and the number of heads must be positive, not {}", least);
  }
  if (width % num_heads != 0) fail<ValueError>(kName, "{} heads do not divide the width {}", num_heads, width);
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    fail<ValueError>(kName, "dropout is {}, not between 0 and 1", options.dropout);
  }
  return fmt::format("{}({}, {}{}{}{})", kName, width, num_heads,
                     options.dropout > 0 ? fmt::format(", dropout={}", options.dropout) : "",
                     is_packed(width, options) ? "" : fmt::format(", kdim={}, vdim={}", kdim, vdim),
                     options.batch_first ? ", batch_first=true" : "");
}

// The weight of input 0, 1 or 2 where each has its own.
Tensor separate_weight(int64_t embed_dim, const MultiheadAttentionOptions& options, size_t input) {
  if (is_packed(embed_dim, options)) return {};
  return init::xavier_uniform_(empty({embed_dim, input_widths(embed_dim, options)[input]}));
}

Tensor packed_weight(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  if (!is_packed(embed_dim, options)) return {};
  return init::xavier_uniform_(empty({sizes::multiply(kName, 3, embed_dim), embed_dim}));
}

Tensor appended_row(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  return options.add_bias_kv ? init::xavier_normal_(empty({1, 1, embed_dim})) : Tensor();
}

void check_mask(const char* name, const Tensor& mask, const Shape& shape, const Shape& other_shape) {
  if (mask.dtype() != bool_ && !is_floating(mask.dtype())) {
    fail<TypeError>(kName, "{} is {}; it must be bool (true hides a key) or floating", name, name_of(mask.dtype()));
  }
  if (!sizes::match(mask.shape(), mask.dim() == shape.rank() ? shape : other_shape)) {
    fail<ValueError>(kName, "{} has shape {}, but these inputs take {}{}", name, to_string(mask.shape()),
                     to_string(shape), shape == other_shape ? "" : " or " + to_string(other_shape));
  }
}

// The mask that hides what either does. Each may be an empty handle.
Tensor joined(const Tensor& first, const Tensor& second) {
  if (!first.defined() || !second.defined()) return first.defined() ? first : second;
  if (first.dtype() != bool_) return second.dtype() == bool_ ? joined(second, first) : first + second;
  return second.dtype() == bool_ ? logical_or(first, second)
                                 : where(first, -std::numeric_limits<double>::infinity(), second);
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options)
    : Module(describe(embed_dim, num_heads, options)),
      in_proj_weight(register_parameter("in_proj_weight", packed_weight(embed_dim, options))),
      q_proj_weight(register_parameter("q_proj_weight", separate_weight(embed_dim, options, 0))),
      k_proj_weight(register_parameter("k_proj_weight", separate_weight(embed_dim, options, 1))),
      v_proj_weight(register_parameter("v_proj_weight", separate_weight(embed_dim, options, 2))),
      in_proj_bias(register_parameter("in_proj_bias", options.bias ? zeros({3 * embed_dim}) : Tensor())),
      bias_k(register_parameter("bias_k", appended_row(embed_dim, options))),
      bias_v(register_parameter("bias_v", appended_row(embed_dim, options))),
      out_proj(register_module("out_proj", Linear(embed_dim, embed_dim, options.bias))),
      embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(options) {
  if (options.bias) init::zeros_(out_proj.bias);
}

void MultiheadAttention::check(const Tensor& query, const Tensor& key, const Tensor& value) const {
  if (!query.defined() || !key.defined() || !value.defined()) Tensor::throw_empty(kName);
  const auto [width, kdim, vdim] = input_widths(embed_dim_, options_);
  const int batch_axis = options_.batch_first ? 0 : 1;
  const bool fits = (query.dim() == 2 || query.dim() == 3) && key.dim() == query.dim() &&
                    sizes::match(query.shape()[-1], width) && sizes::match(key.shape()[-1], kdim) &&
                    sizes::match(value.shape(), key.shape().with(-1, vdim)) &&
                    (query.dim() == 2 || sizes::match(query.shape()[batch_axis], key.shape()[batch_axis]));
  if (fits) return;
  fail<ValueError>(kName, "the query {}, the key {} and the value {} are not {} with the widths {}, {} and {}",
                   to_string(query.shape()), to_string(key.shape()), to_string(value.shape()),
                   options_.batch_first ? "[batch, length, width]" : "[length, batch, width] (see batch_first)", width,
                   kdim, vdim);
}

// Projections `first` and following of the query, the key and the value, as [count, batch, heads, length, width].
Tensor MultiheadAttention::project(const Tensor& x, int64_t first, int64_t count) const {
  const auto rows = [&](const Tensor& all) {
    return count == 3 || !all.defined() ? all : all.narrow(0, first * embed_dim_, count * embed_dim_);
  };
  const std::array separate{&q_proj_weight, &k_proj_weight, &v_proj_weight};
  const Tensor weight = in_proj_weight.defined() ? rows(in_proj_weight) : *separate[static_cast<size_t>(first)];
  const Tensor projected = linear(x, weight, rows(in_proj_bias));
  const int64_t width = embed_dim_ / num_heads_;
  if (x.dim() == 2) return projected.reshape({1, x.shape()[0], count, num_heads_, width}).permute({2, 0, 3, 1, 4});
  return projected.reshape({x.shape()[0], x.shape()[1], count, num_heads_, width})
      .permute(options_.batch_first ? Shape{2, 0, 3, 1, 4} : Shape{2, 1, 3, 0, 4});
}

// For projected inputs, [batch, heads, length, width]. A bool is true where a key is hidden.
Tensor MultiheadAttention::mask_for(const Tensor& query, const Tensor& key,
                                    const MultiheadAttentionForwardOptions& options) const {
  const int64_t batch = query.shape()[0], queries = query.shape()[2], keys = key.shape()[2];
  Tensor padding = options.key_padding_mask, pairs = options.attn_mask;
  if (padding.defined()) {
    check_mask("key_padding_mask", padding, {batch, keys}, batch == 1 ? Shape{keys} : Shape{batch, keys});
    padding = padding.reshape({batch, 1, 1, keys});
  }
  if (pairs.defined()) {
    check_mask("attn_mask", pairs, {queries, keys}, {sizes::multiply(kName, batch, num_heads_), queries, keys});
    if (pairs.dim() == 3) pairs = pairs.reshape({batch, num_heads_, queries, keys});
  }
  const int appended = int{options_.add_bias_kv} + int{options_.add_zero_attn};
  if (appended > 0 && options.causal) pairs = joined(pairs, triu(ones({queries, keys}, bool_, query.device()), 1));
  const Tensor mask = joined(padding, pairs);
  return appended > 0 && mask.defined() ? pad(mask, {0, appended}) : mask;
}

MultiheadAttentionResult MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                                     const MultiheadAttentionForwardOptions& options) const {
  check(query, key, value);
  const std::array inputs{&query, &key, &value};
  const Tensor& any_placeholder = query.is_placeholder() ? query : key.is_placeholder() ? key : value;
  std::array<Tensor, 3> heads;
  for (size_t first = 0, end = 1; first < heads.size(); first = end++) {
    while (in_proj_weight.defined() && end < heads.size() && inputs[end]->is_same(*inputs[first])) ++end;
    const Tensor all = project(recorded_beside(*inputs[first], any_placeholder), static_cast<int64_t>(first),
                               static_cast<int64_t>(end - first));
    for (size_t i = first; i < end; ++i) heads[i] = all[i - first];
  }
  auto& [q, k, v] = heads;

  const Tensor mask = mask_for(q, k, options);
  const Shape row = k.shape().with(2, 1);
  if (options_.add_bias_kv) {
    k = cat({k, recorded_beside(bias_k, k).reshape(row.with(0, 1)).to(k.dtype()).expand(row)}, 2);
    v = cat({v, recorded_beside(bias_v, v).reshape(row.with(0, 1)).to(v.dtype()).expand(row)}, 2);
  }
  if (options_.add_zero_attn) {
    k = pad(k, {0, 0, 0, 1});
    v = pad(v, {0, 0, 0, 1});
  }
  const AttentionOptions attention{.attn_mask = mask.defined() && mask.dtype() == bool_ ? logical_not(mask) : mask,
                                   .dropout_p = is_training() ? options_.dropout : 0,
                                   .causal = options.causal && !options_.add_bias_kv && !options_.add_zero_attn};

  Tensor weights = options.need_weights ? attention_weights(q, k, attention) : Tensor();
  const Tensor mixed = options.need_weights ? matmul(weights, v) : scaled_dot_product_attention(q, k, v, attention);
  if (options.need_weights && options.average_attn_weights) weights = weights.mean(1);
  if (options.need_weights && query.dim() == 2) weights = weights[0];
  const Shape order = options_.batch_first ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3};
  return {out_proj(mixed.permute(order).reshape(query.shape())), weights};
}

}  // namespace reel::nn
