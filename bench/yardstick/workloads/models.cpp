// Training steps that need attention, convolution or second derivatives.
#include "harness.h"
using namespace yardstick;

WORKLOAD(transformer_step) {
  const int64_t batch = in.large(8), length = in.about(128), heads = 4, head = 32, width = heads * head;
  const int64_t tokens = 256, layers = 2;
  std::vector<Tensor> p{in.parameter({tokens, width}, 0.1F), in.parameter({length, width}, 0.1F)};
  const auto add_block = [&](int64_t from, int64_t middle, int64_t back) {
    for (const Dims& shape : {Dims{from}, {from}, {middle, from}, {middle}, {from, back}, {from}}) {
      p.push_back(in.parameter(shape, shape.size() == 1 ? 0.5F : 0.05F));
    }
  };
  for (int64_t i = 0; i < layers; ++i) {
    add_block(width, 3 * width, width);
    add_block(width, 4 * width, 4 * width);
  }
  auto optimizer = std::make_shared<reel::optim::Adam>(reel::optim::Adam(p, {.lr = 1e-4}));
  Tensor ids = in.uniform_ids({batch, length}, tokens), next = in.uniform_ids({batch * length}, tokens);
  return [=] {
    Tensor x = reel::embedding(p[0], ids) + p[1];
    for (size_t i = 2; i < p.size(); i += 12) {
      Tensor qkv = reel::linear(reel::layer_norm(x, p[i], p[i + 1]), p[i + 2], p[i + 3]);
      qkv = qkv.reshape({batch, length, 3, heads, head}).permute({2, 0, 3, 1, 4});
      Tensor mixed = reel::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.causal = true});
      x = x + reel::linear(mixed.transpose(1, 2).reshape({batch, length, width}), p[i + 4], p[i + 5]);
      Tensor hidden = reel::gelu(reel::linear(reel::layer_norm(x, p[i + 6], p[i + 7]), p[i + 8], p[i + 9]));
      x = x + reel::linear(hidden, p[i + 10], p[i + 11]);
    }
    Tensor logits = reel::matmul(x.reshape({batch * length, width}), p[0].transpose(0, 1));
    return descend(*optimizer, reel::cross_entropy(logits, next));
  };
}

WORKLOAD(convnet_step) {
  const int64_t batch = in.large(64), narrow = in.about(16), wide = in.about(32);
  std::vector<Tensor> p{in.parameter({narrow, 1, 3, 3}, 0.3F),    in.parameter({narrow}, 0.01F),
                        in.parameter({wide, narrow, 3, 3}, 0.1F), in.parameter({wide}, 0.01F),
                        in.parameter({10, wide * 49}, 0.02F),     in.parameter({10}, 0.01F)};
  auto optimizer = std::make_shared<reel::optim::Adam>(reel::optim::Adam(p, {.lr = 1e-5}));
  Tensor images = in.normal({batch, 1, 28, 28}), labels = in.uniform_ids({batch}, 10);
  return [=] {
    Tensor x = reel::max_pool2d(reel::relu(reel::conv2d(images, p[0], p[1], {.padding = 1})), 2);
    x = reel::max_pool2d(reel::relu(reel::conv2d(x, p[2], p[3], {.padding = 1})), 2);
    return descend(*optimizer, reel::cross_entropy(reel::linear(x.reshape({batch, -1}), p[4], p[5]), labels));
  };
}

WORKLOAD(second_order_step) {
  const int64_t points = in.large(128), width = in.about(32);
  std::vector<Tensor> p{in.parameter({width, 1}, 1), in.parameter({width}, 0.5F),    in.parameter({width, width}, 0.2F),
                        in.parameter({width}, 0.1F), in.parameter({1, width}, 0.2F), in.parameter({1}, 0.1F)};
  auto optimizer = std::make_shared<reel::optim::Adam>(reel::optim::Adam(p, {.lr = 1e-4}));
  Tensor grid = in.normal({points, 1}), forcing = in.normal({points, 1});
  return [=] {
    Tensor x = grid.detach();
    x.requires_grad_();
    Tensor u = reel::linear(reel::tanh(reel::linear(reel::tanh(reel::linear(x, p[0], p[1])), p[2], p[3])), p[4], p[5]);
    Tensor slope = reel::grad(reel::sum(u), {x}, {.create_graph = true})[0];
    Tensor curvature = reel::grad(reel::sum(slope), {x}, {.create_graph = true})[0];
    return descend(*optimizer, reel::mean(reel::square(curvature + u - forcing)));
  };
}
