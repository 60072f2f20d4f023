// Runs the suite on one back end, and says which. Catch2's options apply, and two of its own:
//   --list-instruction-sets   prints the values that REEL_ISA may take on this machine
//   --skip-without-device     exits with kSkipped, not with a failure, if REEL_TEST_DEVICE is missing
#include <reel/core/device.h>
#include <reel/cpu/instruction_set.h>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <vector>

#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

// Declared here so that this slow file is not recompiled whenever one of Reel's headers changes.
namespace reel::test {
Device test_device();
}

namespace {

constexpr int kSkipped = 77;

int run(std::vector<const char*> arguments) {
  const auto take_flag = [&](std::string_view flag) {
    return std::erase_if(arguments, [&](const char* argument) { return argument == flag; }) > 0;
  };
  if (take_flag("--list-instruction-sets")) {
    for (const std::string& name : reel::cpu::instruction_sets()) std::cout << name << '\n';
    return EXIT_SUCCESS;
  }
  const bool may_skip = take_flag("--skip-without-device");

  const reel::Device device = reel::test::test_device();
  if (device.index() >= 0 && device.index() >= reel::cuda_device_count()) {
    std::cout << "There is no usable " << device << '\n';
    return may_skip ? kSkipped : EXIT_FAILURE;
  }
  // The library only warns about a set that it lacks; a test run must not pass under a false name.
  if (const char* const name = std::getenv("REEL_ISA"); name != nullptr && *name != 0) {
    reel::cpu::use_instruction_set(name);
  }

  Catch::Session session;
  if (const int status = session.applyCommandLine(static_cast<int>(arguments.size()), arguments.data())) return status;
  Catch::ConfigData config = session.configData();
  if (config.testsOrTags.empty()) config.testsOrTags.emplace_back("~[.]");
  config.testsOrTags.emplace_back(device.is_cpu() ? "~[cuda]" : "~[cpu]");
  session.useConfigData(config);

  std::cout << "Testing on " << device << ": " << reel::describe(device) << '\n';
  return session.run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
