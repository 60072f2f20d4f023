// Prints Highway's name for the best x86 instruction set that both Reel and this machine have, if there is one.
#include <hwy/targets.h>

#include <cstdio>

int main() {
  const auto supported = hwy::SupportedTargets();
  std::fputs((supported & HWY_AVX3) != 0 ? "HWY_AVX3" : (supported & HWY_AVX2) != 0 ? "HWY_AVX2" : "", stdout);
}
