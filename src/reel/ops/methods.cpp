// Tensor's methods, forwarded to the ops. Those about gradients are in gradients.cpp.
#include <reel/core/constant.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/copy.h>
#include <reel/ops/host.h>
#include <reel/ops/matmul.h>
#include <reel/ops/op.h>
#include <reel/ops/reduction.h>
#include <reel/ops/unary.h>
#include <reel/ops/view.h>
#include <reel/ops/write.h>

#include <cstring>

namespace reel {
namespace {

void assign_to_temporary(const Tensor& target, const Operand& value) {
  if (target.defined() && has_data(target) && is_unshared(target)) {
    fail<Error>("operator=",
                "the target is a temporary copy, so the write would be lost; assign to a view such as x[i]");
  }
  assign("operator=", target, value);
}

}  // namespace

Tensor& Tensor::operator=(const Tensor& value) && {
  assign_to_temporary(*this, value);
  return *this;
}

Tensor& Tensor::operator=(const Scalar& value) && {
  assign_to_temporary(*this, value);
  return *this;
}

void Tensor::read_item(void* value, DType dtype) const {
  const Op op("item", *this);
  if (numel() != 1) fail<ValueError>("item", "a tensor of shape {} is not one element", to_string(shape()));
  if (dtype == this->dtype()) return to_data(*this, value, dtype);
  Constant element{};
  to_data(*this, &element, this->dtype());
  const Scalar number = to_scalar(&element, this->dtype());
  check_fits("item", number, dtype);
  element = to_constant(number, dtype);
  std::memcpy(value, &element, size_of(dtype));
}

Tensor Tensor::to(DType dtype) const { return cast(*this, dtype); }
Tensor Tensor::to(Device device) const { return move_to(*this, device); }
Tensor Tensor::to(Device device, DType dtype) const { return cast(move_to(*this, device), dtype); }
Tensor Tensor::clone() const { return reel::clone(*this); }
Tensor Tensor::contiguous() const { return reel::contiguous(*this); }

Tensor Tensor::at(int64_t position) const { return reel::select(*this, 0, position); }
Tensor Tensor::select(Axis axis, int64_t position) const { return reel::select(*this, axis, position); }
Tensor Tensor::slice(Axis axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) const {
  return reel::slice(*this, axis, start, stop, step);
}
Tensor Tensor::narrow(Axis axis, int64_t start, int64_t length) const {
  return reel::narrow(*this, axis, start, length);
}
Tensor Tensor::reshape(const Shape& shape) const { return reel::reshape(*this, shape); }
Tensor Tensor::flatten(Axis first, Axis last) const { return reel::flatten(*this, first, last); }
Tensor Tensor::squeeze() const { return reel::squeeze(*this); }
Tensor Tensor::squeeze(Axis axis) const { return reel::squeeze(*this, axis); }
Tensor Tensor::unsqueeze(Axis axis) const { return reel::unsqueeze(*this, axis); }
Tensor Tensor::transpose(Axis first, Axis second) const { return reel::transpose(*this, first, second); }
Tensor Tensor::permute(const Shape& axes) const { return reel::permute(*this, axes); }
Tensor Tensor::expand(const Shape& shape) const { return reel::expand(*this, shape); }

Tensor Tensor::abs() const { return reel::abs(*this); }
Tensor Tensor::square() const { return reel::square(*this); }
Tensor Tensor::sqrt() const { return reel::sqrt(*this); }
Tensor Tensor::exp() const { return reel::exp(*this); }
Tensor Tensor::log() const { return reel::log(*this); }
Tensor Tensor::tanh() const { return reel::tanh(*this); }
Tensor Tensor::sigmoid() const { return reel::sigmoid(*this); }
Tensor Tensor::relu() const { return reel::relu(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return reel::pow(*this, exponent); }
Tensor Tensor::matmul(const Tensor& other) const { return reel::matmul(*this, other); }
Tensor Tensor::sum() const { return reel::sum(*this); }
Tensor Tensor::sum(const Axes& axes, bool keepdims) const { return reel::sum(*this, axes, keepdims); }
Tensor Tensor::mean() const { return reel::mean(*this); }
Tensor Tensor::mean(const Axes& axes, bool keepdims) const { return reel::mean(*this, axes, keepdims); }
Tensor Tensor::max() const { return reel::max(*this); }
Tensor Tensor::max(const Axes& axes, bool keepdims) const { return reel::max(*this, axes, keepdims); }
Tensor Tensor::min() const { return reel::min(*this); }
Tensor Tensor::min(const Axes& axes, bool keepdims) const { return reel::min(*this, axes, keepdims); }
Tensor Tensor::argmax() const { return reel::argmax(*this); }
Tensor Tensor::argmax(Axis axis, bool keepdims) const { return reel::argmax(*this, axis, keepdims); }
Tensor Tensor::any() const { return reel::any(*this); }
Tensor Tensor::all() const { return reel::all(*this); }

const Tensor& Tensor::copy_(const Tensor& source) const {
  assign("copy_", *this, source);
  return *this;
}

const Tensor& Tensor::fill_(const Scalar& value) const {
  assign("fill_", *this, value);
  return *this;
}

const Tensor& Tensor::add_(const Operand& other) const {
  assign_combined("add_", *this, other, Formula::add, add);
  return *this;
}

const Tensor& Tensor::sub_(const Operand& other) const {
  assign_combined("sub_", *this, other, Formula::subtract, sub);
  return *this;
}

const Tensor& Tensor::mul_(const Operand& other) const {
  assign_combined("mul_", *this, other, Formula::multiply, mul);
  return *this;
}

const Tensor& Tensor::div_(const Operand& other) const {
  assign_combined("div_", *this, other, Formula::divide, div);
  return *this;
}

}  // namespace reel
