// Models built from modules, recurrent cells unrolled over a sequence, and epochs of the loader.
#include "harness.h"
using namespace yardstick;

namespace modules_bench {

#ifdef TORCH_VERSION
namespace nn = torch::nn;
using LstmState = torch::optional<std::tuple<Tensor, Tensor>>;
inline Tensor hidden_of(const LstmState& state) { return std::get<0>(*state); }
template <class Holder>
auto& module_of(Holder& holder) {
  return *holder;
}

// Whole batches by one gather each, which is far faster than stacking the examples of a TensorDataset.
struct Rows : torch::data::datasets::BatchDataset<Rows, torch::data::Example<>> {
  Tensor x, y;
  Rows(Tensor data, Tensor labels) : x(std::move(data)), y(std::move(labels)) {}
  torch::data::Example<> get_batch(c10::ArrayRef<size_t> picks) override {
    const Tensor index = torch::from_blob(const_cast<size_t*>(picks.data()), {int64_t(picks.size())}, torch::kInt64);
    return {x.index_select(0, index.to(x.device())), y.index_select(0, index.to(x.device()))};
  }
  torch::optional<size_t> size() const override { return x.size(0); }
};
inline auto tensor_loader(const Tensor& x, const Tensor& y, int64_t batch) {
  return std::shared_ptr(torch::data::make_data_loader(Rows(x, y), batch));
}

template <class Read>
struct Examples : torch::data::datasets::Dataset<Examples<Read>> {
  int64_t count;
  Read read;
  Examples(int64_t examples, Read function) : count(examples), read(std::move(function)) {}
  torch::data::Example<> get(size_t index) override {
    auto [x, y] = read(static_cast<int64_t>(index));
    return {x, y};
  }
  torch::optional<size_t> size() const override { return count; }
};
template <class Read>
auto function_loader(int64_t count, Read read, int64_t batch, int workers) {
  return std::shared_ptr(torch::data::make_data_loader(Examples(count, read).map(torch::data::transforms::Stack<>()),
                                                       torch::data::DataLoaderOptions(batch).workers(workers)));
}
#else
namespace nn = reel::nn;
using LstmState = nn::LSTMState;
inline Tensor hidden_of(const LstmState& state) { return state.h; }
template <class Module>
Module& module_of(Module& module) {
  return module;
}

inline auto tensor_loader(const Tensor& x, const Tensor& y, int64_t batch) {
  return std::make_shared<reel::DataLoader<2>>(reel::DataLoader({x, y}, {.batch_size = batch, .shuffle = true}));
}
template <class Read>
auto function_loader(int64_t count, Read read, int64_t batch, int workers) {
  return std::make_shared<reel::DataLoader<2>>(
      reel::DataLoader(count, read, {.batch_size = batch, .shuffle = true, .num_workers = workers}));
}
#endif

// Gives both libraries the same weights.
template <class Model>
auto optimizer_for(Inputs& in, Model& model) {
  module_of(model).to(in.device());
  for (const Tensor& p : module_of(model).parameters()) {
    p.detach().copy_(in.normal(Dims{p.numel()}, 1 / std::sqrt(float(p.size(-1))))
                         .reshape(p.dim() == 1 ? Dims{p.size(0)} : Dims{p.size(0), p.size(1)}));
  }
  return std::make_shared<reel::optim::Adam>(reel::optim::Adam(module_of(model).parameters(), {.lr = 1e-4}));
}

inline Step perceptron(Inputs& in, int64_t batch, int64_t inputs, int64_t width) {
  nn::Sequential model{nn::Linear(inputs, width), nn::ReLU(), nn::Linear(width, width), nn::ReLU(),
                       nn::Linear(width, 10)};
  const auto optimizer = optimizer_for(in, model);
  const Tensor x = in.normal({batch, inputs}), labels = in.uniform_ids({batch}, 10);
  return [=]() mutable { return descend(*optimizer, reel::cross_entropy(module_of(model).forward(x), labels)); };
}

inline Step lstm(Inputs& in, int64_t batch, int64_t width, int64_t length) {
  nn::LSTMCell cell(width, width);
  const auto optimizer = optimizer_for(in, cell);
  const Tensor xs = in.normal({length, batch, width});
  return [=]() mutable {
    LstmState state;
    for (int64_t t = 0; t < length; ++t) state = cell(xs[t], state);
    return descend(*optimizer, reel::mean(reel::square(hidden_of(state))));
  };
}

inline Step gru(Inputs& in, int64_t batch, int64_t width, int64_t length) {
  nn::GRUCell cell(width, width);
  const auto optimizer = optimizer_for(in, cell);
  const Tensor xs = in.normal({length, batch, width});
  return [=]() mutable {
    Tensor hidden;
    for (int64_t t = 0; t < length; ++t) hidden = cell(xs[t], hidden);
    return descend(*optimizer, reel::mean(reel::square(hidden)));
  };
}

// The total does not depend on the order, in which the libraries differ.
template <class Loader>
Step epoch(const Loader& loader, const Tensor& labels) {
  return [=] {
    Tensor total = reel::zeros_like(labels[0]);
    for (const auto& [x, y] : *loader) total += reel::sum(y) + x.numel();
    return total;
  };
}

inline Step tensor_epoch(Inputs& in, int64_t count, int64_t width, int64_t batch) {
  const Tensor x = in.normal({count, width}), y = in.uniform_ids({count}, 10);
  return epoch(tensor_loader(x, y, batch), y);
}

inline Step function_epoch(Inputs& in, int64_t count, int64_t side, int workers) {
  const Tensor x = in.uniform_ids({count, side, side}, 256).to(reel::uint8), y = in.uniform_ids({count}, 10);
  const auto read = [=](int64_t i) { return std::pair<Tensor, Tensor>(x[i].to(reel::float32) * 0.0078 - 1.0, y[i]); };
  return epoch(function_loader(count, read, 64, workers), y);
}

}  // namespace modules_bench

WORKLOAD(module_mlp_small) { return modules_bench::perceptron(in, in.about(32), 16, in.about(64)); }
WORKLOAD(module_mlp_large) { return modules_bench::perceptron(in, in.large(256), 784, in.about(512)); }
WORKLOAD(lstm_single) { return modules_bench::lstm(in, 1, in.about(128), 32); }
WORKLOAD(lstm_small) { return modules_bench::lstm(in, in.about(16), in.about(32), 50); }
WORKLOAD(lstm_large) { return modules_bench::lstm(in, in.large(64), in.about(256), 16); }
WORKLOAD(gru_small) { return modules_bench::gru(in, in.about(16), in.about(32), 50); }
WORKLOAD(gru_large) { return modules_bench::gru(in, in.large(64), in.about(256), 16); }
WORKLOAD(loader_table) { return modules_bench::tensor_epoch(in, in.about(50000), in.about(16), 32); }
WORKLOAD(loader_images) { return modules_bench::tensor_epoch(in, in.about(10000), 784, 128); }
WORKLOAD(loader_function) { return modules_bench::function_epoch(in, in.about(4000), in.about(32), 0); }
WORKLOAD(loader_workers) { return modules_bench::function_epoch(in, in.about(1000), in.about(128), 2); }
