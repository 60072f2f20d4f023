// The writes of scatter.h that add or assign.
#include <reel/core/constant.h>
#include <reel/core/index.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/scatter.h>
#include <reel/ops/validate.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

namespace reel {
namespace {

// A checked write to whole positions of an axis.
class RowWrite {
 public:
  RowWrite(const char* name, const Tensor& x, const Tensor& index, Axis axis, Combine combine)
      : op_(name, x, index), picking_{name, op_.lane_axis(axis, x)}, combine_(combine) {
    check_index_dtype(op_, index);
    if (index.dim() > 1) op_.fail<ValueError>("the index has shape {}, not [n]", to_string(index.shape()));
    index_ = index.dim() == 1 ? index : unsqueeze(index, 0);
  }

  const RowWrite& from(const Tensor& source, const Tensor& x) const {
    const Op op(op_.name(), x, source);
    const Shape rows = x.dim() == 0 ? index_.shape() : x.shape().with(picking_.axis, index_.shape()[0]);
    if (!sizes::match(source.dim() == 0 ? Shape{1} : source.shape(), rows)) {
      op.fail<ValueError>("the source has shape {}, but {} indices on axis {} of {} need {}", to_string(source.shape()),
                          sizes::text(index_.shape()[0]), picking_.axis, to_string(x.shape()), to_string(rows));
    }
    if (combine_ == Combine::add) check_combinable(op, x, source);
    return *this;
  }

  Tensor to_copy(const Input& x, const Operand& values) const {
    if (x.tensor().dim() == 0) return squeeze(to_copy(unsqueeze(x.tensor(), 0), values));
    return scatter(x, index_, values, picking_, combine_, Target::existing);
  }
  const Tensor& in_place(const Tensor& x, const Operand& values) const {
    scatter_in_place(x.dim() == 0 ? unsqueeze(x, 0) : x, index_, values, picking_, combine_);
    return x;
  }

 private:
  Op op_;
  Picking picking_;
  Combine combine_;
  Tensor index_;
};

const Operand& single(const char* name, const Operand& value) {
  const Op op(name, value);
  if (value.is_tensor() && value.tensor().dim() > 0) {
    op.fail<ValueError>("the value must be a number or 0-D, not of shape {}", to_string(value.tensor().shape()));
  }
  return value;
}

// The value as a 0-D tensor of `dtype`, so that it promotes nothing.
Tensor filler(const char* name, const Operand& value, DType dtype) {
  if (single(name, value).is_tensor()) return value.tensor().to(dtype);
  check_fits(name, value.scalar(), dtype);
  return full({}, value.scalar(), dtype);
}

void check_mask(const Op& op, const Tensor& x, const Tensor& mask) {
  check_mask_dtype(op, mask);
  if (sizes::fits(mask.shape(), x.shape())) return;
  op.fail<ValueError>("the mask {} does not broadcast to the input {}", to_string(mask.shape()), to_string(x.shape()));
}

}  // namespace

Tensor index_add(const Input& x, const Tensor& index, const Tensor& source, Axis axis) {
  REEL_DEFER(index_add, x, index, source, axis);
  return RowWrite("index_add", x.tensor(), index, axis, Combine::add).from(source, x.tensor()).to_copy(x, source);
}

const Tensor& index_add_(const Tensor& x, const Tensor& index, const Tensor& source, Axis axis) {
  REEL_DEFER(index_add_, x, index, source, axis);
  return RowWrite("index_add_", x, index, axis, Combine::add).from(source, x).in_place(x, source);
}

Tensor index_copy(const Input& x, const Tensor& index, const Tensor& source, Axis axis) {
  REEL_DEFER(index_copy, x, index, source, axis);
  return RowWrite("index_copy", x.tensor(), index, axis, Combine::assign).from(source, x.tensor()).to_copy(x, source);
}

const Tensor& index_copy_(const Tensor& x, const Tensor& index, const Tensor& source, Axis axis) {
  REEL_DEFER(index_copy_, x, index, source, axis);
  return RowWrite("index_copy_", x, index, axis, Combine::assign).from(source, x).in_place(x, source);
}

Tensor index_fill(const Input& x, const Tensor& index, const Operand& value, Axis axis) {
  REEL_DEFER(index_fill, x, index, value, axis);
  const RowWrite write("index_fill", x.tensor(), index, axis, Combine::assign);
  return write.to_copy(x, single("index_fill", value));
}

const Tensor& index_fill_(const Tensor& x, const Tensor& index, const Operand& value, Axis axis) {
  REEL_DEFER(index_fill_, x, index, value, axis);
  const RowWrite write("index_fill_", x, index, axis, Combine::assign);
  return write.in_place(x, single("index_fill_", value));
}

Tensor masked_fill(const Input& x, const Tensor& mask, const Operand& value) {
  REEL_DEFER(masked_fill, x, mask, value);
  const Op op("masked_fill", x.tensor(), mask, value);
  check_mask(op, x.tensor(), mask);
  return where(mask, filler(op.name(), value, x.dtype()), x);
}

const Tensor& masked_fill_(const Tensor& x, const Tensor& mask, const Operand& value) {
  REEL_DEFER(masked_fill_, x, mask, value);
  const Op op("masked_fill_", x, mask, value);
  check_mask(op, x, mask);
  check_writable(op.name(), x);
  const Tensor fill = filler(op.name(), value, x.dtype());
  // In these cases `index_put_` would list the mask's positions, and so wait for the GPU.
  if (op.is_tracked() || mask.shares_memory(x) || fill.shares_memory(x)) {
    assign(op.name(), x, where(mask, fill, x));
    return x;
  }
  return x.index_put_({expand(mask, x.shape())}, fill);
}

}  // namespace reel
