// Classifies the nodes of a graph from a few labelled ones, by the recipe of Kipf and Welling (2017).
#include <fmt/core.h>
#include <reel/reel.h>

#include <limits>
#include <set>

#include "common/example.h"
#include "graph.h"

using namespace reel;

namespace {

constexpr int64_t kHidden = 16;
constexpr double kDropout = 0.5;
constexpr double kLearningRate = 0.01;
constexpr double kWeightDecay = 5e-4;  // Of the first layer only.
constexpr int64_t kPatience = 10;      // Epochs that the validation loss may go without a new low.

struct Gcn : nn::Module {
  const Tensor first, second;
  const Tensor sources, targets, edge_weights;

  explicit Gcn(const Graph& graph)
      : first(register_parameter("first", nn::init::xavier_uniform_(empty({kHidden, graph.features.size(1)})))),
        second(register_parameter("second", nn::init::xavier_uniform_(empty({graph.classes, kHidden})))),
        sources(graph.sources),
        targets(graph.targets),
        edge_weights(rsqrt(bincount(targets)[sources] * bincount(targets)[targets]).unsqueeze(1)) {}

  // Each node's weighted sum over its neighbours and itself.
  Tensor spread(const Tensor& h) const { return index_add(zeros_like(h), targets, h[sources] * edge_weights); }

  Tensor forward(const Tensor& features) const {
    const Tensor hidden = relu(spread(linear(dropout(features, kDropout, is_training()), first)));
    return spread(linear(dropout(hidden, kDropout, is_training()), second));
  }
};

Tensor predict(const Gcn& model, const Graph& graph, const Graph::Part& part) {
  const NoGrad guard;
  model.eval();
  return model.forward(graph.features)[part.nodes];
}

void train(const Gcn& model, const Graph& graph, int64_t epochs) {
  optim::Adam optimizer(
      {{{model.first}, {.lr = kLearningRate, .weight_decay = kWeightDecay}}, {{model.second}, {.lr = kLearningRate}}});
  const auto step = [&](const Tensor& features, const Tensor& nodes, const Tensor& labels) {
    const Tensor loss = cross_entropy(model.forward(features)[nodes], labels);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  };

  Progress progress(epochs, 1);
  double lowest = std::numeric_limits<double>::infinity();
  for (int64_t epoch = 0, lowest_at = 0; epoch < epochs; ++epoch) {
    model.train();
    progress.update(step(graph.features, graph.training.nodes, graph.training.labels));
    const auto loss = cross_entropy(predict(model, graph, graph.validation), graph.validation.labels).item<double>();
    if (loss <= lowest) {
      lowest = loss;
      lowest_at = epoch;
    } else if (epoch - lowest_at == kPatience) {
      return progress.print(fmt::format("stopped after {} epochs, at validation loss {:.4f}", epoch + 1, loss));
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{.description = "Trains a graph convolutional network, by default on a generated graph.",
                        .epochs = 200,
                        .epochs_help = "The most steps, each on the whole graph",
                        .data_help = "A .npz file with features, edges, labels, train_mask, val_mask and test_mask"};
  return run_example(argc, argv, example, [](const Settings& settings) {
    const std::set<std::string> arrays{"features", "edges", "labels", "train_mask", "val_mask", "test_mask"};
    const LoadOptions only_these{.filter = [&](const std::string& name) { return arrays.contains(name); }};
    const Graph graph(settings.data.empty() ? generate_graph() : load_npz(settings.data, only_these), settings.data,
                      settings.device);
    const int64_t nodes = graph.features.size(0);
    fmt::print("{} nodes, {} edges, {} classes\n", nodes, (graph.sources.size(0) - nodes) / 2, graph.classes);
    const Gcn model(graph);
    model.to(settings.device);
    train(model, graph, settings.epochs);
    const Tensor guesses = argmax(predict(model, graph, graph.test), 1);
    fmt::print("test accuracy {:.4f}\n", mean(guesses == graph.test.labels).item<double>());
  });
}
