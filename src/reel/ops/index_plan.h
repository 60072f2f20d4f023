// Turns the items of an index into a view and at most one list of positions, whatever the device.
#pragma once
#include <reel/core/index.h>
#include <reel/ops/picks.h>

namespace reel {

/// An index, by NumPy's rules, except that integers apply before index arrays.
class IndexPlan {
 public:
  /// Checks everything but the values in tensors.
  IndexPlan(const char* name, const Tensor& x, IndexList items);

  /// What the integers, slices, `None` and `Ellipsis` leave, with the axes that tensors index brought together.
  const Tensor& view() const { return view_; }
  /// Whether there is more to the index than the view.
  bool has_arrays() const { return !arrays_.empty(); }

  /// Where in the view the positions point.
  Picking picking() const { return picking_; }
  /// Combines the tensors into row-major positions along the axes of `picking`. A mask makes this wait for the GPU.
  Tensor positions() const;
  /// The mask, if that is the only tensor; else an empty handle.
  Tensor only_mask() const;

 private:
  // A tensor among the items, or a bool as one. It indexes `span` axes of the view.
  struct Array {
    Tensor tensor;
    int axis_of_x;
    int span;
  };

  Tensor view_;
  pool::Vector<Array> arrays_;
  Picking picking_;
};

}  // namespace reel
