// Counts what the host asks of the simulated GPU.
#pragma once
#include <dlfcn.h>
#include <support/test.h>

#include <cstdlib>

namespace reel::test {

struct Traffic {
  int64_t launches = 0, waits = 0;
};

/// The kernels that `action` launches, and how often it waits for the stream. Only where `is_simulated()`.
inline Traffic traffic_of(const std::function<void()>& action) {
  void* const library = dlopen(std::getenv("REEL_CUDA_LIBRARY"), RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(library != nullptr);
  const auto read = reinterpret_cast<void (*)(int64_t*, int64_t*)>(dlsym(library, "reel_simulator_counts"));
  REQUIRE(read != nullptr);
  Traffic before;
  Traffic after;
  read(&before.launches, &before.waits);
  action();
  read(&after.launches, &after.waits);
  return {after.launches - before.launches, after.waits - before.waits};
}

}  // namespace reel::test
