// Trains a perceptron on Fashion-MNIST, then looks at what it gets wrong.
#include <fmt/core.h>
#include <reel/reel.h>

#include <cmath>
#include <numbers>

#include "common/example.h"
#include "dataset.h"
#include "perceptron.h"

using namespace reel;

namespace {

constexpr int64_t kBatchSize = 128;
constexpr double kPeakLearningRate = 2e-3;

void train(Perceptron& model, const Dataset& data, int64_t epochs) {
  DataLoader loader({data.images, data.labels}, {.batch_size = kBatchSize, .shuffle = true});
  optim::Adam optimizer(model.parameters());
  Progress progress(epochs, loader.size());
  for (int64_t step = 0; loader.epoch() < epochs;) {
    for (const auto& [images, labels] : loader) {
      const double fraction = static_cast<double>(step++) / static_cast<double>(epochs * loader.size());
      optimizer.options().lr = kPeakLearningRate * (1 + std::cos(std::numbers::pi * fraction)) / 2;
      progress.update(train_step(model, optimizer, images, labels));
    }
  }
}

void evaluate(Perceptron& model, const Dataset& data) {
  const NoGrad guard;
  const Tensor probabilities = softmax(model.forward(data.images), 1);
  const Tensor ranking = argsort(probabilities, 1, /*descending=*/true);
  const Tensor guesses = ranking.narrow(1, 0, 1);
  const Tensor labels = data.labels.unsqueeze(1);

  const Tensor confidence = index_sample(probabilities, guesses).squeeze(1);
  const Tensor mistakes = nonzero((guesses != labels).squeeze(1)).squeeze(1);
  const Tensor surest_first = argsort(index_select(confidence, mistakes), 0, /*descending=*/true);
  fmt::print("most confident of {} mistakes:\n", mistakes.size(0));
  for (const int64_t image : to_vector<int64_t>(index_select(mistakes, surest_first.slice(0, None, 5)))) {
    fmt::print("  image {:5}: {:6.2f}% {}, but labelled {}\n", image, 100 * confidence[image].item<double>(),
               kClassNames.at(guesses[image].item<int64_t>()), kClassNames.at(labels[image].item<int64_t>()));
  }
  fmt::print("top-3 accuracy {:.4f}\n", mean(any(ranking.narrow(1, 0, 3) == labels, 1)).item<double>());
  fmt::print("test accuracy {:.4f}\n", mean(guesses == labels).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{.description = "Trains a perceptron on Fashion-MNIST.",
                        .epochs = 15,
                        .data = kFashionFolder,
                        .data_help = kFashionHelp};
  return run_example(argc, argv, example, [&](const Settings& settings) {
    const auto [training, test] = read_fashion_mnist(settings.data, settings.device);
    Perceptron model(training.images[0].numel(), kClasses);
    model.to(settings.device);
    train(model, training, settings.epochs);
    evaluate(model, test);
  });
}
