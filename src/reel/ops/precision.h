// How an op takes part in autocast. Its first line calls it again, with autocast off and its tensors cast:
//
//   if (const autocast::Narrow cast; cast) return linear(cast(x), cast(weight), cast(bias));
//   if (const autocast::Wide cast; cast) return softmax(cast(x), axis);
#pragma once
#include <reel/autograd/node.h>

namespace reel::autocast {

/// Turns autocast off until the end of the scope, and is true if it was on.
class Pause {
 public:
  Pause() : dtype_(narrow_dtype) {
    if (dtype_) [[unlikely]]
      narrow_dtype.reset();
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    if (dtype_) [[unlikely]]
      narrow_dtype = dtype_;
  }

  explicit operator bool() const { return dtype_.has_value(); }

 protected:
  // Leaves alone float64, what is not floating, and an empty handle.
  static Tensor cast(const Tensor& x, DType dtype) {
    return x.defined() && is_floating(x.dtype()) && x.dtype() != float64 ? x.to(dtype) : x;
  }

  std::optional<DType> dtype_;
};

/// For ops that are faster in 16 bits and accumulate in float32.
struct Narrow : Pause {
  Tensor operator()(const Tensor& x) const { return cast(x, *dtype_); }
};

/// For ops whose results need the range or the precision of float32.
struct Wide : Pause {
  Tensor operator()(const Tensor& x) const { return cast(x, float32); }

  /// The same for an argument of an elementwise op. One that needs no cast stays as it is, so that a temporary still
  /// gives up its memory. The result refers to this object.
  template <std::derived_from<Operand> T>
  T operator()(const T& x) const {
    if (!x.is_tensor() || !x.tensor().defined() || (x.dtype() != float16 && x.dtype() != bfloat16)) return x;
    return std::move(casts_.at(cast_count_++) = x.tensor().to(float32));
  }

 private:
  mutable std::array<Tensor, 2> casts_;
  mutable size_t cast_count_ = 0;
};

}  // namespace reel::autocast
