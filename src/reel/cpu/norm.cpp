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
  const DType wide = accumulation_dtype(call_.problem.dtype);
  const int64_t channels = call_.problem.sizes.channels;
  const auto add_up_into = [&](void* out, int64_t first) {
    if (out == nullptr) return;
    std::byte* const shares = memory_.data() + first * size_of(wide);
    if (count_ == 1) {
      std::memcpy(out, shares, channels * size_of(wide));
      return;
    }
    ReduceCall total{Reduction::sum, {out, wide}, {shares, wide}, {}, {}, 1};
    total.kept.add_outer(channels, {1, 1});
    total.reduced.add_outer(count_, {2 * pitch_});
    reduce(total);
  };
  add_up_into(call_.weight_gradient, 0);
  add_up_into(call_.bias_gradient, pitch_);
}

void norm(const NormCall& call) { call.problem.has_rows() ? norm_rows(call) : norm_channels(call); }

void norm_gradient(const NormGradientCall& call) {
  call.problem.has_rows() ? norm_rows_gradient(call) : norm_channels_gradient(call);
}

}  // namespace reel::cpu
