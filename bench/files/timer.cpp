// timer FILE ROUNDS THREADS: prints the least seconds that Reel takes to load the file, and to save it again.
#include <reel/reel.h>

#include <chrono>
#include <cstdio>

using namespace reel;

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string path = argv[1];
  set_num_threads(std::stoi(argv[3]));
  std::map<std::string, Tensor> tensors;
  const auto load = [&] {
    if (path.ends_with(".npy")) tensors["x"] = load_npy(path);
    if (path.ends_with(".npz")) tensors = load_npz(path);
    if (path.ends_with(".safetensors")) tensors = load_safetensors(path);
  };
  const auto save = [&] {
    if (path.ends_with(".npy")) save_npy(path, tensors.at("x"));
    if (path.ends_with(".npz")) save_npz(path, tensors, {.compressed = path.ends_with("compressed.npz")});
    if (path.ends_with(".safetensors")) save_safetensors(path, tensors);
  };
  const auto least_seconds = [&](const auto& prepare, const auto& action) {
    std::chrono::duration<double> least = std::chrono::hours(1);
    for (int round = std::stoi(argv[2]); round > 0; --round) {
      prepare();
      const auto start = std::chrono::steady_clock::now();
      action();
      least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
    }
    return least.count();
  };
  // Each load pays for fresh memory, as a program's first does.
  const auto forget = [&] {
    tensors.clear();
    trim_memory(Device::cpu());
  };
  std::printf("%g ", least_seconds(forget, load));
  std::printf("%g\n", least_seconds([&] { std::remove(path.c_str()); }, save));
}
