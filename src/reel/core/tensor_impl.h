// What a Tensor handle points to. Programs have no need of it.
#pragma once
#include <reel/core/device.h>
#include <reel/core/dtype.h>
#include <reel/core/layout.h>
#include <reel/core/ref.h>

namespace reel {
class Storage;
}

namespace REEL_PUBLIC reel {

/// A tensor's place on the tape. The core only carries it; autograd/ gives it meaning.
struct Tracking {
  Ref<Object> node{};      ///< What made the value, or the leaf's own node. Null if the tensor is not tracked.
  Ref<Object> gradient{};  ///< Where a leaf, or a tensor told to retain it, keeps its gradient.
  Ref<Object> hooks{};     ///< A leaf's, which outlast its node when it is frozen or moved.
  /// On a base, how often a write has replaced `node`. On a view, that count when its own `node` was made.
  uint32_t rewrites = 0;
  bool is_leaf = false;
  bool from_tracked = false;  ///< Computed from a tracked tensor by way of integers, so that its gradient is zero.
  bool is_frozen = false;     ///< A view of a tracked tensor that was taken while nothing was recorded.
};

struct TensorImpl : Counted {
  static constexpr uint64_t kViewWeight = uint64_t{1} << 32;
  using BaseRef = Ref<TensorImpl, kViewWeight>;

  DType dtype;
  bool is_contiguous;
  Device device;
  bool is_placeholder = false;  ///< It stands for a value of a Program, and has none itself.
  uint16_t watchers = 0;        ///< How many of its references are those of a Watch.
  int64_t numel;
  char* data;        ///< The element at position zero on every axis.
  Storage* storage;  ///< Counted, unless `base` keeps it alive.
  BaseRef base;      ///< The tensor that this is a view of. A base has no base.
  Tracking tracking;
  Layout layout;

  bool has_views() const { return count() >= kViewWeight; }
  /// The references that are neither views nor watchers.
  int64_t handles() const { return static_cast<int64_t>(count() % kViewWeight) - watcher_count(); }
  int watcher_count() const { return __atomic_load_n(&watchers, __ATOMIC_RELAXED); }
  void destroy() noexcept;
};

}  // namespace reel
