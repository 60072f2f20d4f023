#include <reel/autograd/autocast.h>
#include <reel/autograd/node.h>
#include <reel/core/fail.h>

namespace reel {

REEL_THREAD_LOCAL std::optional<DType> narrow_dtype;

std::optional<DType> autocast_dtype() { return narrow_dtype; }

Autocast::Autocast(std::optional<DType> dtype) : before_(narrow_dtype) {
  if (dtype && dtype != bfloat16 && dtype != float16) {
    fail<TypeError>("Autocast", "the dtype is {}, not bfloat16 or float16; None turns it off", name_of(*dtype));
  }
  narrow_dtype = dtype;
}

Autocast::~Autocast() { narrow_dtype = before_; }

}  // namespace reel
