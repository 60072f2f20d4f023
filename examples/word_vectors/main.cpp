// Learns word vectors by skip-gram with negative sampling (Mikolov et al., 2013), and prints nearest neighbours.
#include <fmt/format.h>
#include <reel/reel.h>

#include <CLI/CLI.hpp>

#include "common/progress.h"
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

struct SkipGram {
  Tensor vectors, context_vectors;  // [vocabulary, kWidth]

  // How badly the `centres` [batch] tell their `contexts` [batch, 2 * kWindow] from the `noise` [kNoiseWords].
  Tensor loss(const Tensor& centres, const Tensor& contexts, const Tensor& noise) const {
    const Tensor rows = vectors[centres];
    const Tensor true_scores = matmul(context_vectors[contexts], rows.unsqueeze(2));
    const Tensor noise_scores = linear(rows, context_vectors[noise]);
    return -mean(log_sigmoid(true_scores)) - kNoiseWeight * mean(log_sigmoid(-noise_scores));
  }
};

Tensor train(const Corpus& corpus, int64_t epochs, Device device) {
  const Tensor text = from_vector(corpus.ids).to(device);
  const Tensor counts = from_vector(corpus.counts).to(device, float32);
  const int64_t length = text.size(0);
  const Tensor keep_chance = sqrt(std::max(kCommon * static_cast<double>(length), 100.0) / counts)[text];
  const Tensor offsets = cat({arange(-kWindow, 0), arange(1, kWindow + 1)}).to(device);
  const Shape table{counts.size(0), kWidth};
  const SkipGram model{(randn(table, device) / kWidth).requires_grad_(), zeros(table, device).requires_grad_()};

  // The gradients stay rows, so a step costs only the words in its batch.
  optim::Adagrad optimizer({model.vectors, model.context_vectors}, {.lr = kLearningRate});
  Progress progress(epochs, length);
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    const Tensor kept = text[rand({length}, device) < keep_chance];
    const std::vector<Tensor> batches = split(randperm(kept.size(0), device), kBatchSize);
    const int64_t steps = std::ssize(batches);
    const Tensor noise = multinomial(pow(counts, 0.75), steps * kNoiseWords, /*replacement=*/true).reshape({steps, -1});
    Tensor total_loss = zeros({}, device);
    for (int64_t step = 0; step < steps; ++step) {
      const Tensor& places = batches[step];
      const Tensor loss = model.loss(kept[places], kept[(places.unsqueeze(1) + offsets) % kept.size(0)], noise[step]);
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      total_loss += loss.detach();
      if (const int64_t done = step + 1; done == steps || progress.is_due()) {
        progress.show(epoch, length * done / steps, (total_loss / done).item<double>());
      }
    }
  }
  return (model.vectors + model.context_vectors).detach();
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

int main(int argc, char** argv) try {
  std::optional<std::string> file;
  std::string device_name = "auto";
  uint64_t seed = 0;
  int64_t epochs = 20;
  std::vector<std::string> words;
  CLI::App app("Learns word vectors from WordNet's glosses or from your text, and prints nearest neighbours.");
  app.add_option("words", words, "Words to look up");
  app.add_option("--data", file, "A UTF-8 text file to learn from instead");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", device_name, "cpu, cuda, cuda:N, or auto for a GPU if there is one");
  app.add_option("--seed", seed, "Seed of the first vectors and of every draw");
  app.add_option("--epochs", epochs, "Passes over the text")->check(CLI::Range(0, 1'000'000));
  CLI11_PARSE(app, argc, argv);

  const Device device = Device::parse(device_name);
  fmt::print("device {}: {}\n", to_string(device), describe(device));
  const Corpus corpus(file ? read_words(*file) : read_glosses("/usr/share/wordnet"));
  const int64_t vocabulary = std::ssize(corpus.words);
  fmt::print("{} words, {} different\n", corpus.ids.size(), vocabulary);

  if (words.empty() && !file) words = {"king", "dog", "red", "france", "guitar", "three", "wine", "anger"};
  // Of an unknown text, some that are frequent but not the most.
  if (words.empty()) words.assign(corpus.words.begin() + vocabulary / 20, corpus.words.begin() + vocabulary / 20 + 8);
  std::vector<int64_t> queries;
  queries.reserve(words.size());
  for (const std::string& word : words) queries.push_back(corpus.id_of(word));

  manual_seed(seed);
  print_neighbours(corpus, train(corpus, epochs, device), queries);
} catch (const std::exception& error) {
  std::fprintf(stderr, "word_vectors: %s\n", error.what());
  return 1;
}
