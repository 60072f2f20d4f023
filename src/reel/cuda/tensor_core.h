// The instructions that feed and drive the tensor cores, from Ampere on. Every thread of a warp must take part.
//
// Thread 4g + t of a warp holds these words of a product's matrices, where a word is one float or two 16-bit numbers:
//
//   left, 16 rows of 8 words:      (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   right, 8 columns of 8 words:   words t and t + 4 of column g
//   sums, 16 rows of 8 floats:     (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
#pragma once
#include <reel/cuda/pack.h>

#ifndef __CUDACC__
#include <tensor_core_instructions.h>
#endif

namespace reel::cuda {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kIsAmpere = false;
#else
inline constexpr bool kIsAmpere = true;
#endif

using LeftWords = std::array<uint32_t, 4>;
using RightWords = std::array<uint32_t, 2>;

#ifdef __CUDACC__
REEL_DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
#endif

/// Starts to copy 16 aligned bytes to shared memory. Unless `is_present`, it writes zeros and reads nothing.
REEL_DEVICE void start_copy(void* to, const void* from, bool is_present) {
#ifndef __CUDACC__
  simulator::start_copy(to, from, is_present);
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_present ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = is_present ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

/// Waits for this thread's copies. Other threads see them after a barrier.
REEL_DEVICE void finish_copies() {
#ifndef __CUDACC__
  simulator::finish_copies();
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Reads four matrices of 8 rows of 16 bytes from shared memory. Thread 8i + r gives the address of row r of matrix i,
/// and thread 4g + t gets word t of row g of each. A transposed matrix is taken as 8 by 8 numbers of 16 bits.
template <bool kTransposed>
REEL_DEVICE LeftWords load_matrices(const void* row) {
#ifndef __CUDACC__
  return simulator::load_matrices(row, kTransposed);
#else
  LeftWords words;
#define REEL_LOAD_MATRICES(form)                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])        \
               : "r"(shared_address(row))                                              \
               : "memory")
  if constexpr (kTransposed) {
    REEL_LOAD_MATRICES(".trans");
  } else {
    REEL_LOAD_MATRICES("");
  }
#undef REEL_LOAD_MATRICES
  return words;
#endif
}

/// sums += left right. Of a float, only the 19 bits of TF32 count.
template <class T>
REEL_DEVICE void multiply_add(float (&sums)[4], LeftWords left, RightWords right) {
#ifndef __CUDACC__
  simulator::multiply_add<T>(sums, left, right);
#else
#define REEL_MULTIPLY_ADD(shape, type)                                      \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type      \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (std::is_same_v<T, Float16>) {
    REEL_MULTIPLY_ADD("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    REEL_MULTIPLY_ADD("m16n8k16", "bf16");
  } else {
    REEL_MULTIPLY_ADD("m16n8k8", "tf32");
  }
#undef REEL_MULTIPLY_ADD
#endif
}

/// Two numbers, rounded to 16 bits, as one word.
template <class T>
REEL_DEVICE uint32_t word_of(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t word;
  if constexpr (std::is_same_v<T, Float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  }
  return word;
#else
  return T(first).bits | uint32_t{T(second).bits} << 16;
#endif
}

}  // namespace reel::cuda
