// Trains a small GPT on the bytes of a text, or fine-tunes a published one on token ids, and then samples from it.
#include <fmt/ranges.h>
#include <reel/reel.h>

#include "common/capture_option.h"
#include "model.h"
#include "pretrained.h"
#include "tokens.h"

using namespace reel;

namespace {

constexpr int64_t kStepsPerSave = 100;
constexpr double kMaxGradientNorm = 1;
constexpr const char* kDiverged = "the model gives NaN or infinity, and was not saved; train it with a lower --lr";

struct Options {
  std::string weights, save, checkpoint, prompt;
  int64_t context = 64;
  int64_t batch_size = 0;
  double lr = 0;
  int64_t length = 0;
  double temperature = 0.7;
  int64_t top_k = 40;
  bool captures = false;
};

void require(bool condition, const std::string& message) {
  if (!condition) throw std::runtime_error(message);
}

void train(Gpt& model, const Windows& data, const Settings& settings, const Options& options) {
  DataLoader loader({data.ids, data.targets},
                    {.batch_size = options.batch_size, .shuffle = true, .device = settings.device});
  std::vector<Tensor> matrices;
  std::vector<Tensor> vectors;
  for (const Tensor& parameter : model.parameters()) (parameter.dim() > 1 ? matrices : vectors).push_back(parameter);
  optim::AdamW optimizer(matrices, {.lr = options.lr, .beta2 = 0.95, .weight_decay = 0.1});
  optimizer.add_param_group(vectors, {.lr = options.lr, .beta2 = 0.95, .weight_decay = 0});

  const int64_t steps = settings.epochs * loader.size();
  const int64_t warm_up = steps / 20 + 1;
  optim::SequentialLR schedule(optimizer,
                               {optim::LinearLR(optimizer, {.start_factor = 0.01, .total_iters = warm_up}),
                                optim::CosineAnnealingLR(optimizer, std::max<int64_t>(steps - warm_up, 1))},
                               {warm_up});

  const auto step = capture_if(options.captures, [&](const Tensor& ids, const Tensor& targets) {
    optimizer.zero_grad();
    const Tensor loss = model.loss(ids, targets);
    loss.backward();
    clip_grad_norm_(optimizer.parameters(), kMaxGradientNorm);
    optimizer.step();
    return loss.detach();
  });

  int64_t batch_size = options.batch_size;
  double lr = options.lr;
  int64_t epochs = settings.epochs;
  const int64_t given_checksum =
      sum(sum(data.ids, 1) * arange(1, data.ids.size(0) + 1, data.ids.device())).item<int64_t>();
  int64_t checksum = given_checksum;
  const CheckpointParts run{{"model", model},   {"optimizer", optimizer},   {"schedule", schedule},
                            {"loader", loader}, {"batch_size", batch_size}, {"lr", lr},
                            {"epochs", epochs}, {"checksum", checksum}};
  const auto save = [&] {
    for (const Tensor& parameter : model.parameters()) require(all(isfinite(parameter)).item<bool>(), kDiverged);
    if (!options.checkpoint.empty()) save_checkpoint(options.checkpoint, run);
  };
  if (std::filesystem::exists(options.checkpoint)) {
    load_checkpoint(options.checkpoint, run);
    require(checksum == given_checksum, options.checkpoint + " holds a run on other data; name a new file");
    require(batch_size == options.batch_size && lr == options.lr && epochs == settings.epochs,
            fmt::format("{} holds a run with --batch-size {} --lr {} --epochs {}; give those, or name a new file",
                        options.checkpoint, batch_size, lr, epochs));
    fmt::print("resuming after step {}\n", schedule.last_epoch());
  } else {
    save();  // So that a bad path costs no training.
  }

  Progress progress(settings.epochs, loader.size(), {.first_step = schedule.last_epoch()});
  while (loader.epoch() < settings.epochs) {
    for (const auto& [ids, targets] : loader) {
      progress.update(step(ids, targets));
      schedule.step();
      if (schedule.last_epoch() % kStepsPerSave == 0) save();
    }
  }
  save();
}

double mean_loss(const Gpt& model, const Windows& data, int64_t batch_size, Device device) {
  const NoGrad guard;
  const Tensor total = zeros({}, float64, device);
  for (const auto& [ids, targets] :
       DataLoader({data.ids, data.targets}, {.batch_size = batch_size, .device = device})) {
    total += model.loss(ids, targets) * ids.size(0);
  }
  return total.item<double>() / static_cast<double>(data.ids.size(0));
}

// Appends tokens to `ids`, each drawn from the likeliest successors of the window before it.
Tensor sample(const Gpt& model, Tensor ids, const Options& options) {
  const NoGrad guard;
  for (int64_t i = 0; i < options.length; ++i) {
    const Tensor last = model.features(ids.slice(0, -options.context, None).unsqueeze(0))[0][-1];
    const auto [logits, candidates] = topk(model.logits(last), std::min(options.top_k, model.config.vocabulary));
    // The floor keeps the quotient finite, and leaves only the likeliest token a chance.
    const Tensor chances = softmax(logits / std::max(options.temperature, 1e-20), 0);
    ids = cat({ids, index_select(candidates, multinomial(chances, 1))});
  }
  return ids;
}

void run(const Settings& settings, Options options) {
  require(options.context >= 1 && options.context <= 1 << 20, "--context must be from 1 to 1048576");
  require(options.batch_size >= 0 && options.lr >= 0 && options.length >= 0 && options.temperature >= 0,
          "--batch-size, --lr, --length and --temperature must be 0 or more");
  require(options.top_k >= 1, "--top-k must be at least 1");
  const bool is_new = options.weights.empty();
  const bool is_text = !settings.data.ends_with(".npy");
  if (options.batch_size == 0) options.batch_size = is_new ? 16 : 4;
  if (options.lr == 0) options.lr = is_new ? 3e-3 : 5e-5;
  if (options.length == 0) options.length = is_text ? 600 : 40;

  Gpt model =
      is_new ? Gpt({.vocabulary = kByteVocabulary, .positions = options.context, .width = 128, .heads = 4, .layers = 4})
             : load_pretrained(options.weights);
  const GptConfig& config = model.config;
  require(options.context <= config.positions, fmt::format("--context is at most {} for this model", config.positions));
  require(!is_text || config.vocabulary == kByteVocabulary,
          "these weights take token ids, not text; name a .npy file of them with --data");
  require(is_text || !is_new, "token ids need the model that they are for; name its model.safetensors with --weights");

  const Tensor tokens = !is_text                           ? read_ids(settings.data, config.vocabulary)
                        : settings.data == kFortunesFolder ? read_fortunes(settings.data)
                                                           : read_bytes(settings.data);
  const auto [training, held_out] = cut_windows(tokens, options.context, settings.data);
  const Tensor prompt = options.prompt.empty() ? tokens.narrow(0, 0, 1)
                        : is_text ? from_vector(std::vector<uint8_t>(options.prompt.begin(), options.prompt.end()))
                                  : parse_ids(options.prompt, config.vocabulary);
  if (!options.save.empty()) std::filesystem::create_directories(options.save);
  fmt::print("{} tokens; {} layers of width {} with {} heads\n", tokens.numel(), config.layers, config.width,
             config.heads);

  model.to(settings.device);
  train(model, training, settings, options);
  model.eval();
  const double loss = mean_loss(model, held_out, options.batch_size, settings.device);
  require(std::isfinite(loss), kDiverged);
  if (!options.save.empty()) save_pretrained(options.save, model);

  const auto ids = to_vector<int64_t>(sample(model, prompt.to(settings.device, int64), options));
  fmt::print("\n{}\n\n", is_text ? printable({ids.begin(), ids.end()}) : fmt::format("{}", fmt::join(ids, " ")));
  fmt::print("held-out loss {:.4f}\n", loss);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const Example example{
      .description = "Trains a small GPT on the bytes of a text, or fine-tunes GPT-2, and samples from it.",
      .epochs = 2,
      .data = kFortunesFolder,
      .data_help = "A UTF-8 text file, or with --weights a .npy file of token ids",
      .options = {
          {"--weights", &options.weights, "A GPT-2's model.safetensors to start from, or its folder"},
          {"--save", &options.save, "Folder to write the model into, for transformers or --weights"},
          {"--checkpoint", &options.checkpoint, "File to save the run in, and to resume from if it exists"},
          {"--context", &options.context, "Tokens in a window"},
          {"--batch-size", &options.batch_size, "Windows in a step; 0 is 16, or 4 with --weights"},
          {"--lr", &options.lr, "Peak learning rate; 0 is 3e-3, or 5e-5 with --weights"},
          {"--prompt", &options.prompt, "Text or ids for the sample to go on from; by default the data's first token"},
          {"--length", &options.length, "Tokens to sample; 0 is 600 bytes, or 40 ids"},
          {"--temperature", &options.temperature, "Higher is more varied; 0 takes the likeliest token"},
          {"--top-k", &options.top_k, "How many of the likeliest tokens to draw from"},
          capture_option(options.captures)}};
  return run_example(argc, argv, example, [&](const Settings& settings) { run(settings, options); });
}
