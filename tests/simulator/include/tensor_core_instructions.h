// cp.async, ldmatrix and mma, with the layouts that the PTX manual gives them.
#pragma once
#include <array>
#include <cstdint>

namespace simulator {

/// The destination holds junk until the thread calls `finish_copies`.
void start_copy(void* to, const void* from, bool is_present);
void finish_copies();

std::array<uint32_t, 4> load_matrices(const void* row, bool transposed);

/// `T` is float for TF32, or one of Reel's 16-bit types.
template <class T>
void multiply_add(float* sums, std::array<uint32_t, 4> left, std::array<uint32_t, 2> right);

}  // namespace simulator
