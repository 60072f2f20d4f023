// Attention at sizes that cross its kernels' tiles, and the rules that the op table does not reach.
#include <support/array.h>
#include <support/test.h>

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;
using Attend = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&, const AttentionOptions&)>;

constexpr std::array kFloats{float16, bfloat16, float32, float64};

struct Sizes {
  int64_t heads, key_heads, queries, keys, width, value_width;

  Tensors draw(DType dtype) const {
    Random random;
    return {random.distinct({heads, queries, width}, dtype), random.distinct({key_heads, keys, width}, dtype),
            random.distinct({key_heads, keys, value_width}, dtype)};
  }
};

std::ostream& operator<<(std::ostream& stream, const Sizes& sizes) {
  return stream << Shape{sizes.heads, sizes.key_heads, sizes.queries, sizes.keys, sizes.width, sizes.value_width};
}

// The result, then the gradients of the query, the key, the value and perhaps the mask.
Tensors run(Tensors inputs, AttentionOptions options, const Attend& attend = scaled_dot_product_attention,
            bool create_graph = false) {
  for (Tensor& x : inputs) x = x.detach().requires_grad_();
  if (inputs.size() > 3) options.attn_mask = inputs[3];
  options.enable_gqa = true;
  manual_seed(3);
  const Tensor out = attend(inputs[0], inputs[1], inputs[2], options);
  // Eighths, which every dtype holds.
  const Tensor seed = (Random(2).integers(out.shape(), -8, 9, float64) / 8).to(out.device(), out.dtype());
  Tensors results = grad(out, inputs, {.seed = seed, .create_graph = create_graph});
  results.insert(results.begin(), out);
  return results;
}

Tensor for_each_head(const Tensor& x, const Tensor& query) {
  return index_select(x, (arange(query.size(0)) / (query.size(0) / x.size(0))).to(x.device(), int64));
}

// The textbook formula, in float64 on the CPU.
Tensors expected_of(Tensors inputs, AttentionOptions options) {
  for (Tensor& x : inputs) x = x.to(Device::cpu(), float64);
  if (options.attn_mask.defined()) options.attn_mask = options.attn_mask.to(Device::cpu());
  return run(inputs, options, [](const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& given) {
    const Tensor& mask = given.attn_mask;
    Tensor powers = exp(matmul(q, for_each_head(k, q).transpose(1, 2)) / std::sqrt(q.size(2)));
    if (mask.defined()) powers = powers * (mask.dtype() == bool_ ? mask : exp(mask.to(float64)));
    if (given.causal) powers = powers * (arange(k.size(1)) <= arange(q.size(1)).unsqueeze(1));
    const Tensor total = sum(powers, 2, true);
    return matmul(powers / where(total == 0, 1, total), for_each_head(v, q));
  });
}

// A few roundings of the largest element, or of 1.
void check_close(const Tensors& actual, const Tensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    const DType dtype = actual[0].dtype();
    const double bound = dtype == float64 ? 0x1p-46 : dtype == float32 ? 0x1p-18 : dtype == float16 ? 0x1p-9 : 0x1p-6;
    const Tensor wanted = expected[i].to(Device::cpu(), float64);
    const double largest = std::max(max(abs(wanted)).item<double>(), 1.0);
    CHECK_THAT(actual[i].to(Device::cpu(), float64), IsClose(wanted, {0, bound * largest}));
  }
}

// Hides the first query from all keys, most of the others from a long run of them, and a third of the rest.
Tensor patchy_mask(int64_t queries, int64_t keys) {
  const Tensor mask = Random(4).integers({queries, keys}, 0, 3, bool_);
  if (queries > 1) mask[0].fill_(false);
  mask.slice(0, 0, 130).slice(1, 0, keys * 2 / 3).fill_(false);
  return mask;
}

}  // namespace

TEST_CASE("Attention and its gradients match the formula across tiles", "[ops][attention]") {
  const Sizes sizes = GENERATE(Sizes{2, 2, 70, 70, 32, 32}, Sizes{2, 1, 133, 101, 20, 9}, Sizes{1, 1, 19, 200, 64, 64},
                               Sizes{1, 1, 34, 67, 128, 72}, Sizes{1, 1, 18, 35, 150, 261}, Sizes{4, 2, 1, 700, 64, 40},
                               Sizes{1, 1, 1, 2100, 33, 17}, Sizes{3, 3, 5, 300, 8, 24});
  const bool causal = GENERATE(false, true);
  for (const DType dtype : kFloats) {
    // Each dtype takes another kind of mask, which changes with `causal`.
    const auto kind = (static_cast<int>(dtype) + int{causal} * 2 + sizes.queries) % 4;
    CAPTURE(sizes, causal, dtype, kind);
    Tensors inputs = sizes.draw(dtype);
    AttentionOptions options{.causal = causal};
    if (kind == 1) options.attn_mask = patchy_mask(sizes.queries, sizes.keys);
    if (kind == 2) options.attn_mask = Random().integers({sizes.heads, 1, sizes.keys}, 0, 3, bool_);
    if (kind == 3) {
      const Tensor bias = Random().distinct({sizes.queries, sizes.keys}, accumulation_dtype(dtype));
      inputs.push_back(where(patchy_mask(sizes.queries, sizes.keys), bias, -kInf));
    }
    check_close(run(inputs, options), expected_of(inputs, options));
  }
}

TEST_CASE("Threads share a few long heads, and repeat their bits", "[ops][attention][cpu]") {
  const Sizes sizes = GENERATE(Sizes{1, 1, 600, 580, 16, 24}, Sizes{6, 2, 100, 120, 16, 8},
                               Sizes{1, 1, 40, 900, 16, 16}, Sizes{3, 3, 2, 4000, 16, 16});
  const AttentionOptions options{.causal = GENERATE(false, true)};
  const Tensors inputs = sizes.draw(float32), expected = expected_of(inputs, options);
  for (const int threads : {1, 2, 5}) {
    CAPTURE(sizes, options.causal, threads);
    const ThreadCount count(threads);
    const Tensors first = run(inputs, options), second = run(inputs, options);
    check_close(first, expected);
    for (size_t i = 0; i < first.size(); ++i) CHECK(bytes_of(first[i]) == bytes_of(second[i]));
  }
}

TEST_CASE("A query that sees no key gives zeros and zero gradients", "[ops][attention]") {
  const Tensor keep = on_device(tensor({{true, true}, {false, false}}));
  for (const Tensor& mask : {keep, where(keep, doubles({0}), -kInf)}) {
    for (const bool create_graph : {false, true}) {
      const Tensor q = leaf({0, kNaN}, {2, 1}), k = leaf({0, 0}, {2, 1}), v = leaf({2, 6}, {2, 1});
      const Tensor out = scaled_dot_product_attention(q, k, v, {.attn_mask = mask});
      CHECK_THAT(out, IsEqual(doubles({4, 0}, {2, 1})));
      const Tensors gradients = grad(sum(out), {q, k, v}, {.create_graph = create_graph});
      CHECK_THAT(gradients[0], IsEqual(doubles({0, 0}, {2, 1})));
      CHECK_THAT(gradients[1], IsEqual(doubles({0, 0}, {2, 1})));
      CHECK_THAT(gradients[2], IsEqual(doubles({0.5, 0.5}, {2, 1})));
    }
  }
}

TEST_CASE("A hidden key has no effect, whatever it holds", "[ops][attention]") {
  const Sizes sizes = GENERATE(Sizes{1, 1, 1, 90, 8, 8}, Sizes{2, 1, 40, 90, 16, 16});
  const DType dtype = GENERATE(bfloat16, float32);
  const Tensor keep = arange(sizes.keys, test_device()) < 45;
  const Tensors clean = sizes.draw(dtype), dirty = sizes.draw(dtype);
  dirty[1].slice(1, 45, None, 2).fill_(kNaN);
  dirty[1].slice(1, 46, None, 4).fill_(kInf);
  dirty[2].slice(1, 45, None, 3).fill_(-kInf);
  dirty[2].slice(1, 46, None, 3).fill_(kNaN);
  for (const AttentionOptions& options :
       {AttentionOptions{keep}, {where(keep, zeros({1}, dtype, test_device()), -kInf)}, {.causal = true}}) {
    CAPTURE(sizes, dtype, options.causal);
    const Tensors expected = expected_of(clean, options);
    check_close(run(dirty, options), expected);
    check_close(run(dirty, options, scaled_dot_product_attention, true), expected);
  }
}

TEST_CASE("A NaN reaches exactly the queries that see it", "[ops][attention]") {
  const DType dtype = GENERATE(float16, float32);
  const size_t poisoned = GENERATE(1, 2);
  const Tensors inputs = Sizes{1, 1, 40, 40, 8, 8}.draw(dtype);
  inputs[poisoned][0][21][3].fill_(kNaN);
  const Tensors results = run(inputs, {.causal = true});
  for (const Tensor& x : {results[0], results[1]}) {
    CHECK_THAT(any(x[0] != x[0], 1), IsEqual(arange(40, test_device()) >= 21));
  }
}

TEST_CASE("A huge finite mask over a whole row leaves its gradients right", "[ops][attention]") {
  const int64_t queries = GENERATE(2, 20);
  const Tensors inputs = Sizes{1, 1, queries, 12, 8, 8}.draw(float32);
  const double fill = GENERATE(-1e30, double{std::numeric_limits<float>::lowest()});
  const Tensors actual = run(inputs, {.attn_mask = full({1}, fill, float32, test_device())});
  const Tensors uniform = expected_of({zeros_like(inputs[0]), inputs[1], inputs[2]}, {});
  check_close({actual[0], actual[3]}, {uniform[0], uniform[3]});
}

TEST_CASE("Attention drops the same weights forward, backward and on every device", "[ops][attention]") {
  const Sizes sizes = GENERATE(Sizes{2, 1, 70, 105, 16, 16}, Sizes{2, 1, 1, 530, 4, 4});
  const AttentionOptions options{.dropout_p = 0.3, .causal = sizes.queries > 1 && GENERATE(false, true)};
  for (const DType dtype : {float16, float32, float64}) {
    CAPTURE(sizes, options.causal, dtype);
    const Tensors inputs = sizes.draw(dtype);
    Tensors wide;
    for (const Tensor& x : inputs) wide.push_back(x.to(Device::cpu(), float64));
    const Tensors expected = run(wide, options, [](const auto& q, const auto& k, const auto& v, const auto& given) {
      return matmul(attention_weights(q, k, given), v);
    });
    check_close(run(inputs, options), expected);
    check_close(run(inputs, options, scaled_dot_product_attention, true), expected);
  }
}

TEST_CASE("Attention's dropout keeps its share, scales it, and draws anew", "[ops][attention]") {
  const Tensor x = zeros({2, 64, 1}, test_device()), identity = eye(64, test_device());
  const auto weights = [&](double p) { return scaled_dot_product_attention(x, x, identity, {.dropout_p = p}) * 64; };
  const Tensor first = weights(0.75);
  CHECK(all(where(first == 0, true, first == 4)).item<bool>());
  CHECK(std::abs(mean(first).item<double>() - 1) < 0.1);  // Five standard deviations.
  CHECK(any(first[0] != first[1]).item<bool>());
  CHECK(any(first != weights(0.75)).item<bool>());
  CHECK_THAT(weights(1), IsEqual(zeros_like(first)));
  const Tensor state = get_rng_state();
  CHECK_THAT(weights(0), IsEqual(ones_like(first)));
  CHECK_THAT(get_rng_state(), IsEqual(state));
}

TEST_CASE("Attention's memory is linear in the length", "[ops][attention]") {
  const ThreadCount count(2);
  const auto peak = [](int64_t length) {
    const Tensors inputs = Sizes{1, 1, length, length, 8, 8}.draw(float32);
    const AttentionOptions options{ones({length}, bool_, test_device()), 0.1, true};
    return peak_of([&] { run(inputs, options); });
  };
  const int64_t length = is_simulated() ? 256 : 2048;
  CHECK(peak(length) < length * length);
  CHECK(peak(length) < 2.5 * peak(length / 2));
}

TEST_CASE("Heads of a packed projection are read in place and joined for free", "[ops][attention]") {
  const Tensor packed = Random().distinct({2, 20, 3, 4, 8}, float32).requires_grad_();
  const Tensor heads = packed.permute({2, 0, 3, 1, 4});
  const Tensor q = heads[0], k = heads[1], v = heads[2];
  const Tensor out = scaled_dot_product_attention(q, k, v, {.causal = true});
  CHECK(out.transpose(1, 2).reshape({2, 20, 32}).shares_memory(out));
  const Tensor plain = scaled_dot_product_attention(q.contiguous(), k.contiguous(), v.contiguous(), {.causal = true});
  CHECK(plain.is_contiguous());
  CHECK_THAT(out, IsEqual(plain));
  CHECK_THAT(grad(sum(square(out)), {packed})[0], IsEqual(grad(sum(square(plain)), {packed})[0]));
}

TEST_CASE("Attention joins autocast, and keeps its mask wide", "[ops][attention]") {
  const Tensors inputs = Sizes{1, 1, 3, 4, 8, 8}.draw(float32);
  const AttentionOptions options{full({1}, -1e9, float32, test_device())};
  const Tensor expected =
      scaled_dot_product_attention(inputs[0].to(float16), inputs[1].to(float16), inputs[2].to(float16), options);
  const Autocast autocast(float16);
  CHECK_THAT(scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], options), IsEqual(expected));
}

TEST_CASE("Attention says what does not fit", "[ops][attention]") {
  const auto attend = [](const Shape& q, const Shape& k, const Shape& v, const AttentionOptions& options = {}) {
    return scaled_dot_product_attention(ones(q, test_device()), ones(k, test_device()), ones(v, test_device()),
                                        options);
  };
  const Tensor state = get_rng_state();
  CHECK_ERROR(ValueError, "scaled_dot_product_attention*[4]*length, width", attend({4}, {3, 4}, {3, 4}));
  CHECK_ERROR(ValueError, "[2, 4]*[3, 5]*width", attend({2, 4}, {3, 5}, {3, 4}));
  CHECK_ERROR(ValueError, "[3, 4]*[2, 4]*length", attend({2, 4}, {3, 4}, {2, 4}));
  CHECK_ERROR(ValueError, "[4, 2, 4]*[2, 3, 4]*enable_gqa", attend({4, 2, 4}, {2, 3, 4}, {2, 3, 4}));
  CHECK_ERROR(ValueError, "do not divide", attend({4, 2, 4}, {3, 3, 4}, {3, 3, 4}, {.enable_gqa = true}));
  CHECK_ERROR(ValueError, "attn_mask*[3, 2]*[2, 3]",
              attend({2, 4}, {3, 4}, {3, 4}, {ones({3, 2}, test_device()), 0.5}));
  CHECK_ERROR(TypeError, "attn_mask*int64*bool", attend({2, 4}, {3, 4}, {3, 4}, {longs({1, 1, 0})}));
  CHECK_ERROR(ValueError, "dropout_p*1.5", attend({2, 4}, {3, 4}, {3, 4}, {.dropout_p = 1.5}));
  CHECK_ERROR(ValueError, "scale*nan", attend({2, 4}, {3, 4}, {3, 4}, {.scale = kNaN}));
  const Tensor x = ones({2, 2}, test_device());
  CHECK_ERROR(TypeError, "float32*float64", scaled_dot_product_attention(x, x, x.to(float64)));
  CHECK_THAT(get_rng_state(), IsEqual(state));
}

}  // namespace reel::test
