// Which of Highway's targets the CPU kernels run on.
#pragma once
#include <reel/core/macros.h>

#include <string>
#include <vector>

namespace REEL_PUBLIC reel {
namespace cpu {

/// The instruction sets that Reel was compiled for and this processor has, best first.
std::vector<std::string> instruction_sets();

/// The one in use: the best, unless the environment variable REEL_ISA or `use_instruction_set` chose another.
std::string instruction_set();

/// Holds Reel's own kernels to one of `instruction_sets()`. No kernel may be running.
void use_instruction_set(const std::string& name);

}  // namespace cpu
}  // namespace reel
