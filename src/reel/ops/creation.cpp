#include <reel/core/constant.h>
#include <reel/ops/creation.h>
#include <reel/ops/transfer.h>

#include <cmath>

namespace reel {
namespace {

Tensor filled(const char* name, const Shape& shape, const Scalar& value, DType dtype, Device device) {
  REEL_DEFER(filled, name, shape, value, dtype, device);
  check_fits(name, value, dtype);
  Tensor out = Op(name, device).output(shape, dtype);
  fill_elements(out, value);
  return out;
}

Tensor filled_like(const char* name, const Tensor& x, const Scalar& value) {
  REEL_DEFER(filled_like, name, x, value);
  if (!x.defined()) Tensor::throw_empty(name);
  return filled(name, x.shape(), value, x.dtype(), x.device());
}

Tensor progression(const Op& op, int64_t count, const Scalar& start, const Scalar& step, DType dtype) {
  Tensor out = op.output({count}, dtype);
  const DType wide = is_inexact(dtype) ? float64 : int64;
  if (has_data(out)) op.launch(RangeCall{buffer_of(out), count, to_constant(start, wide), to_constant(step, wide)});
  return out;
}

}  // namespace

Tensor empty(const Shape& shape, DType dtype, Device device) {
  REEL_DEFER(empty, shape, dtype, device);
  return Op("empty", device).output(shape, dtype);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) { return filled("zeros", shape, 0, dtype, device); }

Tensor ones(const Shape& shape, DType dtype, Device device) { return filled("ones", shape, 1, dtype, device); }

Tensor full(const Shape& shape, const Scalar& value, std::optional<DType> dtype, Device device) {
  return filled("full", shape, value, dtype.value_or(value.dtype()), device);
}

Tensor eye(int64_t size, DType dtype, Device device) {
  REEL_DEFER(eye, size, dtype, device);
  Tensor out = filled("eye", {size, size}, 0, dtype, device);
  if (has_data(out)) fill_elements(make_view(out, [&] { return Layout{{size}, {size + 1}}; }), 1);
  return out;
}

Tensor arange(const Scalar& start, const Scalar& stop, const Scalar& step, std::optional<DType> dtype, Device device) {
  REEL_DEFER(arange, start, stop, step, dtype, device);
  const Op op("arange", device);
  const DType given = promote(promote(start.dtype(), stop.dtype()), promote(step.dtype(), int64));
  const DType result = dtype.value_or(given);
  op.refuse_dtype_unless(!is_complex(given), given);
  op.refuse_dtype_unless(result != bool_ && !is_complex(result), result);
  if (step.real() == 0) op.fail<ValueError>("the step cannot be zero");
  if (holds_symbol(start) || holds_symbol(stop) || holds_symbol(step)) {
    if (given != int64 || holds_symbol(step)) return op.output({shape_pass->unknown_size({})}, result);
    const int64_t distance = sizes::subtract(op.name(), stop.integer(), start.integer());
    const int64_t ahead = sizes::multiply(op.name(), distance, step.integer() > 0 ? 1 : -1);
    return op.output({sizes::steps(op.name(), ahead, std::abs(std::max(step.integer(), -INT64_MAX)))}, result);
  }

  // Wide enough to hold the distance between any two int64 exactly.
  using Wide = __int128_t;
  const Wide span = Wide{stop.integer()} - start.integer();
  const Wide whole_steps =
      given == int64 ? (span + step.integer() + (step.integer() > 0 ? -1 : 1)) / step.integer() : 0;
  const double steps =
      given == int64 ? static_cast<double>(whole_steps) : std::ceil((stop.real() - start.real()) / step.real());
  if (!(steps < 0x1p53)) {
    op.fail<ValueError>("there are too many steps of {} from {} to {}", step.real(), start.real(), stop.real());
  }
  const auto count = static_cast<int64_t>(std::max(steps, 0.0));
  if (is_integer(result) && count > 0) {
    if (given != int64 && (std::trunc(start.real()) != start.real() || std::trunc(step.real()) != step.real())) {
      op.fail<ValueError>("{} cannot hold steps of {} from {}", name_of(result), step.real(), start.real());
    }
    check_fits(op.name(), start, result);
    check_fits(op.name(),
               given == int64 ? Scalar(static_cast<int64_t>(start.integer() + Wide{count - 1} * step.integer()))
                              : Scalar(start.real() + static_cast<double>(count - 1) * step.real()),
               result);
  }
  return progression(op, count, start, step, result);
}

Tensor arange(const Scalar& start, const Scalar& stop, DType dtype, Device device) {
  return arange(start, stop, 1, dtype, device);
}

Tensor arange(const Scalar& stop, std::optional<DType> dtype, Device device) {
  return arange(0, stop, 1, dtype, device);
}

Tensor linspace(double start, double stop, int64_t count, DType dtype, Device device) {
  REEL_DEFER(linspace, start, stop, count, dtype, device);
  const Op op("linspace", device);
  op.refuse_dtype_unless(is_floating(dtype), dtype);
  Tensor out = progression(op, count, start, count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0.0, dtype);
  // The last step may round to a neighbour of the end.
  if (has_data(out) && count > 1)
    fill_elements(make_view(out, [&] { return out.impl().layout.selected(0, count - 1); }), stop);
  return out;
}

Tensor empty_like(const Tensor& x) {
  REEL_DEFER(empty_like, x);
  return Op("empty_like", x).output(x.shape(), x.dtype());
}
Tensor zeros_like(const Tensor& x) { return filled_like("zeros_like", x, 0); }
Tensor ones_like(const Tensor& x) { return filled_like("ones_like", x, 1); }
Tensor full_like(const Tensor& x, const Scalar& value) { return filled_like("full_like", x, value); }

}  // namespace reel
