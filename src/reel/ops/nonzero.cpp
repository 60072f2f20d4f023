#include <reel/ops/join.h>
#include <reel/ops/nonzero.h>
#include <reel/ops/transfer.h>
#include <reel/ops/write.h>

#include <algorithm>

namespace reel {
namespace {

// [count, rank], or [rank, count] if `by_axis`.
Tensor coordinates(Op& op, const Tensor& x, bool by_axis) {
  Tensor marks;
  int64_t found = 0;
  if (x.numel() > 0) {
    marks = op.output({CountNonzeroCall::marks_bytes(x.numel())}, uint8);
    // If it must be copied anyway, a byte per element is the least to write.
    const Packed input(op, x, x.is_contiguous() ? x.dtype() : bool_);
    found = op.launch(CountNonzeroCall{input.buffer(), x.numel(), marks.data_ptr()});
  }
  Tensor out = op.output(by_axis ? Shape{x.dim(), found} : Shape{found, x.dim()}, int64);
  if (out.numel() > 0) {
    WriteNonzeroCall call{
        static_cast<int64_t*>(out.data_ptr()), marks.data_ptr(), x.numel(), found, by_axis, x.shape().rank(), {}};
    std::ranges::copy(x.shape(), call.sizes.begin());
    op.launch(call);
  }
  return op.finish(std::move(out));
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
