#include <reel/ops/marks.h>
#include <reel/ops/transfer.h>

#include <algorithm>

namespace reel {

Marks::Marks(const Op& op, const Tensor& x) : op_(op), count_(element_count(x)) {
  if (in_shape_pass()) found_ = shape_pass->unknown_size(count_);
  if (!has_data(x)) return;
  marks_ = op.output({CountNonzeroCall::marks_bytes(count_)}, uint8);
  // If it must be copied anyway, a byte per element is the least to write.
  const Packed input(op, x, x.is_contiguous() ? x.dtype() : bool_);
  found_ = op.launch(CountNonzeroCall{input.buffer(), count_, marks_.address()});
}

Tensor Marks::coordinates(const Shape& shape, bool by_axis) const {
  Tensor out = op_.output(by_axis ? Shape{shape.rank(), found_} : Shape{found_, shape.rank()}, int64);
  if (has_data(out)) {
    WriteNonzeroCall call{
        static_cast<int64_t*>(out.address()), marks_.address(), count_, found_, by_axis, shape.rank(), {}};
    std::ranges::copy(shape, call.sizes.begin());
    op_.launch(call);
  }
  return out;
}

Tensor Marks::positions() const {
  if (in_shape_pass()) return op_.output({found_}, int64);
  Tensor out = coordinates({count_}, false);
  out.impl().layout = Layout::row_major({found_});
  return out;
}

Tensor Marks::compact(const Tensor& x) const {
  Tensor out = op_.output({found_}, x.dtype());
  if (has_data(out)) op_.launch(CompactCall{out.address(), Packed(op_, x).buffer(), marks_.address(), count_, found_});
  return out;
}

}  // namespace reel
