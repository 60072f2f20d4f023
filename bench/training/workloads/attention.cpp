// Attention as models use it, and the products of a GPT-2.
#include "harness.h"
using namespace yardstick;

namespace {

#ifdef TORCH_VERSION
struct Attending {
  Tensor attn_mask{};
  double dropout_p = 0;
  bool causal = false;
  bool enable_gqa = false;
};
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const Attending& options) {
  const auto mask = options.attn_mask.defined() ? std::optional(options.attn_mask) : std::nullopt;
  return at::scaled_dot_product_attention(q, k, v, mask, options.dropout_p, options.causal, {}, options.enable_gqa);
}
#else
using Attending = reel::AttentionOptions;
constexpr auto attend = reel::scaled_dot_product_attention;
#endif

using AttentionDType = std::remove_const_t<decltype(reel::float32)>;

// The libraries round 16-bit numbers differently, and drop different weights, so such rows only compare shapes.
Tensor shape_only(const Tensor& x) { return reel::zeros_like(x[0].detach()); }

// Forward and backward, on the slices of one projection.
Step self_attention(Inputs& in, Dims sizes, const Attending& options, AttentionDType dtype = reel::float32) {
  const int64_t batch = sizes[0], length = sizes[1], heads = sizes[2], width = sizes[3];
  Tensor packed = in.normal({batch, length, 3, heads, width}).to(dtype);
  packed.requires_grad_();
  const Tensor seed = in.normal({batch, length, heads * width}).to(dtype);
  return [=]() mutable {
    const Tensor parts = packed.permute({2, 0, 3, 1, 4});
    const Tensor mixed = attend(parts[0], parts[1], parts[2], options);
    const Tensor result = gradient(packed, mixed.transpose(1, 2).reshape({batch, length, heads * width}), seed);
    return dtype == reel::float32 && options.dropout_p == 0 ? result : shape_only(result[0]);
  };
}

Step decoding(Inputs& in, int64_t heads, int64_t key_heads, int64_t length, int64_t width) {
  const Tensor q = in.normal({1, heads, 1, width});
  const Tensor k = in.normal({1, key_heads, length, width}), v = in.normal({1, key_heads, length, width});
  return [=] { return attend(q, k, v, {.enable_gqa = heads != key_heads}); };
}

Step projection(Inputs& in, int64_t rows, int64_t outputs, AttentionDType dtype = reel::float32) {
  const Tensor x = in.normal({rows, 768}).to(dtype), weight = in.normal({outputs, 768}).to(dtype);
  const Tensor bias = in.normal({outputs}).to(dtype);
  return [=] {
    const Tensor y = reel::linear(x, weight, bias);
    return dtype == reel::float32 ? y : shape_only(y);
  };
}

}  // namespace

WORKLOAD(attention_tiny) { return self_attention(in, {in.large(4), in.about(16), 2, 16}, {}); }
WORKLOAD(attention_gpt2) { return self_attention(in, {in.large(1), in.about(512), 12, 64}, {.causal = true}); }
WORKLOAD(attention_vit) { return self_attention(in, {in.large(2), in.about(197), 6, 64}, {}); }
WORKLOAD(attention_one_long_head) { return self_attention(in, {1, in.large(2048), 1, 128}, {.causal = true}); }
WORKLOAD(attention_bfloat16) {
  return self_attention(in, {in.large(1), in.about(512), 12, 64}, {.causal = true}, reel::bfloat16);
}
WORKLOAD(attention_dropout) {
  return self_attention(in, {in.large(2), in.about(256), 6, 64}, {.dropout_p = 0.1, .causal = true});
}
WORKLOAD(attention_padded) {
  const int64_t batch = in.large(4), length = in.about(128);
  const Tensor lengths = in.uniform_ids({batch, 1, 1, 1}, length / 2) + length / 2;
  const Tensor positions = reel::cumsum(in.uniform_ids({length}, 1) + 1, 0);
  return self_attention(in, {batch, length, 12, 64}, {.attn_mask = positions <= lengths});
}
WORKLOAD(attention_masked_forward) {
  const int64_t batch = in.large(2), length = in.about(256);
  const Tensor x = in.normal({3, batch, 8, length, 64}), mask = in.normal({batch, 1, length, length}) > -1;
  return [=] { return attend(x[0], x[1], x[2], {.attn_mask = mask}); };
}
WORKLOAD(attention_decode) { return decoding(in, 12, 12, in.large(1024), 64); }
WORKLOAD(attention_decode_grouped) { return decoding(in, 16, 4, in.large(4096), 128); }

WORKLOAD(gpt2_projection) { return projection(in, in.large(256), 3072); }
WORKLOAD(gpt2_projection_one_row) { return projection(in, 1, in.about(3072)); }
WORKLOAD(gpt2_projection_bfloat16) { return projection(in, in.large(256), 3072, reel::bfloat16); }
WORKLOAD(gpt2_logits) { return projection(in, in.large(128), 50257); }
