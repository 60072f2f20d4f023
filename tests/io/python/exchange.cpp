// Reel's side of check.py.
//   reel_exchange convert FROM TO              loads one file and saves another; the suffixes give the formats
//   reel_exchange log FOLDER FIRST END VALUE   logs VALUE at those steps, as a run resumed at FIRST, and is then killed
#include <reel/reel.h>

#include <csignal>
#include <iostream>

namespace {

using namespace reel;

void convert(const std::string& from, const std::string& to) {
  Metadata metadata;
  std::map<std::string, Tensor> tensors;
  if (from.ends_with(".npy")) tensors["x"] = load_npy(from);
  if (from.ends_with(".npz")) tensors = load_npz(from);
  if (from.ends_with(".safetensors")) tensors = load_safetensors(from, {.metadata = &metadata});

  if (to.ends_with(".npy")) save_npy(to, tensors.at("x"));
  if (to.ends_with(".npz")) save_npz(to, tensors, {.compressed = to.ends_with("compressed.npz")});
  if (to.ends_with(".safetensors")) save_safetensors(to, tensors, metadata);
}

void log_until_killed(const std::string& folder, int64_t first, int64_t end, double value) {
  const SummaryWriter writer(folder, {.purge_step = first > 0 ? std::optional(first) : std::nullopt});
  for (int64_t step = first; step < end; ++step) {
    writer.add_scalar("train/loss", value, step);
    writer.add_scalar("précision 猫", tensor(step), step);
  }
  std::raise(SIGKILL);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.at(0) == "convert") {
      convert(words.at(1), words.at(2));
    } else {
      log_until_killed(words.at(1), std::stoll(words.at(2)), std::stoll(words.at(3)), std::stod(words.at(4)));
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
