#include <support/test.h>

namespace reel::test {
namespace {

using Layer = nn::MultiheadAttention;
using Names = std::vector<std::string>;

Tensor wave(const Shape& shape, double phase) { return sin(counting(shape) * 1.7 + phase); }

// Four wide with two heads, and parameter i is a wave of phase i.
Layer layer_of_waves(const nn::MultiheadAttentionOptions& options = {}) {
  const Layer layer(4, 2, options);
  layer.to(test_device(), float64);
  double phase = 0;
  for (const Tensor& parameter : layer.parameters()) parameter.detach().copy_(wave(parameter.shape(), phase++));
  return layer;
}

Names names_of(const Layer& layer) {
  Names names;
  for (const auto& entry : layer.named_parameters()) names.push_back(entry.first);
  return names;
}

// `expected` is from PyTorch 2.14: checksums of the output, the weights and the first parameter's gradient.
void check_against(const std::vector<double>& expected, const Layer& layer, const Tensor& query, const Tensor& key,
                   const Tensor& value, nn::MultiheadAttentionForwardOptions options = {}) {
  const auto checksum = [](const Tensor& x) { return sum(x * wave(x.shape(), 9)); };
  const auto [output, none] = layer(query, key, value, options);
  CHECK(output.shape() == query.shape());
  CHECK_FALSE(none.defined());
  options.need_weights = true;
  const auto [composed, weights] = layer(query, key, value, options);
  CHECK_THAT(composed, IsClose(output));
  const Tensor slope = grad(checksum(output), {layer.parameters()[0]})[0];
  CHECK_THAT(stack({checksum(output), checksum(weights), checksum(slope)}), IsClose(doubles(expected), {0, 1e-11}));
}

}  // namespace

TEST_CASE("MultiheadAttention has PyTorch's parameters and results", "[nn][attention]") {
  const Tensor padding = on_device(tensor({{false, false, true}, {false, true, true}}));
  const Tensor x = wave({2, 3, 4}, 0.5);
  SECTION("length first") {
    const Layer layer = layer_of_waves();
    CHECK(names_of(layer) == Names{"in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"});
    const Tensor y = wave({3, 2, 4}, 0.5);
    const std::vector expected{-5.296840540659, 0.120316504790, 2.236340966562};
    check_against(expected, layer, y, y, y);
    check_against(expected, layer, y, y, y.clone());
    check_against(expected, layer, y, y.clone(), y);
  }
  SECTION("batch first, padded and causal") {
    const Layer layer = layer_of_waves({.batch_first = true});
    const std::vector expected{-0.636989715509, -0.307797933583, 1.823219714222};
    check_against(expected, layer, x, x, x, {.key_padding_mask = padding, .causal = true});
    const Tensor later = triu(ones({3, 3}, bool_, test_device()), 1);
    check_against(expected, layer, x, x, x, {.key_padding_mask = padding, .attn_mask = later});
  }
  SECTION("another sequence, with a mask for each head") {
    const Layer layer = layer_of_waves({.bias = false});
    CHECK(names_of(layer) == Names{"in_proj_weight", "out_proj.weight"});
    const Tensor memory = wave({3, 2, 4}, 1.5);
    for (const Tensor& mask : {padding, where(padding, -kInf, doubles({0}))}) {
      check_against({-2.172320426457, -1.061637245512, 2.985881555841}, layer, wave({5, 2, 4}, 0.5), memory, memory,
                    {.key_padding_mask = mask, .attn_mask = wave({4, 5, 3}, 2), .average_attn_weights = false});
    }
  }
  SECTION("other widths, without a batch") {
    const Layer layer = layer_of_waves({.kdim = 3, .vdim = 5});
    CHECK(names_of(layer) ==
          Names{"q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"});
    check_against({-2.588458416006, 0.665214950067, -1.069804357171}, layer, wave({2, 4}, 0.5), wave({3, 3}, 1.5),
                  wave({3, 5}, 2.5), {.causal = true});
  }
  SECTION("appended keys") {
    const Layer layer = layer_of_waves({.add_bias_kv = true, .add_zero_attn = true, .batch_first = true});
    CHECK(names_of(layer) ==
          Names{"in_proj_weight", "in_proj_bias", "bias_k", "bias_v", "out_proj.weight", "out_proj.bias"});
    check_against({-2.937614767179, 0.687683574644, 0.023738862844}, layer, x, x, x,
                  {.key_padding_mask = padding, .causal = true});
  }
}

TEST_CASE("MultiheadAttention starts as PyTorch's does", "[nn][attention][cpu]") {
  manual_seed(1);
  const Layer layer(64, 4);
  const auto reach = [](const Tensor& x) { return max(abs(x)).item<double>(); };
  CHECK(std::abs(reach(layer.in_proj_weight) / std::sqrt(6.0 / (64 + 192)) - 1) < 0.01);
  CHECK(std::abs(reach(layer.out_proj.weight) * 8 - 1) < 0.01);
  CHECK(reach(layer.in_proj_bias) == 0);
  CHECK(reach(layer.out_proj.bias) == 0);
}

TEST_CASE("MultiheadAttention drops weights only while training", "[nn][attention]") {
  const Layer layer = layer_of_waves({.dropout = 0.5});
  const Tensor x = wave({6, 2, 4}, 0.5), plain = layer_of_waves()(x, x, x).output;
  manual_seed(1);
  const Tensor dropped = layer(x, x, x).output;
  CHECK(any(dropped != plain).item<bool>());
  manual_seed(1);
  CHECK_THAT(layer(x, x, x, {.need_weights = true}).output, IsClose(dropped));
  layer.eval();
  CHECK_THAT(layer(x, x, x).output, IsEqual(plain));
}

TEST_CASE("MultiheadAttention takes empty batches and sequences", "[nn][attention]") {
  const Layer layer = layer_of_waves();
  const Tensor x = wave({3, 2, 4}, 0.5), no_keys = x.narrow(0, 0, 0), no_batch = x.narrow(1, 0, 0);
  CHECK(layer(no_batch, no_batch, no_batch).output.shape() == Shape{3, 0, 4});
  CHECK_THAT(layer(x, no_keys, no_keys).output, IsEqual(layer.out_proj.bias.expand(x.shape())));
}

TEST_CASE("MultiheadAttention says what does not fit", "[nn][attention]") {
  CHECK_ERROR(ValueError, "MultiheadAttention*3 heads*4", Layer(4, 3));
  CHECK_ERROR(ValueError, "MultiheadAttention*positive*0", Layer(4, 0));
  CHECK_ERROR(ValueError, "MultiheadAttention*dropout*2", Layer(4, 2, {.dropout = 2}));
  const Layer layer = layer_of_waves();
  const Tensor x = wave({3, 2, 4}, 0), y = wave({3, 5, 4}, 0);
  CHECK_ERROR(ValueError, "MultiheadAttention*[3, 2, 4]*[3, 5, 4]*batch_first", layer(x, y, y));
  CHECK_ERROR(ValueError, "MultiheadAttention*empty handle", layer(x, x, {}));
  CHECK_ERROR(ValueError, "key_padding_mask*[3, 2]*[2, 3]", layer(x, x, x, {.key_padding_mask = wave({3, 2}, 0)}));
  CHECK_ERROR(ValueError, "attn_mask*[2, 3, 3]*[4, 3, 3]", layer(x, x, x, {.attn_mask = wave({2, 3, 3}, 0)}));
  CHECK_ERROR(TypeError, "attn_mask*int64", layer(x, x, x, {.attn_mask = counting({3, 3}, int64)}));
}

}  // namespace reel::test
