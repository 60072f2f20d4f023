// Random tensors. A seed gives the same bits on every device, instruction set and thread count.
#pragma once
#include <reel/core/tensor.h>

namespace REEL_PUBLIC reel {

/// Starts a stream of draws for the calling thread, which no other thread disturbs. Threads that never call this
/// share a second stream, which restarts from the latest seed. Until the first call the seed is 0.
void manual_seed(uint64_t seed);
/// Where the calling thread's stream stands, as two int64 on the CPU. One state serves every device.
Tensor get_rng_state();
/// Gives the calling thread a stream of its own that goes on from there.
void set_rng_state(const Tensor& state);

/// Uniform in [0, 1). Each part of a complex number is.
Tensor rand(const Shape& shape, DType dtype = float32, Device device = {});
/// Normal, with mean 0 and variance 1. The parts of a complex number have half of that each.
Tensor randn(const Shape& shape, DType dtype = float32, Device device = {});
/// Uniform integers in [low, high).
Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype = int64, Device device = {});
/// 0 to count - 1 in random order, as int64.
Tensor randperm(int64_t count, Device device = {});
/// Draws int64 positions on the last axis, in proportion to `weights`, which are finite and not negative. A weight of
/// zero is never drawn. Bad weights, or too few that are positive, are a `ValueError`; on a GPU, which is not waited
/// for, they are an `IndexError` from this thread's next synchronizing call.
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement = false);

Tensor rand_like(const Tensor& x);
Tensor randn_like(const Tensor& x);

inline Tensor rand(const Shape& shape, Device device) { return rand(shape, float32, device); }
inline Tensor randn(const Shape& shape, Device device) { return randn(shape, float32, device); }
inline Tensor randint(int64_t low, int64_t high, const Shape& shape, Device device) {
  return randint(low, high, shape, int64, device);
}

}  // namespace reel
