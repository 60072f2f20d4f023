// What the tests of the GPU's dense kernels share. Their reference is the CPU, whose kernels are written apart.
#pragma once
#include <support/test.h>

#include <complex>

namespace reel::test {

/// Whole numbers in [-8, 8], on the CPU. Their sums are exact in any order, so one missing or repeated term shows.
inline Tensor whole_numbers(const Shape& shape, DType dtype = float32) {
  const Tensor values = randint(-8, 9, shape).to(dtype);
  return is_complex(dtype) ? values + randint(-8, 9, shape).to(dtype) * std::complex<double>(0, 1) : values;
}

/// Checks that `function` gives the same values for copies of `inputs` on the GPU as for the inputs themselves.
template <class Function, class... Inputs>
void check_same_as_cpu(Function function, const Inputs&... inputs) {
  CHECK_THAT(function(on_device(inputs)...), IsEqual(function(inputs...)));
}

/// The same up to rounding, against the CPU in float64.
template <class Function, class... Inputs>
void check_close_to_cpu(Function function, const Inputs&... inputs) {
  const Tensor actual = function(on_device(inputs)...);
  const Tensor expected = function(inputs.to(is_floating(inputs.dtype()) ? float64 : inputs.dtype())...);
  CHECK_THAT(actual, IsClose(expected.to(actual.dtype()), {.equal_nan = true}));
}

}  // namespace reel::test
