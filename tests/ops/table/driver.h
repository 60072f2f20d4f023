// What the tests that go through the op table share.
#pragma once
#include <ops/table/row.h>
#include <support/test.h>

namespace reel::test {

/// Gives each op a section of its own.
void for_each_row(const std::function<void(const Row&)>& check);

bool is_differentiable(const Row& row, DType dtype);

/// Arguments for the call, on the test device.
Tensors draw(const Case& call, DType dtype, Random random = Random());

Tensors each(const Tensors& tensors, const std::function<Tensor(const Tensor&)>& transform);

/// A tracked leaf, if `x` can be one.
Tensor tracked(const Tensor& x);

std::string describe(const Case& call, const Tensors& inputs);

/// The gradient of each tracked input, for a seed that is fixed by the output's shape.
Tensors gradients(const Tensor& output, Tensors inputs, Arrangement arrangement = Arrangement::contiguous);

void check_all_close(const Tensors& actual, const Tensors& expected, const Tolerance& bounds);

}  // namespace reel::test
