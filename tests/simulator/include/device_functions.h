// The keywords, variables and intrinsics that nvcc gives a kernel.
//
// One thread of one block runs at a time, and gives way only at a barrier or a warp's exchange. Shared memory can
// therefore be static, and an atomic is a plain update.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned first = 1, unsigned second = 1, unsigned third = 1) : x(first), y(second), z(third) {}
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline constinit dim3 threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim, gridDim;

namespace simulator {

void* dynamic_shared();

/// Waits for the block's threads that have not ended, and returns how many came with `vote` set.
int meet_block(bool vote);

/// What each lane brought to an exchange. A lane that took no part has junk.
struct Exchange {
  unsigned lanes;
  std::array<uint64_t, 32> values;
};

/// Waits for the lanes of `mask` that have not ended. The result is valid until this thread next waits.
const Exchange& meet_warp(unsigned mask, uint64_t value);

template <class T>
uint64_t to_bits(T value) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "CUDA exchanges only numbers");
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

/// The value of the lane at `source` in the caller's segment of `width` lanes, or its own if there is no such lane.
template <class T>
T shuffle(unsigned mask, T value, int source, int width) {
  const int segment = static_cast<int>(threadIdx.x % 32) & -width;
  const Exchange& exchange = meet_warp(mask, to_bits(value));
  if (source >= 0 && source < width) std::memcpy(&value, &exchange.values[segment + source], sizeof(T));
  return value;
}

inline int place(int width) { return static_cast<int>(threadIdx.x) & (width - 1); }

inline unsigned lanes_with(const Exchange& exchange, uint64_t value) {
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= unsigned{exchange.values[lane] == value} << lane;
  return lanes & exchange.lanes;
}

template <class T, class Combine>
T fold(unsigned mask, T value, Combine combine) {
  const Exchange& exchange = meet_warp(mask, to_bits(value));
  for (unsigned others = exchange.lanes & ~(1U << place(32)); others != 0; others &= others - 1) {
    value = combine(value, static_cast<T>(exchange.values[std::countr_zero(others)]));
  }
  return value;
}

}  // namespace simulator

inline void __syncthreads() { simulator::meet_block(false); }
inline int __syncthreads_count(int vote) { return simulator::meet_block(vote != 0); }
inline int __syncthreads_or(int vote) { return int{simulator::meet_block(vote != 0) != 0}; }
inline int __syncthreads_and(int vote) { return int{simulator::meet_block(vote == 0) == 0}; }
inline void __syncwarp(unsigned mask = ~0U) { simulator::meet_warp(mask, 0); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return simulator::shuffle(mask, value, lane & (width - 1), width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return simulator::shuffle(mask, value, simulator::place(width) - static_cast<int>(delta), width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return simulator::shuffle(mask, value, simulator::place(width) + static_cast<int>(delta), width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  return simulator::shuffle(mask, value, simulator::place(width) ^ flip, width);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return simulator::lanes_with(simulator::meet_warp(mask, vote != 0 ? 1 : 0), 1);
}
inline int __any_sync(unsigned mask, int vote) { return int{__ballot_sync(mask, vote) != 0}; }
inline int __all_sync(unsigned mask, int vote) { return int{__ballot_sync(mask, int{vote == 0}) == 0}; }
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return simulator::lanes_with(simulator::meet_warp(mask, simulator::to_bits(value)), simulator::to_bits(value));
}

template <class T>
T __reduce_add_sync(unsigned mask, T value) {
  return simulator::fold(mask, value, std::plus<T>());
}
template <class T>
T __reduce_min_sync(unsigned mask, T value) {
  return simulator::fold(mask, value, std::ranges::min);
}
template <class T>
T __reduce_max_sync(unsigned mask, T value) {
  return simulator::fold(mask, value, std::ranges::max);
}
inline unsigned __reduce_or_sync(unsigned mask, unsigned value) { return simulator::fold(mask, value, std::bit_or()); }
inline unsigned __reduce_and_sync(unsigned mask, unsigned value) {
  return simulator::fold(mask, value, std::bit_and());
}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address + value);
}
template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address | value);
}
template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, std::min(*address, value));
}
template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, std::max(*address, value));
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(uint64_t x) { return std::popcount(x); }
inline int __clz(unsigned x) { return std::countl_zero(x); }
inline int __clzll(uint64_t x) { return std::countl_zero(x); }
inline int __ffs(unsigned x) { return x == 0 ? 0 : std::countr_zero(x) + 1; }
inline int __ffsll(uint64_t x) { return x == 0 ? 0 : std::countr_zero(x) + 1; }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(uint64_t{a} * b >> 32); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return static_cast<uint64_t>(__uint128_t{a} * b >> 64); }
