#include <reel/core/fail.h>
#include <reel/nn/init.h>
#include <reel/nn/layers.h>
#include <reel/ops/creation.h>
#include <reel/ops/random.h>
#include <reel/ops/softmax.h>
#include <reel/ops/unary.h>

#include <algorithm>
#include <cmath>

namespace reel::nn {
namespace {

Shape matrix_shape(const char* layer, int64_t rows, int64_t columns) {
  if (rows < 0 || columns < 0) fail<ValueError>(layer, "the size {} is negative", std::min(rows, columns));
  return {rows, columns};
}

const Shape& matrix_shape(const char* layer, const Tensor& weight) {
  if (!weight.defined()) Tensor::throw_empty(layer);
  if (weight.dim() != 2) fail<ValueError>(layer, "the weight must be 2-D, not {}", to_string(weight.shape()));
  return weight.shape();
}

std::string describe_linear(const Shape& shape, bool with_bias) {
  return fmt::format("Linear({}, {}{})", shape[1], shape[0], with_bias ? "" : ", bias=false");
}

std::string describe_linear(const Tensor& weight, const Tensor& bias) {
  const Shape& shape = matrix_shape("Linear", weight);
  if (bias.defined() && bias.shape() != Shape{shape[0]}) {
    fail<ValueError>("Linear", "a weight of shape {} takes a bias of shape [{}], not {}", to_string(shape), shape[0],
                     to_string(bias.shape()));
  }
  return describe_linear(shape, bias.defined());
}

Tensor linear_start(const Shape& shape, int64_t fan_in) {
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  return init::uniform_(empty(shape), -bound, bound);
}

std::string describe_table(const char* layer, const Shape& shape, std::optional<int64_t> padding_idx) {
  if (!padding_idx) return fmt::format("{}({}, {})", layer, shape[0], shape[1]);
  if (*padding_idx < -shape[0] || *padding_idx >= shape[0]) {
    fail<IndexError>(layer, "padding_idx {} is out of range for {} rows", *padding_idx, shape[0]);
  }
  return fmt::format("{}({}, {}, padding_idx={})", layer, shape[0], shape[1], *padding_idx);
}

Tensor table_start(const Shape& shape, std::optional<int64_t> padding_idx) {
  Tensor table = randn(shape);
  if (padding_idx) table[*padding_idx].zero_();
  return table;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, bool with_bias)
    : Module(describe_linear(matrix_shape("Linear", out_features, in_features), with_bias)),
      weight(register_parameter("weight", linear_start({out_features, in_features}, in_features))),
      bias(register_parameter("bias", with_bias ? linear_start({out_features}, in_features) : Tensor())) {}

Linear::Linear(const Tensor& given_weight, const Tensor& given_bias)
    : Module(describe_linear(given_weight, given_bias)),
      weight(register_parameter("weight", given_weight)),
      bias(register_parameter("bias", given_bias)) {}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx)
    : Module(describe_table("Embedding", matrix_shape("Embedding", num_embeddings, embedding_dim), padding_idx)),
      weight(register_parameter("weight", table_start({num_embeddings, embedding_dim}, padding_idx))),
      padding_idx_(padding_idx) {}

Embedding::Embedding(const Tensor& given_weight, std::optional<int64_t> padding_idx)
    : Module(describe_table("Embedding", matrix_shape("Embedding", given_weight), padding_idx)),
      weight(register_parameter("weight", given_weight)),
      padding_idx_(padding_idx) {}

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const BagOptions& options)
    : Module(describe_table("EmbeddingBag", matrix_shape("EmbeddingBag", num_embeddings, embedding_dim),
                            options.padding_idx)),
      weight(register_parameter("weight", table_start({num_embeddings, embedding_dim}, options.padding_idx))),
      options_(options) {}

EmbeddingBag::EmbeddingBag(const Tensor& given_weight, const BagOptions& options)
    : Module(describe_table("EmbeddingBag", matrix_shape("EmbeddingBag", given_weight), options.padding_idx)),
      weight(register_parameter("weight", given_weight)),
      options_(options) {}

Tensor EmbeddingBag::forward(const Tensor& ids, const Tensor& offsets, const Tensor& per_sample_weights) const {
  const EmbeddingBagOptions options{options_.mode, per_sample_weights, options_.include_last_offset,
                                    options_.padding_idx};
  return offsets.defined() ? embedding_bag(weight, ids, offsets, options) : embedding_bag(weight, ids, options);
}

Identity::Identity() : Activation("Identity", [](const Input& x) { return x.tensor(); }) {}

ReLU::ReLU() : Activation("ReLU", relu) {}

LeakyReLU::LeakyReLU(double negative_slope)
    : Activation(fmt::format("LeakyReLU({})", negative_slope),
                 [=](const Input& x) { return leaky_relu(x, negative_slope); }) {}

GELU::GELU() : Activation("GELU", gelu) {}

GELUTanh::GELUTanh() : Activation("GELUTanh", gelu_tanh) {}

ELU::ELU(double alpha) : Activation(fmt::format("ELU({})", alpha), [=](const Input& x) { return elu(x, alpha); }) {}

SiLU::SiLU() : Activation("SiLU", silu) {}

Sigmoid::Sigmoid() : Activation("Sigmoid", sigmoid) {}

Tanh::Tanh() : Activation("Tanh", reel::tanh) {}

Softplus::Softplus() : Activation("Softplus", softplus) {}

Softmax::Softmax(Axis axis)
    : Activation(fmt::format("Softmax({})", axis.value()), [=](const Input& x) { return softmax(x.tensor(), axis); }) {}

LogSoftmax::LogSoftmax(Axis axis)
    : Activation(fmt::format("LogSoftmax({})", axis.value()),
                 [=](const Input& x) { return log_softmax(x.tensor(), axis); }) {}

Flatten::Flatten(Axis first, Axis last)
    : Activation(fmt::format("Flatten({}, {})", first.value(), last.value()),
                 [=](const Input& x) { return x.tensor().flatten(first, last); }) {}

}  // namespace reel::nn
