// Learns word vectors by skip-gram with negative sampling (Mikolov et al., 2013), and prints nearest neighbours.
#include <fmt/format.h>
#include <reel/reel.h>

#include <cmath>

#include "common/example.h"
#include "text.h"

using namespace reel;

namespace {

constexpr int64_t kWidth = 96;
constexpr int64_t kWindow = 5;       // Words on each side that count as context.
constexpr int64_t kBatchSize = 256;  // Centre words.
constexpr int64_t kNoiseWords = 64;  // Drawn once for a whole batch, which makes scoring them one product.
constexpr double kNoiseWeight = 5;   // Noise words for each true pair.
constexpr double kCommon = 1e-4;     // Words that make up more of the text than this are thinned out.
constexpr double kLearningRate = 0.1;
constexpr int64_t kNeighbours = 8;

struct SkipGram : nn::Module {
  nn::Embedding vectors, context_vectors;

  explicit SkipGram(int64_t vocabulary)
      : vectors(register_module("vectors", nn::Embedding(randn({vocabulary, kWidth}) / kWidth))),
        context_vectors(register_module("context_vectors", nn::Embedding(zeros({vocabulary, kWidth})))) {}

  // How badly the `centres` [batch] tell their `contexts` [batch, 2 * kWindow] from the `noise` [kNoiseWords].
  Tensor loss(const Tensor& centres, const Tensor& contexts, const Tensor& noise) const {
    const Tensor rows = vectors(centres);
    const Tensor true_scores = matmul(context_vectors(contexts), rows.unsqueeze(2));
    const Tensor noise_scores = linear(rows, context_vectors(noise));
    return -mean(log_sigmoid(true_scores)) - kNoiseWeight * mean(log_sigmoid(-noise_scores));
  }
};

Tensor train(const Corpus& corpus, int64_t epochs, Device device) {
  const Tensor text = from_vector(corpus.ids).to(device);
  const Tensor counts = from_vector(corpus.counts).to(device, float32);
  const int64_t length = text.size(0);
  const Tensor keep_chance = sqrt(std::max(kCommon * static_cast<double>(length), 100.0) / counts)[text];
  const Tensor offsets = cat({arange(-kWindow, 0), arange(1, kWindow + 1)}).to(device);
  const SkipGram model(counts.size(0));
  model.to(device);

  // The gradients stay rows, so a step costs only the words in its batch.
  optim::Adagrad optimizer(model.parameters(), {.lr = kLearningRate});
  const auto step = [&](const Tensor& centres, const Tensor& contexts, const Tensor& noise) {
    const Tensor loss = model.loss(centres, contexts, noise);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  };

  // Each epoch thins the text anew, and takes as many steps as what is left fills on average.
  const auto steps = static_cast<int64_t>(std::ceil(sum(minimum(keep_chance, 1)).item<double>() / kBatchSize));
  Progress progress(epochs, steps);
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    const Tensor kept = text[rand({length}, device) < keep_chance];
    const Tensor places = randperm(steps * kBatchSize, device).reshape({steps, kBatchSize}) % kept.size(0);
    const Tensor noise = multinomial(pow(counts, 0.75), steps * kNoiseWords, /*replacement=*/true).reshape({steps, -1});
    for (int64_t i = 0; i < steps; ++i) {
      progress.update(step(kept[places[i]], kept[(places[i].unsqueeze(1) + offsets) % kept.size(0)], noise[i]));
    }
  }
  return (model.vectors.weight + model.context_vectors.weight).detach();
}

void print_neighbours(const Corpus& corpus, const Tensor& vectors, const std::vector<int64_t>& queries) {
  const Tensor centred = vectors - mean(vectors, 0);
  const Tensor directions = centred / sqrt(sum(square(centred), 1, /*keepdims=*/true));
  for (const int64_t query : queries) {
    const Tensor cosines = matmul(directions, directions[query]);
    cosines[query] = -1.0;
    std::vector<std::string> nearest;
    for (const int64_t id : to_vector<int64_t>(topk(cosines, kNeighbours).indices)) nearest.push_back(corpus.words[id]);
    fmt::print("{}: {}\n", corpus.words[query], fmt::join(nearest, " "));
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words;
  const Example example{
      .description = "Learns word vectors from WordNet's glosses or from your text, and prints nearest neighbours.",
      .epochs = 20,
      .epochs_help = "Passes over the text",
      .data_help = "A UTF-8 text file to learn from instead",
      .options = {{"words", &words, "Words to look up"}}};
  return run_example(argc, argv, example, [&](const Settings& settings) {
    const std::string& file = settings.data;
    const Corpus corpus(file.empty() ? read_glosses("/usr/share/wordnet") : read_words(file));
    const int64_t vocabulary = std::ssize(corpus.words);
    fmt::print("{} words, {} different\n", corpus.ids.size(), vocabulary);

    if (words.empty() && file.empty()) words = {"king", "dog", "red", "france", "guitar", "three", "wine", "anger"};
    // Of an unknown text, some that are frequent but not the most.
    if (words.empty()) words.assign(corpus.words.begin() + vocabulary / 20, corpus.words.begin() + vocabulary / 20 + 8);
    std::vector<int64_t> queries;
    queries.reserve(words.size());
    for (const std::string& word : words) queries.push_back(corpus.id_of(word));
    print_neighbours(corpus, train(corpus, settings.epochs, settings.device), queries);
  });
}
