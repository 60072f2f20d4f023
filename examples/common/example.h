// What the examples share: their options, and how they report an error.
#pragma once
#include <reel/core/device.h>

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

/// What every example takes.
struct Settings {
  reel::Device device;
  uint64_t seed = 0;
  int64_t epochs = 0;
  std::string data;
};

/// One more option, whose default is what `value` holds. A name without dashes is for the arguments that follow none.
struct Option {
  std::string name;
  std::variant<std::string*, int64_t*, double*, bool*, std::vector<std::string>*> value;
  std::string help;
};

struct Example {
  std::string description;
  int64_t epochs = 0;
  std::string epochs_help = "Passes over the training set";
  std::string data{};
  std::string data_help{};  ///< Without this, the example reads no data, and refuses `--data`.
  std::vector<Option> options{};
};

/// Reads the options, names the device, calls `manual_seed` and then `train`. Returns the program's exit status, having
/// printed any error.
int run_example(int argc, char** argv, const Example& example, const std::function<void(const Settings&)>& train);
