// Trains a perceptron on Fashion-MNIST, then looks at what it gets wrong.
#include <fmt/core.h>
#include <reel/reel.h>

#include <filesystem>

#include "common/capture_option.h"
#include "dataset.h"
#include "perceptron.h"

using namespace reel;

namespace {

constexpr int64_t kBatchSize = 128;
constexpr double kPeakLearningRate = 2e-3;
constexpr int64_t kStepsPerSave = 250;

void train(Perceptron& model, const Dataset& data, int64_t epochs, const std::string& checkpoint, bool captures) {
  DataLoader loader({data.images, data.labels}, {.batch_size = kBatchSize, .shuffle = true});
  optim::Adam optimizer(model.parameters(), {.lr = kPeakLearningRate});
  optim::CosineAnnealingLR schedule(optimizer, std::max<int64_t>(epochs * loader.size(), 1));
  const CheckpointParts run{{"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"loader", loader}};
  if (std::filesystem::exists(checkpoint)) {
    load_checkpoint(checkpoint, run);
    fmt::print("resuming after step {}\n", schedule.last_epoch());
  }

  const auto step = capture_if(captures, [&](const Tensor& images, const Tensor& labels) {
    return train_step(model, optimizer, images, labels);
  });
  Progress progress(epochs, loader.size(), {.first_step = schedule.last_epoch()});
  while (loader.epoch() < epochs) {
    for (const auto& [images, labels] : loader) {
      progress.update(step(images, labels));
      schedule.step();
      if (!checkpoint.empty() && schedule.last_epoch() % kStepsPerSave == 0) save_checkpoint(checkpoint, run);
    }
  }
  if (!checkpoint.empty()) save_checkpoint(checkpoint, run);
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
  std::string checkpoint;
  bool captures = false;
  const Example example{
      .description = "Trains a perceptron on Fashion-MNIST.",
      .epochs = 15,
      .data = kFashionFolder,
      .data_help = kFashionHelp,
      .options = {{"--checkpoint", &checkpoint, "File to save the run in, and to resume from if it exists"},
                  capture_option(captures)}};
  return run_example(argc, argv, example, [&](const Settings& settings) {
    const auto [training, test] = read_fashion_mnist(settings.data, settings.device);
    Perceptron model(training.images[0].numel(), kClasses);
    model.to(settings.device);
    train(model, training, settings.epochs, checkpoint, captures);
    evaluate(model, test);
  });
}
