#include <reel/ops/creation.h>
#include <reel/ops/gradient_set.h>
#include <reel/ops/op.h>
#include <reel/ops/rows.h>
#include <reel/ops/unary.h>

#include <algorithm>
#include <unordered_set>

namespace reel {
namespace {

// Calls `use(op, arrays)` for each device on which some of the contiguous `tensors` have elements.
template <class Use>
void each_device(const char* name, std::span<const Tensor> tensors, const Use& use) {
  pool::Vector<Device> devices;
  for (const Tensor& x : tensors) {
    if (x.numel() > 0 && !std::ranges::contains(devices, x.device())) devices.push_back(x.device());
  }
  for (const Device device : devices) {
    Op op(name, device);
    pool::Vector<FloatArray> arrays;
    arrays.reserve(tensors.size());
    for (const Tensor& x : tensors) {
      if (x.numel() > 0 && x.device() == device)
        arrays.push_back({x.address(), x.numel() * (is_complex(x.dtype()) ? 2 : 1), real_dtype(x.dtype())});
    }
    use(op, arrays);
  }
}

Tensor norm_of(const char* name, std::span<const Tensor> tensors, NormOrder order) {
  const Device home = tensors.empty() ? Device::cpu() : tensors[0].device();
  std::vector<Tensor> norms;
  each_device(name, tensors, [&](const Op& op, std::span<const FloatArray> arrays) {
    const Tensor norm = op.output({}, float64);
    op.launch(SquaresCall{arrays, order, static_cast<double*>(norm.address())});
    norms.push_back(norm.to(home));
  });
  if (norms.size() > 1) return norm_of(name, norms, order);
  return norms.empty() ? zeros({}, float64, home) : norms[0];
}

}  // namespace

GradientSet::GradientSet(const char* name, const std::vector<Tensor>& leaves) : name_(name) {
  std::unordered_set<const void*, std::hash<const void*>, std::equal_to<>, pool::Allocator<const void*>> seen(
      leaves.size());
  values_.reserve(leaves.size());
  for (const Tensor& leaf : leaves) {
    if (!leaf.defined()) Tensor::throw_empty(name);
    if (!seen.insert(&leaf.impl()).second) continue;
    Gradient gradient = merged_gradient(leaf);
    if (!gradient.empty())
      values_.push_back(std::move(gradient.rows.empty() ? gradient.dense : gradient.rows[0].values));
  }
}

Tensor GradientSet::norm(NormOrder order) const {
  // Only the 2-norm of a complex number is that of its parts.
  if (order == NormOrder::two) return norm_of(name_, values_, order);
  pool::Vector<Tensor> reals;
  for (const Tensor& x : values_) reals.push_back(is_complex(x.dtype()) ? abs(x.detach()) : x);
  return norm_of(name_, reals, order);
}

void GradientSet::scale(Scaling scaling, double limit, const Tensor& amount, const Tensor& overflowed) const {
  each_device(name_, values_, [&](Op& op, std::span<const FloatArray> arrays) {
    for (const Tensor& x : values_) op.show_input(x);
    const Tensor amount_here = amount.defined() ? amount.to(op.device()) : Tensor();
    const Tensor flag_here = overflowed.defined() ? overflowed.to(op.device()) : Tensor();
    op.launch(ScaleCall{arrays, scaling, limit,
                        amount.defined() ? static_cast<const double*>(amount_here.address()) : nullptr,
                        overflowed.defined() ? static_cast<bool*>(flag_here.address()) : nullptr});
    if (!flag_here.is_same(overflowed)) overflowed.copy_(flag_here.to(overflowed.device()));
    for (const Tensor& x : values_) op.finish_write(x);
  });
  for (const Tensor& x : values_) x.impl().storage->bump_version();
}

}  // namespace reel
