// gpt_gradients WEIGHTS IDS OUT DEVICE: writes the loss of the example's model on the rows of a .npy file, and every
// gradient, as safetensors. Dropout is off.
#include <fmt/core.h>
#include <gpt/pretrained.h>

using namespace reel;

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: gpt_gradients WEIGHTS IDS OUT DEVICE");
  const Device device = Device::parse(argv[4]);
  const Gpt model = load_pretrained(argv[1]);
  model.to(device);
  model.eval();
  const Tensor rows = load_npy(argv[2], device);
  const Tensor loss = model.loss(rows.slice(1, None, -1), rows.slice(1, 1, None));
  loss.backward();

  StateDict gradients;
  for (const auto& [name, parameter] : model.named_parameters()) gradients[name] = parameter.grad();
  StateDict results = to_transformers(gradients);
  results["loss"] = loss.detach();
  save_safetensors(argv[3], results);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
