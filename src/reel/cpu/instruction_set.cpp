#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwy/targets.h>
#include <reel/core/fail.h>
#include <reel/cpu/instruction_set.h>

#include <cstdio>
#include <cstdlib>

namespace reel::cpu {
namespace {

// Read before any is disabled. In Highway's masks a lower bit is a better target.
const int64_t usable_targets = hwy::SupportedTargets() & HWY_TARGETS;

constexpr int64_t best_of(int64_t targets) { return targets & -targets; }

// Nothing can catch an exception while the library loads, so a wrong name is reported and the best set kept.
[[maybe_unused]] const bool environment_applied = [] {
  const char* const name = std::getenv("REEL_ISA");
  try {
    if (name != nullptr && *name != 0) use_instruction_set(name);
  } catch (const Error& error) {
    fmt::print(stderr, "reel: ignoring REEL_ISA: {}\n", error.what());
  }
  return true;
}();

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (int64_t rest = usable_targets; rest != 0; rest &= rest - 1) names.emplace_back(hwy::TargetName(best_of(rest)));
  return names;
}

std::string instruction_set() { return hwy::TargetName(best_of(hwy::SupportedTargets() & HWY_TARGETS)); }

void use_instruction_set(const std::string& name) {
  for (int64_t rest = usable_targets; rest != 0; rest &= rest - 1) {
    if (name == hwy::TargetName(best_of(rest))) return hwy::DisableTargets(best_of(rest) - 1);
  }
  fail<ValueError>("use_instruction_set", "'{}' is not among this machine's: {}", name,
                   fmt::format("{}", fmt::join(instruction_sets(), ", ")));
}

}  // namespace reel::cpu
