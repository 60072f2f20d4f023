#pragma once
#include <reel/core/element.h>

namespace reel::cpu {

/// `visit_dtype` for a dtype that is known to be floating.
template <class Visitor>
[[gnu::always_inline]] inline void visit_floating(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case float16: return visitor.template operator()<Float16>();
    case bfloat16: return visitor.template operator()<BFloat16>();
    case float32: return visitor.template operator()<float>();
    default: return visitor.template operator()<double>();
  }
}

}  // namespace reel::cpu
