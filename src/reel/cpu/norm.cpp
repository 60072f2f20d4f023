#include <reel/cpu/kernels.h>
#include <reel/cpu/norm.h>

#include <cstring>

namespace reel::cpu {
namespace {

// A group of short channels that lie one after another is better taken as a row.
bool runs_as_rows(const Normalization& problem) {
  const NormSizes& sizes = problem.sizes;
  return problem.has_rows() || (problem.kind == NormKind::channels && sizes.outer == 1 && sizes.inner < kLongRun);
}

}  // namespace

ParameterShares::ParameterShares(const NormGradientCall& call, int64_t count, int64_t parts, int64_t entries)
    : call_(call),
      count_(call.weight_gradient != nullptr || call.bias_gradient != nullptr ? count : 0),
      parts_(parts),
      entries_(entries),
      pitch_(padded_to_vectors(call.problem.sizes.channels / parts * entries)),
      memory_(allocator(), 2 * count_ * parts * pitch_ * size_of(accumulation_dtype(call.problem.dtype))) {}

void ParameterShares::add_up() const {
  const DType wide = accumulation_dtype(call_.problem.dtype);
  const int64_t channels = call_.problem.sizes.channels / parts_;
  const auto add_up_into = [&](void* out, int64_t first) {
    if (out == nullptr) return;
    std::byte* const shares = memory_.data() + first * size_of(wide);
    if (count_ * parts_ * entries_ == 1) {
      std::memcpy(out, shares, channels * size_of(wide));
      return;
    }
    ReduceCall total{Reduction::sum, {out, wide}, {shares, wide}, {}, {}, 1};
    total.kept.add_outer(channels, {1, entries_});
    total.kept.add_outer(parts_, {channels, 2 * pitch_});
    total.reduced.add_outer(entries_, {1});
    total.reduced.add_outer(count_, {2 * parts_ * pitch_});
    reduce(total);
  };
  add_up_into(call_.weight_gradient, 0);
  add_up_into(call_.bias_gradient, pitch_);
}

void norm(const NormCall& call) {
  runs_as_rows(call.problem) && call.running.mean == nullptr ? norm_rows(call) : norm_channels(call);
}

void norm_gradient(const NormGradientCall& call) {
  runs_as_rows(call.problem) ? norm_rows_gradient(call) : norm_channels_gradient(call);
}

}  // namespace reel::cpu
