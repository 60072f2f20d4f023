// The basic layers. They start as PyTorch's do, in float32 on the CPU.
#pragma once
#include <reel/nn/module.h>
#include <reel/ops/embedding.h>
#include <reel/ops/matmul.h>

namespace REEL_PUBLIC reel {
namespace nn {

/// `x @ weight.T + bias`.
class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, bool with_bias = true);
  /// On these very tensors, so that `Linear(embedding.weight)` ties the two layers.
  explicit Linear(const Tensor& given_weight, const Tensor& given_bias = {});

  Tensor forward(const Tensor& x) const { return linear(x, weight, bias); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  const Tensor weight;  ///< [out_features, in_features].
  const Tensor bias;    ///< [out_features], or an empty handle.
};

/// A table of rows, looked up by id. A large one's gradient stays a list of the rows that were read.
class Embedding : public Module {
 public:
  /// The row `padding_idx` starts as zeros and gets no gradient.
  Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx = {});
  /// On this very tensor: pretrained vectors, or another layer's weight.
  explicit Embedding(const Tensor& given_weight, std::optional<int64_t> padding_idx = {});

  Tensor forward(const Tensor& ids) const { return embedding(weight, ids, padding_idx_); }
  Tensor operator()(const Tensor& ids) const { return forward(ids); }

  const Tensor weight;  ///< [num_embeddings, embedding_dim].

 private:
  std::optional<int64_t> padding_idx_;
};

/// The options of `embedding_bag` that hold for every call.
struct BagOptions {
  Reduce mode = Reduce::mean;
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx{};
};

/// A table whose rows are reduced by the bag.
class EmbeddingBag : public Module {
 public:
  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const BagOptions& options = {});
  explicit EmbeddingBag(const Tensor& given_weight, const BagOptions& options = {});

  /// Without offsets, each row of the 2-D `ids` is a bag.
  Tensor forward(const Tensor& ids, const Tensor& offsets = {}, const Tensor& per_sample_weights = {}) const;
  Tensor operator()(const Tensor& ids, const Tensor& offsets = {}, const Tensor& per_sample_weights = {}) const {
    return forward(ids, offsets, per_sample_weights);
  }

  const Tensor weight;  ///< [num_embeddings, embedding_dim].

 private:
  BagOptions options_;
};

/// A function of one tensor, as a module. A temporary gives up its memory, as it would to the function.
class Activation : public Module {
 public:
  Tensor forward(const Input& x) const { return function_(x); }
  Tensor operator()(const Input& x) const { return forward(x); }

 protected:
  Activation(std::string description, std::function<Tensor(const Input&)> function)
      : Module(std::move(description)), function_(std::move(function)) {}

 private:
  std::function<Tensor(const Input&)> function_;
};

struct Identity : Activation {
  Identity();
};
struct ReLU : Activation {
  ReLU();
};
struct LeakyReLU : Activation {
  explicit LeakyReLU(double negative_slope = 0.01);
};
/// The exact form, with erf.
struct GELU : Activation {
  GELU();
};
/// PyTorch's `GELU(approximate="tanh")`.
struct GELUTanh : Activation {
  GELUTanh();
};
struct ELU : Activation {
  explicit ELU(double alpha = 1);
};
struct SiLU : Activation {
  SiLU();
};
struct Sigmoid : Activation {
  Sigmoid();
};
struct Tanh : Activation {
  Tanh();
};
struct Softplus : Activation {
  Softplus();
};
struct Softmax : Activation {
  explicit Softmax(Axis axis);
};
struct LogSoftmax : Activation {
  explicit LogSoftmax(Axis axis);
};
/// Merges the axes from `first` to `last`: by default, all but the batch's.
struct Flatten : Activation {
  explicit Flatten(Axis first = 1, Axis last = -1);
};

}  // namespace nn
}  // namespace reel
