// What every row of the op table is held to.
#include <ops/table/driver.h>

#include <algorithm>
#include <limits>

namespace reel::test {

namespace {

Tolerance tolerance(Accuracy accuracy, DType dtype) {
  if (accuracy == Accuracy::exact || !is_inexact(dtype)) return {0, 0, true};
  const bool is_double = real_dtype(dtype) == float64;
  // 16-bit results are float32 ones, rounded once more.
  const double computed = 8 * (is_double ? 0x1p-52 : 0x1p-23);
  const double relative = dtype == float16 ? 0x1p-10 : dtype == bfloat16 ? 0x1p-7 : computed;
  const double underflow = dtype == float16 ? 0x1p-24 : is_double ? 0x1p-1022 : 0x1p-126;
  // Each weight is off by at most half of `relative`.
  if (accuracy == Accuracy::averaging && size_of(dtype) == 2 && test_device().is_cuda())
    return {relative, relative, true};
  return {relative, accuracy == Accuracy::relative ? underflow : 8 * computed, true};
}

Array reference(const Case& call, const Tensors& inputs) {
  Arrays arrays(inputs.size());
  std::ranges::transform(inputs, arrays.begin(), to_array);
  return call.reference(arrays);
}

IsClose matches(const Row& row, const Array& expected, DType dtype) {
  Array truths = expected;
  // The complement of a bool is that of its one bit.
  if (dtype == bool_ && row.name == "bitwise_not") {
    for (Value& value : truths.values) value += 2;
  }
  return IsClose(to_tensor(truths, dtype), tolerance(row.accuracy, dtype));
}

Values special_values(DType dtype) {
  if (dtype == bool_) return {0, 1};
  if (is_integer(dtype)) {
    const Real past = std::ldexp(1.0L, 8 * static_cast<int>(size_of(dtype)) - (dtype == uint8 ? 0 : 1));
    if (dtype == uint8) return {0, 1, 2, 7, past / 2, past - 1};
    return {0, 1, -1, 2, -7, past - 2, past - 1, -past};
  }
  const Real largest = dtype == float16 ? 65504 : dtype == float64 ? 0x1.Fp1023L : 0x1.Fp127L;
  const Real smallest = dtype == float16 ? 0x1p-24L : dtype == float64 ? 0x1p-1074L : 0x1p-133L;
  Values values{std::numeric_limits<Real>::quiet_NaN()};
  for (const Real value :
       {0.0L, smallest, 0x1p-13L, 0.5L, 1.0L, 2.5L, 3.0L, 20.0L, 100.0L, 1024.0L, largest, HUGE_VALL}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Every combination of special values, but those that have no integer result or none that the reference can hold.
Arrays special_operands(const Case& call, DType dtype, DType result) {
  std::vector<Values> choices;
  Ints sizes;
  for (const Argument& argument : call.arguments) {
    choices.push_back(special_values(argument.kind == Argument::Kind::mask ? bool_ : dtype));
    // Three operands of every kind would be 15,000 combinations.
    if (call.arguments.size() > 2 && choices.back().size() > 8) {
      choices.back().erase(choices.back().begin() + 3, choices.back().end() - 4);
    }
    sizes.push_back(std::ssize(choices.back()));
  }
  Arrays grid;
  for (size_t i = 0; i < choices.size(); ++i) {
    grid.push_back(generate(sizes, [&](const Ints& at) { return choices[i][static_cast<size_t>(at[i])]; }));
  }
  const Values expected = call.reference(grid).values;
  Arrays kept(grid.size(), {{0}, {}});
  for (size_t at = 0; at < expected.size(); ++at) {
    if (is_integer(result) && !(std::abs(expected[at].real()) < 0x1p64L)) continue;
    for (size_t i = 0; i < grid.size(); ++i) {
      kept[i].values.push_back(grid[i].values[at]);
      ++kept[i].shape[0];
    }
  }
  return kept;
}

}  // namespace

TEST_CASE("Every op matches its reference in every dtype, or refuses the dtype", "[ops][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : kAllDTypes) {
      const std::optional<DType> result = row.typing.result(dtype);
      for (const Case& call : row.cases) {
        const Tensors inputs = draw(call, dtype);
        INFO(describe(call, inputs));
        if (!result) {
          CHECK_ERROR(TypeError, row.name + "*" + name_of(dtype), call.call(inputs));
          continue;
        }
        const Array expected = reference(call, inputs);
        const Tensor actual = call.call(inputs);
        CHECK(actual.device() == test_device());
        CHECK_THAT(actual, matches(row, expected, *result));
      }
    }
  });
}

TEST_CASE("Every op takes every layout", "[ops][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {int8, bfloat16, float32, complex128}) {
      const std::optional<DType> result = row.typing.result(dtype);
      if (!result) continue;
      for (const Case& call : row.cases) {
        const Tensors inputs = draw(call, dtype);
        INFO(describe(call, inputs));
        const IsClose is_right = matches(row, reference(call, inputs), *result);
        for (size_t first = 1; first < kArrangements.size(); ++first) {
          // All operands alike, then each unlike the last.
          for (size_t step = 0; step < std::min<size_t>(inputs.size(), 2); ++step) {
            CAPTURE(kArrangements[first], step);
            size_t next = first;
            const auto arrange = [&](const Tensor& x) {
              return arranged(x, kArrangements[std::exchange(next, next + step) % kArrangements.size()]);
            };
            CHECK_THAT(call.call(each(inputs, arrange)), is_right);
          }
        }
        for (const int axis : {0, -1}) {
          if (dtype != float32) break;
          INFO("expanded along axis " << axis);
          const Tensors repeated =
              each(inputs, [&](const Tensor& x) { return x.numel() < 2 ? x : x.narrow(axis, 0, 1).expand(x.shape()); });
          CHECK_THAT(call.call(repeated), matches(row, reference(call, repeated), *result));
        }
      }
    }
  });
}

TEST_CASE("Elementwise ops are right on special values", "[ops][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : kAllDTypes) {
      const std::optional<DType> result = row.typing.result(dtype);
      if (!row.is_elementwise || !result || is_complex(dtype)) continue;
      const Case& call = row.cases.front();
      Tensors inputs;
      for (const Array& operand : special_operands(call, dtype, *result)) {
        const bool is_mask = call.arguments[inputs.size()].kind == Argument::Kind::mask;
        inputs.push_back(to_tensor(operand, is_mask ? bool_ : dtype, test_device()));
      }
      INFO(describe(call, inputs));
      // An integer is first rounded to the float that the op works in.
      const Tensors taken = each(inputs, [&](const Tensor& x) { return is_floating(*result) ? x.to(*result) : x; });
      CHECK_THAT(call.call(inputs), matches(row, reference(call, taken), *result));
    }
  });
}

TEST_CASE("Binary ops promote every pair of dtypes, and take a scalar on either side", "[ops][table]") {
  for_each_row([](const Row& row) {
    if (row.binary == nullptr) return;
    const Case& call = row.cases.front();
    const auto check = [&](const Operand& a, const Operand& b, const Tensors& inputs, DType common) {
      INFO(describe(call, inputs));
      const std::optional<DType> result = row.typing.result(common);
      if (!result) {
        CHECK_ERROR(TypeError, row.name, row.binary(a, b));
        return;
      }
      const Tensors promoted = each(inputs, [&](const Tensor& x) { return x.to(Device::cpu()).to(common); });
      CHECK_THAT(row.binary(a, b), matches(row, reference(call, promoted), *result));
    };
    for (const DType first : kAllDTypes) {
      const Tensor a = draw(call, first)[0];
      for (const DType second : kAllDTypes) {
        // As a divisor, a bool would be zero half of the time.
        const Tensor b = second == bool_ ? ones(a.shape(), bool_, test_device()) : draw(call, second)[1];
        check(a, b, {a, b}, promote(first, second));
      }
      if (first == bool_) continue;
      const Tensor b = draw(call, first)[1];
      INFO("with a scalar");
      check(a, 3, {a, tensor(3)}, first);
      check(3, b, {tensor(3), b}, first);
      check(a, 1.5, {a, tensor(1.5)}, is_inexact(first) ? first : float32);
      check(1.5, b, {tensor(1.5), b}, is_inexact(first) ? first : float32);
    }
  });
}

TEST_CASE("Every op passes the gradient check to second order", "[ops][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {float64, complex128, float32, complex64, float16, bfloat16}) {
      if (!is_differentiable(row, dtype)) continue;
      for (const Case& call : row.cases) {
        const bool is_first = &call == &row.cases.front();
        if (!is_first && real_dtype(dtype) != float64) break;
        const Tensors inputs = draw(call, dtype);
        INFO(describe(call, inputs));
        const bool is_whole = is_first && real_dtype(dtype) == float64;
        const GradcheckOptions options{.order = 2, .full_jacobian_limit = is_whole ? 256 : 0, .directions = 1};
        CHECK_THAT(gradcheck(call.call, inputs, options), Passes());
      }
    }
  });
}

TEST_CASE("Gradients do not depend on the layout of the inputs or of the seed", "[ops][table]") {
  for_each_row([](const Row& row) {
    if (!is_differentiable(row, float32)) return;
    for (const Case& call : row.cases) {
      const Tensors inputs = each(draw(call, float32), tracked);
      const Tensors wide = each(inputs, [](const Tensor& x) { return x.requires_grad() ? tracked(x.to(float64)) : x; });
      const Tensors expected = each(gradients(call.call(wide), wide), [](const Tensor& x) { return x.to(float32); });
      for (const Arrangement arrangement : kArrangements) {
        INFO(describe(call, inputs) << ", " << arrangement);
        const Tensors moved = each(inputs, [&](const Tensor& x) { return tracked(arranged(x, arrangement)); });
        check_all_close(gradients(call.call(moved), moved, arrangement), expected, {1e-5, 1e-5});
      }
    }
  });
}

TEST_CASE("A temporary operand gives the same result and gradients as a named one", "[ops][table]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {int32, float32, complex128}) {
      if (!row.is_elementwise || !row.typing.result(dtype)) continue;
      for (const Case& call : row.cases) {
        const Tensors inputs = draw(call, dtype);
        INFO(describe(call, inputs));
        const auto copy = [](const Tensor& x) { return x.clone(); };
        CHECK_THAT(call.call(each(inputs, copy)), IsEqual(call.call(inputs)));
        if (!is_inexact(dtype) || !is_differentiable(row, dtype)) continue;

        const Tensors leaves = each(inputs, tracked);
        const Tensor output = call.call(each(leaves, copy));
        CHECK_THAT(output, IsEqual(call.call(inputs)));
        check_all_close(gradients(output, leaves), gradients(call.call(leaves), leaves), {0, 0});
      }
    }
  });
}

TEST_CASE("Every op leaves its arguments alone, repeats its bits and frees what it took", "[ops][table]") {
  for_each_row([](const Row& row) {
    const DType dtype = row.typing.result(float32) ? float32 : int32;
    for (const Case& call : row.cases) {
      const auto run = [&] {
        const Tensors inputs = each(draw(call, dtype), tracked);
        INFO(describe(call, inputs));
        // A view that is a temporary is unshared as a handle, but its memory is not the op's to take.
        const Tensor output = call.call(each(inputs, [](const Tensor& x) { return x.unsqueeze(0).squeeze(0); }));
        CHECK_THAT(output, IsEqual(call.call(inputs)));
        CHECK(output.requires_grad() == is_inexact(output.dtype()));
        if (std::ranges::any_of(inputs, &Tensor::requires_grad)) sum(output).backward();
        check_all_close(inputs, draw(call, dtype), {0, 0});
      };
      run();  // A back end may keep a buffer from its first use.
      const int64_t before = live_bytes();
      run();
      CHECK(live_bytes() == before);
    }
  });
}

TEST_CASE("DetectAnomaly blames no op whose result and gradients are numbers", "[ops][table]") {
  for_each_row([](const Row& row) {
    if (!is_differentiable(row, float32)) return;
    for (const Case& call : row.cases) {
      const Tensors inputs = each(draw(call, float32), tracked);
      INFO(describe(call, inputs));
      const auto run = [&] {
        const Tensor output = call.call(inputs);
        Tensors all = gradients(output, inputs);
        all.push_back(output);
        return all;
      };
      if (std::ranges::any_of(run(), [](const Tensor& x) { return any(isnan(x)).item<bool>(); })) continue;
      const DetectAnomaly guard;
      CHECK_NOTHROW(run());
    }
  });
}

TEST_CASE("Every op names itself when it refuses its operands", "[ops][table]") {
  for_each_row([](const Row& row) {
    const Case& call = row.cases.front();
    const Tensors inputs = draw(call, row.typing.result(float32) ? float32 : int32);
    const auto with = [&](size_t position, const Tensor& x) {
      Tensors changed = inputs;
      changed[position] = x;
      return changed;
    };
    for (size_t i = 0; i < std::min<size_t>(inputs.size(), 2); ++i) {
      CHECK_ERROR(ValueError, "empty handle", call.call(with(i, {})));
    }
    if (inputs.size() == 1) return;
    if (row.is_elementwise) {
      const Tensor misfit = ones({2, 5}, inputs[1].dtype(), test_device());
      for (const char* shape : {"*[2, 3]", "*[2, 5]"}) {
        CHECK_ERROR(ValueError, row.name + shape, call.call(with(1, misfit)));
      }
    }
    if (test_device().is_cuda() && !row.takes_cpu_operands) {
      CHECK_ERROR(ValueError, row.name + "*cpu", call.call(with(1, inputs[1].to(Device::cpu()))));
    }
  });
}

}  // namespace reel::test
