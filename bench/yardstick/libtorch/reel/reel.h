// The part of Reel's API that the workloads call, spelled in LibTorch. Where LibTorch offers a
// faster route than its default (fused Adam, sparse embedding gradients), this takes it.
#pragma once
#include <torch/torch.h>

#include <vector>

namespace reel {

using Tensor = torch::Tensor;
using NoGrad = torch::NoGradGuard;
using Axes = at::IntArrayRef;
using at::indexing::Slice;

inline constexpr auto bool_ = torch::kBool;
inline constexpr auto uint8 = torch::kUInt8;
inline constexpr auto int8 = torch::kInt8;
inline constexpr auto int16 = torch::kInt16;
inline constexpr auto int32 = torch::kInt32;
inline constexpr auto int64 = torch::kInt64;
inline constexpr auto float16 = torch::kFloat16;
inline constexpr auto bfloat16 = torch::kBFloat16;
inline constexpr auto float32 = torch::kFloat32;
inline constexpr auto float64 = torch::kFloat64;
inline constexpr auto complex64 = torch::kComplexFloat;
inline constexpr auto complex128 = torch::kComplexDouble;

struct Device {
  static torch::Device cpu() { return torch::kCPU; }
  static torch::Device cuda() { return {torch::kCUDA, 0}; }
};

inline void set_num_threads(int n) { at::set_num_threads(n); }
inline void synchronize() {
  static const bool has_gpu = torch::cuda::is_available();
  if (has_gpu) torch::cuda::synchronize();
}

template <class T>
Tensor from_vector(const std::vector<T>& values, Axes shape) {
  return torch::from_blob(const_cast<T*>(values.data()), shape, c10::CppTypeToScalarType<T>::value).clone();
}
template <class T>
std::vector<T> to_vector(const Tensor& t) {
  const Tensor host = t.cpu().contiguous();
  return {host.data_ptr<T>(), host.data_ptr<T>() + host.numel()};
}
inline void zero_grad(std::vector<Tensor> tensors) {
  for (Tensor& t : tensors) t.mutable_grad().reset();
}

using at::argmax, at::cat, at::cumsum, at::exp, at::gelu, at::linear, at::log, at::log_sigmoid;
using at::log_softmax, at::logsumexp, at::matmul, at::max_pool2d, at::mean, at::nonzero, at::relu;
using at::sigmoid, at::softmax, at::sqrt, at::square, at::stack, at::sum, at::tanh, at::where;
using at::zeros_like;

inline Tensor max(const Tensor& x, int64_t axis) { return at::amax(x, axis); }

struct Sorted {
  Tensor values, indices;
};
inline Sorted sort(const Tensor& x, int64_t axis = -1, bool descending = false) {
  auto [values, indices] = at::sort(x, /*stable=*/true, axis, descending);
  return {values, indices};
}
inline Tensor argsort(const Tensor& x, int64_t axis = -1, bool descending = false) {
  return at::argsort(x, /*stable=*/true, axis, descending);
}
inline Sorted topk(const Tensor& x, int64_t k, int64_t axis = -1) {
  auto [values, indices] = at::topk(x, k, axis);
  return {values, indices};
}

inline Tensor index_select(const Tensor& x, const Tensor& index, int64_t axis = 0) {
  return at::index_select(x, axis, index);
}
inline Tensor index_sample(const Tensor& x, const Tensor& index) { return at::gather(x, 1, index); }
inline Tensor index_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis = 0) {
  return at::index_add(x, axis, index, source);
}
inline Tensor embedding(const Tensor& table, const Tensor& ids) {
  const bool sparse = table.is_cpu() && table.size(0) > 4 * ids.numel();
  return at::embedding(table, ids, -1, false, sparse);
}

using at::bincount, at::flip, at::masked_fill, at::one_hot, at::repeat_interleave, at::roll, at::searchsorted, at::tril;

enum class Reduce { sum, mean, max };
inline Tensor scatter_add(const Tensor& x, const Tensor& index, const Tensor& source, int64_t axis) {
  return at::scatter_add(x, axis, index, source);
}
// For a list of rows. On the CPU an expanded index takes a faster route than index_reduce does.
inline Tensor scatter_reduce(const Tensor& x, const Tensor& index, const Tensor& source, Reduce reduce, int64_t axis,
                             bool include_self) {
  const char* const name = reduce == Reduce::sum ? "sum" : reduce == Reduce::mean ? "mean" : "amax";
  return at::scatter_reduce(x, axis, index.unsqueeze(1 - axis).expand_as(source), source, name, include_self);
}
inline Tensor index_fill(const Tensor& x, const Tensor& index, double value) { return x.index_fill(0, index, value); }
struct EmbeddingBagOptions {
  Reduce mode;
};
inline Tensor embedding_bag(const Tensor& table, const Tensor& ids, EmbeddingBagOptions options) {
  const Tensor offsets = at::arange(0, ids.numel(), ids.size(1), ids.options());
  return std::get<0>(at::embedding_bag(table, ids.flatten(), offsets, false, static_cast<int64_t>(options.mode)));
}
struct UniqueOptions {
  bool return_inverse, return_counts;
};
struct Unique {
  Tensor values, inverse, counts;
};
inline Unique unique(const Tensor& x, UniqueOptions options) {
  auto [values, inverse, counts] = at::_unique2(x, /*sorted=*/true, options.return_inverse, options.return_counts);
  return {values, inverse, counts};
}
enum class PadMode { constant, reflect };
inline Tensor pad(const Tensor& x, Axes widths, PadMode mode) {
  return at::pad(x, widths, mode == PadMode::reflect ? "reflect" : "constant");
}

inline Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return at::layer_norm(x, {x.size(-1)}, weight, bias);
}
inline Tensor cross_entropy(const Tensor& logits, const Tensor& target) {
  return at::cross_entropy_loss(logits, target);
}
struct AttentionOptions {
  bool causal = false;
};
inline Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                           AttentionOptions options = {}) {
  return at::scaled_dot_product_attention(q, k, v, {}, 0.0, options.causal);
}
struct ConvOptions {
  int64_t stride = 1, padding = 0;
};
inline Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvOptions options = {}) {
  return at::conv2d(x, weight, bias, options.stride, options.padding);
}

struct GradOptions {
  bool create_graph = false;
};
inline std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, GradOptions options = {}) {
  return torch::autograd::grad({output}, inputs, {}, options.create_graph, options.create_graph);
}

namespace optim {

struct Options {
  double lr;
};

class SGD {
 public:
  SGD(std::vector<Tensor> parameters, Options options) : parameters_(std::move(parameters)), lr_(options.lr) {}
  void zero_grad() { reel::zero_grad(parameters_); }
  void step() {
    NoGrad guard;
    for (Tensor& p : parameters_) p.add_(p.grad(), -lr_);
  }

 private:
  std::vector<Tensor> parameters_;
  double lr_;
};

class Adam {
 public:
  Adam(std::vector<Tensor> parameters, Options options) : parameters_(std::move(parameters)), lr_(options.lr) {
    count_ = torch::zeros({}, parameters_[0].options().dtype(float32).requires_grad(false));
    for (const Tensor& p : parameters_) {
      means_.push_back(at::zeros_like(p));
      variances_.push_back(at::zeros_like(p));
      counts_.push_back(count_);
    }
  }
  void zero_grad() { reel::zero_grad(parameters_); }
  void step() {
    NoGrad guard;
    count_.add_(1);
    std::vector<Tensor> grads;
    for (const Tensor& p : parameters_) grads.push_back(p.grad().is_sparse() ? p.grad().to_dense() : p.grad());
    at::_fused_adam_(parameters_, grads, means_, variances_, {}, counts_, lr_, 0.9, 0.999, 0.0, 1e-8, false, false);
  }

 private:
  std::vector<Tensor> parameters_, means_, variances_, counts_;
  Tensor count_;
  double lr_;
};

}  // namespace optim
}  // namespace reel
