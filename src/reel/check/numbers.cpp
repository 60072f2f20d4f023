#include <reel/check/numbers.h>
#include <reel/ops/host.h>

namespace reel::check {
namespace {

DType widest(DType dtype) { return is_complex(dtype) ? complex128 : float64; }

}  // namespace

Numbers to_numbers(const Tensors& tensors) {
  Numbers numbers;
  for (const Tensor& x : tensors) {
    const size_t start = numbers.size();
    numbers.resize(start + static_cast<size_t>(count_numbers(x)));
    to_data(x.detach().to(Device::cpu()), numbers.data() + start, widest(x.dtype()));
  }
  return numbers;
}

Tensors from_numbers(const Numbers& numbers, const Tensors& like) {
  Tensors tensors;
  const double* next = numbers.data();
  for (const Tensor& x : like) {
    tensors.push_back(from_data(next, x.numel(), widest(x.dtype()), x.shape()).to(x.dtype()).to(x.device()));
    next += count_numbers(x);
  }
  return tensors;
}

std::string coordinates(const Shape& shape, int64_t position) {
  Shape result = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    result[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return to_string(result);
}

}  // namespace reel::check
