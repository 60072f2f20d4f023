#include <reel/cpu/kernels.h>
#include <reel/cpu/norm.h>

#include <cstring>

namespace reel::cpu {

ParameterShares::ParameterShares(const NormGradientCall& call, int64_t count)
    : call_(call),
      count_(call.weight_gradient != nullptr || call.bias_gradient != nullptr ? count : 0),
      pitch_(padded_to_vectors(call.problem.sizes.channels)),
      memory_(allocator(), 2 * count_ * pitch_ * size_of(accumulation_dtype(call.problem.dtype))) {}

void ParameterShares::add_up() const {
  const int64_t bytes = size_of(accumulation_dtype(call_.problem.dtype));
  const auto add_up_into = [&](void* out, int64_t first) {
    if (out == nullptr) return;
    std::byte* const shares = memory_.data() + first * bytes;
    if (count_ > 1) return reduce(norm_math::sum_of_shares(call_.problem, out, shares, count_, 2 * pitch_));
    std::memcpy(out, shares, call_.problem.sizes.channels * bytes);
  };
  add_up_into(call_.weight_gradient, 0);
  add_up_into(call_.bias_gradient, pitch_);
}

void norm(const NormCall& call) { call.problem.has_rows() ? norm_rows(call) : norm_channels(call); }

void norm_gradient(const NormGradientCall& call) {
  call.problem.has_rows() ? norm_rows_gradient(call) : norm_channels_gradient(call);
}

}  // namespace reel::cpu
