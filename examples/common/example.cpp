#include "example.h"

#include <fmt/core.h>
#include <reel/ops/random.h>

#include <CLI/CLI.hpp>
#include <filesystem>

int run_example(int argc, char** argv, const Example& example, const std::function<void(const Settings&)>& train) try {
  Settings settings{.device = {}, .epochs = example.epochs, .data = example.data};
  std::string device = "auto";
  CLI::App app(example.description);
  app.option_defaults()->always_capture_default();
  const bool reads_data = !example.data_help.empty();
  const CLI::Option* const data =
      app.add_option("--data", settings.data, reads_data ? example.data_help : "Refused: this example reads no data");
  app.add_option("--device", device, "cpu, cuda, cuda:N, or auto for a GPU if there is one");
  app.add_option("--seed", settings.seed, "Seed of the first weights and of every draw");
  app.add_option("--epochs", settings.epochs, example.epochs_help)->check(CLI::Range(0, 1'000'000));
  for (const Option& option : example.options) {
    const auto add = [&]<class T>(T* value) {
      if constexpr (std::is_same_v<T, bool>) {
        app.add_flag(option.name, *value, option.help);
      } else {
        app.add_option(option.name, *value, option.help);
      }
    };
    std::visit(add, option.value);
  }
  CLI11_PARSE(app, argc, argv);
  if (*data && !reads_data) throw std::runtime_error("this example makes its own data and reads none; drop --data");
  if (*data && settings.data.empty()) throw std::runtime_error("--data names nothing");

  settings.device = reel::Device::parse(device);
  fmt::print("device {}: {}\n", to_string(settings.device), describe(settings.device));
  reel::manual_seed(settings.seed);
  train(settings);
  return 0;
} catch (const std::exception& error) {
  std::fflush(stdout);
  fmt::print(stderr, "{}: {}\n", std::filesystem::path(argv[0]).filename().string(), error.what());
  return 1;
}
