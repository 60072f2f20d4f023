// Attention.
#include <ops/table/row.h>

namespace reel::test {
namespace {

Ints leading(const Array& x) { return {x.shape.begin(), x.shape.end() - 2}; }

// `x` with as many heads as the query, each repeated for its group.
Array ungrouped(const Array& x, const Array& query) {
  Ints shape = x.shape;
  const int64_t group = query.shape.end()[-3] / std::exchange(shape.end()[-3], query.shape.end()[-3]);
  return generate(shape, [&](Ints at) {
    at.end()[-3] /= group;
    return x(at);
  });
}

// The mask is null if there is none.
Array weights_of(const Array& query, const Array& key, const Array* mask, bool is_bool, const Ints& batch,
                 const AttentionOptions& options) {
  const int64_t width = query.shape.back();
  Ints shape = batch;
  shape.insert(shape.end(), {query.shape.end()[-2], key.shape.end()[-2]});
  const Array powers = generate(shape, [&](const Ints& at) -> Value {
    if ((options.causal && at.back() > at.end()[-2]) || (is_bool && (*mask)(at) == Value(0))) return 0;
    Ints left = at, right = at;
    right.end()[-2] = at.back();
    Value score = 0;
    for (int64_t i = 0; i < width; ++i) {
      left.back() = right.back() = i;
      score += query(left) * key(right) * (options.scale ? *options.scale : 1 / std::sqrt(Real(width)));
    }
    return std::exp(mask == nullptr || is_bool ? score : score + (*mask)(at));
  });
  return map_lines(powers, -1, [](Values line) {
    Value sum = 0;
    for (const Value power : line) sum += power;
    for (Value& power : line) power = sum == Value(0) ? 0 : power / sum;
    return line;
  });
}

// The arguments are the query, the key, the value and perhaps a mask.
Case attention_case(const std::string& label, const std::vector<Argument>& arguments,
                    const AttentionOptions& options = {}) {
  const bool is_bool = arguments.back().kind == Argument::Kind::mask;
  return {label, arguments,
          [=](Tensors x) {
            AttentionOptions masked = options;
            if (x.size() > 3) masked.attn_mask = x[3];
            return scaled_dot_product_attention(x[0], x[1], x[2], masked);
          },
          [=](const Arrays& x) {
            const Array key = options.enable_gqa ? ungrouped(x[1], x[0]) : x[1];
            const Array value = options.enable_gqa ? ungrouped(x[2], x[0]) : x[2];
            Ints shape = broadcast(broadcast(leading(x[0]), leading(key)), leading(value));
            const Array weights = weights_of(x[0], key, x.size() > 3 ? &x[3] : nullptr, is_bool, shape, options);
            shape.insert(shape.end(), {x[0].shape.end()[-2], value.shape.back()});
            return generate(shape, [&](Ints left) {
              Ints right = left;
              Value sum = 0;
              for (int64_t i = 0; i < weights.shape.back(); ++i) {
                left.back() = right.end()[-2] = i;
                sum += weights(left) * value(right);
              }
              return sum;
            });
          }};
}

Case weights_case(const std::string& label, const Ints& query, const Ints& key, const AttentionOptions& options = {}) {
  return {label,
          {{query}, {key}},
          [=](Tensors x) { return attention_weights(x[0], x[1], options); },
          [=](const Arrays& x) {
            return weights_of(x[0], x[1], nullptr, false, broadcast(leading(x[0]), leading(x[1])), options);
          }};
}

std::vector<Row> attention_rows() {
  constexpr Typing kFloats{Gives::type_error, Gives::type_error, Gives::same, Gives::type_error};
  return {
      {"scaled_dot_product_attention",
       kFloats,
       Accuracy::averaging,
       {attention_case("plain", {{{2, 3}}, {{3, 3}}, {{3, 2}}}),
        attention_case("causal", {{{2, 4, 2}}, {{2, 3, 2}}, {{2, 3, 3}}}, {.causal = true, .scale = -0.5}),
        attention_case("broadcast", {{{2, 1, 2, 2}}, {{2, 3, 2}}, {{3, 1}}}),
        attention_case("bool mask", {{{2, 4, 2}}, {{2, 2, 2}}, {{2, 2, 2}}, mask({4, 2})}),
        attention_case("padding", {{{2, 3, 2}}, {{1, 3, 2}}, {{1, 3, 2}}, mask({2, 1, 3})}, {.causal = true}),
        attention_case("added mask", {{{2, 10, 2}}, {{2, 3, 2}}, {{2, 3, 2}}, {{10, 3}}}),
        attention_case("groups", {{{4, 2, 2}}, {{2, 3, 2}}, {{2, 3, 2}}}, {.enable_gqa = true}),
        attention_case("one query in groups", {{{4, 1, 2}}, {{2, 3, 2}}, {{1, 3, 2}}, {{4, 1, 3}}},
                       {.enable_gqa = true}),
        attention_case("unequal groups", {{{6, 1, 2}}, {{2, 2, 2}}, {{3, 2, 1}}}, {.enable_gqa = true}),
        attention_case("no queries", {{{0, 2}}, {{3, 2}}, {{3, 2}}}),
        attention_case("no keys", {{{2, 2}}, {{0, 2}}, {{0, 3}}}),
        attention_case("no width", {{{2, 0}}, {{3, 0}}, {{3, 2}}}),
        attention_case("no heads", {{{0, 2, 2}}, {{0, 3, 2}}, {{0, 3, 2}}})}},
      {"attention_weights",
       kFloats,
       Accuracy::cancelling,
       {weights_case("plain", {2, 3}, {3, 3}), weights_case("causal", {2, 3, 2}, {4, 2}, {.causal = true}),
        weights_case("no keys", {2, 3}, {0, 3})}},
  };
}

const InTable kFamily(attention_rows);

}  // namespace
}  // namespace reel::test
