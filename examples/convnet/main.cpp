// Trains a convolutional network on Fashion-MNIST.
#include <fmt/core.h>
#include <reel/reel.h>

#include "common/example.h"
#include "fashion_mnist/dataset.h"

using namespace reel;

namespace {

constexpr int64_t kBatchSize = 64;
constexpr double kPeakLearningRate = 3e-3;

// Takes uint8 [batch, height, width], and gives logits.
nn::Sequential make_model(int64_t height, int64_t width) {
  nn::Sequential model{[](const Tensor& images) { return images.unsqueeze(1).to(float32) * (1.0 / 255); }};
  int64_t channels = 1;
  for (const int64_t filters : {16, 32}) {
    // Pooling comes first, which leaves the norm and the activation a quarter of the work.
    model.push_back(nn::Sequential{nn::Conv2d(channels, filters, 3, {.padding = "same", .bias = false}),
                                   nn::MaxPool2d(2), nn::BatchNorm2d(filters), nn::ReLU()});
    channels = filters;
    height /= 2;
    width /= 2;
  }
  model.push_back(nn::Sequential{nn::Flatten(), nn::Linear(channels * height * width, 128), nn::BatchNorm1d(128),
                                 nn::ReLU(), nn::Linear(128, kClasses)});
  return model;
}

void train(const nn::Sequential& model, const Dataset& data, int64_t epochs) {
  DataLoader loader({data.images, data.labels}, {.batch_size = kBatchSize, .shuffle = true, .drop_last = true});
  optim::Adam optimizer(model.parameters(), {.lr = kPeakLearningRate});
  optim::CosineAnnealingLR schedule(optimizer, std::max<int64_t>(epochs * loader.size(), 1));
  Progress progress(epochs, loader.size());
  while (loader.epoch() < epochs) {
    for (const auto& [images, labels] : loader) {
      const Tensor loss = cross_entropy(model(images), labels, {.label_smoothing = 0.1});
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      schedule.step();
      progress.update(loss.detach());
    }
  }
}

double accuracy(const nn::Sequential& model, const Dataset& data) {
  const NoGrad guard;
  model.eval();
  std::vector<Tensor> hits;
  for (const auto& [images, labels] : DataLoader({data.images, data.labels}, {.batch_size = kBatchSize})) {
    hits.push_back(argmax(model(images), 1) == labels);
  }
  return mean(cat(hits, 0)).item<double>();
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{.description = "Trains a convolutional network on Fashion-MNIST.",
                        .epochs = 2,
                        .data = kFashionFolder,
                        .data_help = kFashionHelp};
  return run_example(argc, argv, example, [](const Settings& settings) {
    const auto [training, test] = read_fashion_mnist(settings.data, settings.device);
    const nn::Sequential model = make_model(training.images.size(1), training.images.size(2));
    model.to(settings.device);
    train(model, training, settings.epochs);
    fmt::print("test accuracy {:.4f}\n", accuracy(model, test));
  });
}
