#include <ops/table/driver.h>

namespace reel::test {

std::optional<DType> Typing::result(DType dtype) const {
  switch (std::array{bools, integers, floats, complexes}.at(static_cast<size_t>(category(dtype)))) {
    case Gives::same: return dtype;
    case Gives::real_part: return real_dtype(dtype);
    case Gives::as_bool: return bool_;
    case Gives::as_int64: return int64;
    case Gives::as_float32: return float32;
    default: return std::nullopt;
  }
}

void for_each_row(const std::function<void(const Row&)>& check) {
  static const std::vector<Row> table = [] {
    std::vector<Row> rows;
    for (const Family family : families()) std::ranges::move(family(), std::back_inserter(rows));
    return rows;
  }();
  for (auto row = table.begin(); row != table.end(); ++row) {
    if (row != table.begin() && row[-1].name == row->name) continue;
    DYNAMIC_SECTION(row->name) {
      for (auto form = row; form != table.end() && form->name == row->name; ++form) check(*form);
    }
  }
}

bool is_differentiable(const Row& row, DType dtype) { return is_inexact(row.typing.result(dtype).value_or(bool_)); }

namespace {

Tensor draw(const Argument& argument, DType dtype, Random& random) {
  const auto [low, high, either_sign, with_zeros] = argument.range;
  if (argument.kind == Argument::Kind::mask) return random.integers(argument.shape, 0, 2, bool_);
  if (argument.kind == Argument::Kind::index) {
    const DType width = static_cast<int>(dtype) % 2 == 0 ? int32 : int64;
    return random.integers(argument.shape, static_cast<int64_t>(low), static_cast<int64_t>(high), width);
  }
  Array x{argument.shape, {}};
  for (double value : random.spread(count(x.shape), low, high)) {
    const double imaginary = is_complex(dtype) ? random.uniform(-1, 1) : 0;
    if (either_sign && random.integer(0, 2) == 0) value = -value;
    if (dtype == bool_) value = static_cast<double>(random.integer(0, 2));
    if (is_integer(dtype)) value = std::round(4 * (dtype == uint8 ? std::abs(value) : value));
    x.values.push_back(with_zeros && random.integer(0, 3) == 0 ? Value{} : Value(value, imaginary));
  }
  return to_tensor(x, dtype, test_device());
}

}  // namespace

Tensors draw(const Case& call, DType dtype, Random random) {
  Tensors tensors;
  for (const Argument& argument : call.arguments) tensors.push_back(draw(argument, dtype, random));
  return tensors;
}

Tensors each(const Tensors& tensors, const std::function<Tensor(const Tensor&)>& transform) {
  Tensors result(tensors.size());
  std::ranges::transform(tensors, result.begin(), transform);
  return result;
}

Tensor tracked(const Tensor& x) { return is_inexact(x.dtype()) ? x.detach().requires_grad_() : x; }

std::string describe(const Case& call, const Tensors& inputs) {
  std::string text = call.label + " of";
  for (const Tensor& x : inputs) text += std::string(" ") + name_of(x.dtype()) + to_string(x.shape());
  return text;
}

Tensors gradients(const Tensor& output, Tensors inputs, Arrangement arrangement) {
  std::erase_if(inputs, [](const Tensor& x) { return !x.requires_grad(); });
  return grad(output, inputs, {.seed = arranged(Random().distinct(output.shape(), output.dtype()), arrangement)});
}

void check_all_close(const Tensors& actual, const Tensors& expected, const Tolerance& bounds) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) CHECK_THAT(actual[i], IsClose(expected[i], bounds));
}

}  // namespace reel::test
