#include <reel/ops/tape.h>
#include <reel/ops/transfer.h>
#include <reel/program/argument.h>

namespace reel {

int64_t misalignment_of(const Tensor& argument) {
  constexpr intptr_t kAlignment = 16;
  const TensorImpl& impl = argument.impl();
  if (impl.device.is_cpu() || !is_inexact(impl.dtype) || impl.numel <= 1) return 0;
  const auto [first, last] = impl.layout.extent();
  return (reinterpret_cast<intptr_t>(impl.data) + (first - impl.layout.offset) * size_of(impl.dtype)) % kAlignment;
}

Tensor allocate_alike(const Tensor& argument) {
  Layout layout = argument.impl().layout;
  if (argument.numel() == 0) return allocate_strided(layout, argument.dtype(), argument.device());
  const auto [first, last] = layout.extent();
  const int64_t skipped = misalignment_of(argument) / size_of(argument.dtype());
  layout.offset += skipped - first;
  const Tensor whole = allocate("capture", {last - first + 1 + skipped}, argument.dtype(), argument.device());
  return make_alias(make_view(whole, [&] { return layout; }));
}

}  // namespace reel
