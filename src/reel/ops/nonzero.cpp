#include <reel/ops/join.h>
#include <reel/ops/marks.h>
#include <reel/ops/nonzero.h>
#include <reel/ops/write.h>

namespace reel {
namespace {

Tensor coordinates(Op& op, const Tensor& x, bool by_axis) {
  return op.finish(Marks(op, x).coordinates(x.shape(), by_axis));
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  Op op("nonzero", x);
  return coordinates(op, x, false);
}

Tensor nonzero(const Tensor& x, const Tensor& out) {
  Op op("nonzero", x, out);
  if (out.dtype() != int64) op.fail<TypeError>("out must be int64, not {}", name_of(out.dtype()));
  const Tensor result = coordinates(op, x, false);
  if (out.numel() == 0) {
    replace_contents(out, result);
    op.finish_write(out);
  } else if (out.shape() == result.shape()) {
    assign(op.name(), out, result);
  } else {
    op.fail<ValueError>("out has shape {}, but the result has {}; pass an empty tensor to have it resized",
                        to_string(out.shape()), to_string(result.shape()));
  }
  return out;
}

std::vector<Tensor> nonzero_tuple(const Tensor& x) {
  Op op("nonzero_tuple", x);
  return unbind(coordinates(op, x, true));
}

}  // namespace reel
