// Normalization and dropout, against their definitions.
#include <fmt/format.h>
#include <ops/table/row.h>

#include <cmath>
#include <map>
#include <numeric>

namespace reel::test {
namespace {

constexpr Typing kFloatsOnly{Gives::type_error, Gives::type_error, Gives::same, Gives::type_error};

// Large enough that a set of equal or nearly equal numbers does not magnify roundings.
constexpr double kEps = 0.125;

// Elements to which `set_of` gives the same coordinates are normalized together.
Array standardized(const Array& x, bool centers, const std::function<Ints(Ints)>& set_of) {
  std::map<Ints, std::vector<Real>> sets;
  for_each_position(x.shape, [&](const Ints& at) { sets[set_of(at)].push_back(x(at).real()); });
  return generate(x.shape, [&](const Ints& at) {
    const std::vector<Real>& set = sets[set_of(at)];
    Real mean = 0;
    Real variance = 0;
    for (const Real value : set) mean += centers ? value / set.size() : 0;
    for (const Real value : set) variance += (value - mean) * (value - mean) / set.size();
    return (x(at).real() - mean) / std::sqrt(variance + kEps);
  });
}

// Applies the weight and the bias, if `x` holds them after the input. They lie along axis 1 if `by_channel`.
Array affine(const Array& y, const Arrays& x, bool by_channel) {
  return generate(y.shape, [&](const Ints& at) {
    const Ints entry = by_channel ? Ints{at[1]} : at;
    return y(at) * (x.size() > 1 ? x[1](entry) : 1) + (x.size() > 2 ? x[2](entry) : 0);
  });
}

Tensor optional(const Tensors& x, size_t position) { return position < x.size() ? x[position] : Tensor{}; }

std::vector<Argument> with_parameters(const Ints& shape, const Ints& parameter_shape, size_t parameters) {
  std::vector<Argument> arguments(parameters + 1, {parameter_shape});
  arguments[0].shape = shape;
  return arguments;
}

Row rows(const char* name, bool centers) {
  Row row{name, kFloatsOnly, Accuracy::cancelling, {}};
  const auto add = [&](const Ints& shape, int64_t axes, size_t parameters) {
    const Ints trailing(shape.end() - axes, shape.end());
    const auto call = [=](const Tensors& x) {
      if (parameters == 0)
        return centers ? layer_norm(x[0], trailing, {}, {}, kEps) : rms_norm(x[0], trailing, {}, kEps);
      return centers ? layer_norm(x[0], x[1], optional(x, 2), kEps) : rms_norm(x[0], x[1], kEps);
    };
    const auto reference = [=](const Arrays& x) {
      return affine(standardized(x[0], centers, [=](Ints at) { return Ints(at.begin(), at.end() - axes); }), x, false);
    };
    row.cases.push_back({"", with_parameters(shape, trailing, parameters), call, reference});
  };
  add({2, 5}, 1, 0);
  add({2, 3, 2}, 2, 0);
  add({3, 4}, 1, 1);
  for (const Ints& shape : std::vector<Ints>{{7}, {3, 1}, {0, 3}, {3, 0}, {2, 3, 16}, {11, 53}})
    add(shape, 1, centers ? 2 : 1);
  add({2, 3, 4}, 2, centers ? 2 : 1);
  return row;
}

// `groups` is 0 for batch normalization.
Case channels(const Ints& shape, int64_t groups, size_t parameters) {
  const auto call = [=](const Tensors& x) {
    if (groups > 0) return group_norm(x[0], groups, {optional(x, 1), optional(x, 2), kEps});
    return batch_norm(x[0], {}, {}, {.weight = optional(x, 1), .bias = optional(x, 2), .training = true, .eps = kEps});
  };
  const auto set_of = [=](Ints at) { return groups > 0 ? Ints{at[0], at[1] / (shape[1] / groups)} : Ints{at[1]}; };
  return {fmt::format("{} groups", groups), with_parameters(shape, {shape[1]}, parameters), call,
          [=](const Arrays& x) { return affine(standardized(x[0], true, set_of), x, true); }};
}

Row channel_row(const char* name, int64_t groups) {
  Row row{name, kFloatsOnly, Accuracy::cancelling, {channels({3, 4, 2}, groups, 0), channels({3, 2}, groups, 1)}};
  for (const Ints& shape : std::vector<Ints>{{5, 6}, {0, 2, 3}, {2, 4, 3, 7}, {1, 2, 2, 2, 3}, {35, 2, 2}}) {
    row.cases.push_back(channels(shape, groups, 2));
  }
  return row;
}

// Channel c has running mean c / 2 and running variance c + 1.
Case evaluated(const Ints& shape, size_t parameters) {
  const auto call = [=](const Tensors& x) {
    const Tensor steps = arange(shape[1], float32, x[0].defined() ? x[0].device() : Device{});
    return batch_norm(x[0], steps / 2, steps + 1, {.weight = optional(x, 1), .bias = optional(x, 2), .eps = kEps});
  };
  const auto reference = [=](const Arrays& x) {
    return affine(generate(shape, [&](Ints at) { return (x[0](at) - at[1] / 2.0L) / std::sqrt(at[1] + 1.0L + kEps); }),
                  x, true);
  };
  return {"evaluating", with_parameters(shape, {shape[1]}, parameters), call, reference};
}

Real length(const Values& x, Real p) {
  Real total = 0;
  for (const Value& value : x)
    total = std::isinf(p) ? std::max(total, std::abs(value)) : total + std::pow(std::abs(value), p);
  return std::isinf(p) ? total : std::pow(total, 1 / p);
}

Array unit_lines(const Array& x, int64_t axis, Real p) {
  return map_lines(x, axis, [=](Values line) {
    const Real divisor = length(line, p);
    for (Value& value : line) value /= divisor;
    return line;
  });
}

Case unit(const Ints& shape, int64_t axis, double p) {
  return {fmt::format("p {}", p),
          {{shape, {0.5, 2, true}}},
          [=](const Tensors& x) { return normalize(x[0], {.p = p, .axis = axis}); },
          [=](const Arrays& x) { return unit_lines(x[0], axis, p); }};
}

Case cosine(const Ints& first, const Ints& second, int64_t axis) {
  const auto reference = [=](const Arrays& x) {
    const Ints shape = broadcast(first, second);
    const Array a = unit_lines(generate(shape, x[0]), axis, 2);
    const Array b = unit_lines(generate(shape, x[1]), axis, 2);
    return reduce(generate(shape, [&](const Ints& at) { return a(at) * b(at); }), {axis}, false,
                  [](const Values& terms) { return std::accumulate(terms.begin(), terms.end(), Value{}); });
  };
  return {"",
          {{first, kNonzero}, {second, kNonzero}},
          [=](const Tensors& x) { return cosine_similarity(x[0], x[1], axis); },
          reference};
}

// The reference takes the mask from a contiguous float64 tensor on the CPU, so every other kind must share it.
Case dropping(const Ints& shape, double p) {
  const auto call = [=](Tensors x) {
    manual_seed(5);
    return dropout(std::move(x[0]), p);
  };
  const auto reference = [=](const Arrays& x) {
    const Array mask = to_array(call({ones(shape, float64)}));
    return generate(shape, [&](const Ints& at) { return mask(at) == Value{} ? 0 : x[0](at) / (1 - Real{p}); });
  };
  return {fmt::format("p {}", p), {{shape}}, call, reference};
}

std::vector<Row> layer_rows() {
  using enum Accuracy;
  return {
      rows("layer_norm", true),
      rows("rms_norm", false),
      channel_row("batch_norm", 0),
      {"batch_norm", kFloatsOnly, cancelling, {evaluated({2, 3}, 0), evaluated({1, 3}, 2), evaluated({2, 3, 17}, 2)}},
      channel_row("group_norm", 2),
      {"normalize",
       kFloatsOnly,
       cancelling,
       {unit({2, 3}, 1, 2), unit({3, 2}, 0, 1), unit({2, 3, 2}, -2, 3), unit({2, 3}, 1, HUGE_VAL), unit({0, 3}, 1, 2)}},
      {"cosine_similarity",
       kFloatsOnly,
       cancelling,
       {cosine({2, 3}, {2, 3}, 1), cosine({2, 1, 3}, {4, 3}, -1), cosine({2, 3}, {2, 1}, 1), cosine({0, 3}, {3}, 1)}},
      {"dropout",
       kFloatsOnly,
       relative,
       {dropping({3, 4}, 0.5), dropping({}, 0.25), dropping({0, 2}, 0.5), dropping({7, 43}, 0.3)}},
  };
}

const InTable kFamily(layer_rows);

}  // namespace
}  // namespace reel::test
