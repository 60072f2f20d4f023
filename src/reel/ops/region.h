// The part of a tensor that a view covers, as a place for gradients.
#pragma once
#include <reel/ops/op.h>

namespace reel {

/// The elements `part` of any tensor that is laid out as `frame`. The part does not repeat an element.
class Region final : public Placement {
 public:
  Region(const Layout& frame, const Layout& part) : frame_(frame), part_(part) {}

  Tensor add_to(Tensor&& total, const Tensor& values, const Spec& spec) const override;

  /// This region of `whole`, as a view where its layout allows.
  Tensor take_from(const Tensor& whole) const;
  /// `whole` with this region zeroed, in its own memory if nothing shares that.
  Tensor erase_from(Tensor&& whole) const;

 private:
  bool is_frame_of(const Tensor& whole) const;
  Tensor copy_into_frame(const Tensor& whole) const;
  Tensor writable(Tensor& whole) const;
  Tensor window(const Tensor& framed) const;

  Layout frame_, part_;
};

/// The rule of a view: its gradient belongs in a region of its input's.
inline constexpr auto pass_into_region = [](Backward& pass, const Ref<const Region>& region) {
  pass.pass(0, pass.last_grad(), *region);
};

/// Marks a new view of `x` that the tape does not cover, though it covers `x`.
inline void freeze_if_unrecorded(const Tensor& view, const Tensor& x) {
  const TensorImpl& source = x.impl();
  // The base comes first, since another thread may be refreshing the node of a stale `x`.
  view.impl().tracking.is_frozen =
      source.tracking.is_frozen ||
      (!is_recording && ((source.base && source.base->tracking.node) || source.tracking.node));
}

}  // namespace reel
