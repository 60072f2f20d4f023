#include <reel/core/half.h>
#include <tensor_core_instructions.h>

#include <vector>

#include "threads.h"

namespace simulator {
namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kRowBytes = 16;

struct Copy {
  void* to;
  const void* from;  // Null for zeros.
};

// What a warp's lanes bring to a product, as numbers.
struct Factors {
  std::array<std::array<float, 16>, 16> left;
  std::array<std::array<float, 16>, 8> right;
};

struct State {
  std::array<std::vector<Copy>, kMaxThreads> copies;
  // A lane may bring its next factors while others still read the last, so a warp takes turns with two sets.
  std::array<std::array<Factors, 2>, kMaxThreads / 32> factors;
  std::array<bool, kMaxThreads> turns;
};

State* const state = new State{};  // Never destroyed: kernels may run during exit.

void check_aligned(const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % kRowBytes != 0) fault("a misaligned access of 16 bytes");
}

template <class T>
void unpack(uint32_t word, std::array<float, 16>& line, unsigned place) {
  if constexpr (sizeof(T) == 4) {
    line[place] = std::bit_cast<float>(word & 0xFFFFE000U);
  } else {
    const auto pair = std::bit_cast<std::array<T, 2>>(word);
    line[2 * place] = pair[0];
    line[2 * place + 1] = pair[1];
  }
}

}  // namespace

void start_copy(void* to, const void* from, bool is_present) {
  check_aligned(to);
  check_aligned(from);
  std::memset(to, 0xFF, kRowBytes);
  state->copies[threadIdx.x].push_back({to, is_present ? from : nullptr});
}

void finish_copies() {
  constexpr std::array<std::byte, kRowBytes> kZeros{};
  for (const Copy& copy : state->copies[threadIdx.x]) {
    std::memcpy(copy.to, copy.from != nullptr ? copy.from : kZeros.data(), kRowBytes);
  }
  state->copies[threadIdx.x].clear();
}

std::array<uint32_t, 4> load_matrices(const void* row, bool transposed) {
  check_aligned(row);
  const Exchange& rows = meet_warp(~0U, reinterpret_cast<uintptr_t>(row));
  if (rows.lanes != ~0U) fault("part of a warp is missing from ldmatrix");
  const unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  std::array<uint32_t, 4> words{};
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    for (unsigned half = 0; half < 2; ++half) {
      const unsigned place = 2 * member + half;
      const auto* const line = std::bit_cast<const uint16_t*>(rows.values[8 * matrix + (transposed ? place : group)]);
      words[matrix] |= uint32_t{line[transposed ? group : place]} << 16 * half;
    }
  }
  return words;
}

template <class T>
void multiply_add(float* sums, std::array<uint32_t, 4> left, std::array<uint32_t, 2> right) {
  bool& turn = state->turns[threadIdx.x];
  Factors& factors = state->factors[threadIdx.x / 32][std::exchange(turn, !turn) ? 1 : 0];
  const unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  for (unsigned i = 0; i < 4; ++i) unpack<T>(left[i], factors.left[group + i % 2 * 8], member + i / 2 * 4);
  for (unsigned i = 0; i < 2; ++i) unpack<T>(right[i], factors.right[group], member + i * 4);
  if (meet_warp(~0U, 0).lanes != ~0U) fault("part of a warp is missing from mma");
  for (unsigned i = 0; i < 4; ++i) {
    double sum = sums[i];
    for (size_t step = 0; step < 32 / sizeof(T); ++step) {
      sum += double{factors.left[group + i / 2 * 8][step]} * factors.right[2 * member + i % 2][step];
    }
    sums[i] = static_cast<float>(sum);
  }
}

template void multiply_add<float>(float*, std::array<uint32_t, 4>, std::array<uint32_t, 2>);
template void multiply_add<reel::Float16>(float*, std::array<uint32_t, 4>, std::array<uint32_t, 2>);
template void multiply_add<reel::BFloat16>(float*, std::array<uint32_t, 4>, std::array<uint32_t, 2>);

}  // namespace simulator
