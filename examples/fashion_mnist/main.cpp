// Trains a perceptron on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), then looks at what it gets wrong.
#include <fmt/core.h>
#include <reel/reel.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cmath>
#include <numbers>

#include "common/progress.h"
#include "idx.h"
#include "perceptron.h"

using namespace reel;

namespace {

constexpr std::array kClassNames{"T-shirt", "trouser", "pullover", "dress", "coat",
                                 "sandal",  "shirt",   "sneaker",  "bag",   "ankle boot"};
constexpr int64_t kClasses = kClassNames.size();
constexpr int64_t kBatchSize = 128;
constexpr double kPeakLearningRate = 2e-3;

Dataset load(const std::string& folder, const std::string& part, Device device) {
  const IdxArray images = read_idx(folder, part + "-images", 3);
  const IdxArray labels = read_idx(folder, part + "-labels", 1);
  if (images.shape[0] != labels.shape[0]) {
    throw std::runtime_error(
        fmt::format("{} has {} {} images but {} labels", folder, images.shape[0], part, labels.shape[0]));
  }
  if (const int highest = std::ranges::max(labels.values); highest >= kClasses) {
    throw std::runtime_error(
        fmt::format("{} has the {} label {}, but the classes end at {}", folder, part, highest, kClasses - 1));
  }
  return {from_vector(images.values, {images.shape[0], -1}, device), from_vector(labels.values).to(device, int64)};
}

Perceptron make_model(int64_t pixels, Device device) {
  const auto weight = [&](int64_t outputs, int64_t inputs) -> Tensor {
    return (randn({outputs, inputs}, device) / std::sqrt(inputs)).requires_grad_();
  };
  const auto bias = [&](int64_t outputs) -> Tensor { return zeros({outputs}, device).requires_grad_(); };
  constexpr int64_t kHidden = Perceptron::kHidden;
  return {weight(kHidden, pixels), bias(kHidden), weight(kClasses, kHidden), bias(kClasses)};
}

void train(const Perceptron& model, const Dataset& data, int64_t epochs) {
  const int64_t count = data.labels.size(0);
  const Device device = data.labels.device();
  optim::Adam optimizer(model.parameters());
  Progress progress(epochs, count);
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    Tensor total_loss = zeros({}, device);
    int64_t done = 0;
    for (const Tensor& batch : split(randperm(count, device), kBatchSize)) {
      const double fraction = static_cast<double>(epoch * count + done) / static_cast<double>(epochs * count);
      optimizer.options().lr = kPeakLearningRate * (1 + std::cos(std::numbers::pi * fraction)) / 2;
      total_loss += train_step(model, optimizer, data, batch) * batch.size(0);
      done += batch.size(0);
      if (done == count || progress.is_due()) progress.show(epoch, done, (total_loss / done).item<double>());
    }
  }
}

void evaluate(const Perceptron& model, const Dataset& data) {
  const NoGrad guard;
  const Tensor probabilities = softmax(model(data.images), 1);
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

int main(int argc, char** argv) try {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  std::string device_name = "auto";
  uint64_t seed = 0;
  int64_t epochs = 15;
  CLI::App app("Trains a perceptron on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", folder, "Folder with the four IDX files, compressed or not");
  app.add_option("--device", device_name, "cpu, cuda, cuda:N, or auto for a GPU if there is one");
  app.add_option("--seed", seed, "Seed of the first weights and of the order of examples");
  app.add_option("--epochs", epochs, "Passes over the training set")->check(CLI::Range(0, 1'000'000));
  CLI11_PARSE(app, argc, argv);

  const Device device = Device::parse(device_name);
  fmt::print("device {}: {}\n", to_string(device), describe(device));
  const Dataset training = load(folder, "train", device);
  const Dataset test = load(folder, "t10k", device);
  if (training.images.size(1) != test.images.size(1)) {
    throw std::runtime_error(fmt::format("{} has training and test images of different sizes", folder));
  }

  manual_seed(seed);
  const Perceptron model = make_model(training.images.size(1), device);
  train(model, training, epochs);
  evaluate(model, test);
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
