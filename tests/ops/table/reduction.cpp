// Ops that work along axes: reductions, scans, the softmax family and sorting.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ops/table/row.h>

#include <algorithm>
#include <numeric>

namespace reel::test {
namespace {

using Combine = std::function<Value(const Values&)>;

struct Along {
  Ints shape;
  Ints axes;
  bool keepdims = false;

  std::string label() const { return fmt::format("axes {}, keepdims {}", axes, keepdims); }
};

// Inner, outer and middle axes take different routes, and so do short and long ones.
const std::vector<Along> kShortAxis{{{2, 3}, {1}},     {{3, 2}, {0}, true}, {{2, 3, 2}, {-2}}, {{1, 4}, {0}},
                                    {{5}, {-1}, true}, {{}, {0}},           {{0, 3}, {1}}};
const std::vector<Along> kLongAxis{{{3, 131}, {1}}, {{35, 19}, {0}}, {{2, 18, 17}, {1}}, {{37, 10}, {-1}}};
const std::vector<Along> kEmptyAxis{{{3, 0}, {1}}, {{0, 2}, {0}, true}};
const std::vector<Along> kSeveralAxes{{{2, 3, 2}, {0, 2}}, {{2, 3, 2}, {-1, 1}, true}, {{2, 3}, {}}};

std::vector<Along> operator+(std::vector<Along> a, const std::vector<Along>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

template <class AxesOrAxis>
Row reduction(const char* name, Typing typing, Accuracy accuracy, Tensor (*whole)(const Tensor&),
              Tensor (*op)(const Tensor&, AxesOrAxis, bool), const std::vector<Along>& list, const Combine& combine,
              Range range = {}) {
  Row row{name, typing, accuracy, {}};
  for (const Along& along : list) {
    const auto call = [=](Tensors x) {
      if constexpr (std::same_as<AxesOrAxis, Axis>) {
        return op(x[0], along.axes[0], along.keepdims);
      } else {
        return op(x[0], along.axes, along.keepdims);
      }
    };
    row.cases.push_back({along.label(), {{along.shape, range}}, call, [=](const Arrays& x) {
                           return reduce(x[0], along.axes, along.keepdims, combine);
                         }});
  }
  if (whole == nullptr) return row;
  for (const Ints& shape : {Ints{2, 3, 2}, Ints{}}) {
    row.cases.push_back({"all axes",
                         {{shape, range}},
                         [=](Tensors x) { return whole(x[0]); },
                         [=](const Arrays& x) { return Array{{}, {combine(x[0].values)}}; }});
  }
  return row;
}

Row linewise(const char* name, Typing typing, Accuracy accuracy, Tensor (*op)(const Tensor&, Axis),
             const std::function<Values(const Values&)>& transform) {
  Row row{name, typing, accuracy, {}};
  for (const Along& along : kShortAxis + kLongAxis + kEmptyAxis) {
    const int64_t axis = along.axes[0];
    row.cases.push_back({fmt::format("axis {}", axis),
                         {{along.shape}},
                         [=](Tensors x) { return op(x[0], axis); },
                         [=](const Arrays& x) { return map_lines(x[0], axis, transform); }});
  }
  return row;
}

Value total(const Values& x) { return std::accumulate(x.begin(), x.end(), Value{}); }
Value product(const Values& x) { return std::accumulate(x.begin(), x.end(), Value{1}, std::multiplies{}); }
Value average(const Values& x) { return total(x) / static_cast<Real>(x.size()); }

Value variance(const Values& x) {
  const Value middle = average(x);
  Real squares = 0;
  for (const Value& value : x) squares += std::norm(value - middle);
  return squares / std::max<Real>(static_cast<Real>(x.size()) - 1, 0);
}

Values running_total(const Values& x) {
  Values result(x.size());
  std::partial_sum(x.begin(), x.end(), result.begin());
  return result;
}

Value log_total(const Values& x) {
  Real sum = 0;
  for (const Value& value : x) sum += std::exp(value.real());
  return std::log(sum);
}

Values log_shares(Values x) {
  const Value whole = log_total(x);
  for (Value& value : x) value -= whole;
  return x;
}

Values shares(const Values& x) {
  Values result = log_shares(x);
  for (Value& value : result) value = std::exp(value.real());
  return result;
}

template <bool kDescending>
Values order(const Values& x) {
  std::vector<size_t> positions(x.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, [&](size_t i) { return kDescending ? -x[i].real() : x[i].real(); });
  return {positions.begin(), positions.end()};
}

template <bool kDescending>
Values ordered(const Values& x) {
  Values result = order<kDescending>(x);
  for (Value& value : result) value = x[static_cast<size_t>(value.real())];
  return result;
}

template <Values (*kTransform)(const Values&)>
Value first_of(const Values& x) {
  return kTransform(x).front();
}

Value has_any(const Values& x) { return std::ranges::count(x, Value{}) < std::ssize(x); }
Value has_all(const Values& x) { return std::ranges::count(x, Value{}) == 0; }

constexpr Typing kToInt64{Gives::as_int64, Gives::as_int64};
constexpr Typing kToSpread{Gives::as_float32, Gives::as_float32, Gives::same, Gives::real_part};

std::vector<Row> reduction_rows() {
  using enum Accuracy;
  const std::vector<Along> one_axis = kShortAxis + kLongAxis;
  const std::vector<Along> filled = one_axis + kSeveralAxes;
  const std::vector<Along> every = filled + kEmptyAxis;
  const auto var_along = +[](const Tensor& x, const Axes& axes, bool keepdims) { return var(x, axes, {1, keepdims}); };
  const std::vector<Along> two_or_more{{{2, 3}, {1}}, {{3, 2}, {0}, true}, {{2, 3, 2}, {0, 2}}, {{0, 3}, {1}}};
  return {
      reduction<const Axes&>("sum", kToInt64, cancelling, sum, sum, every, total),
      // Short lines only: a long product of integers has more digits than the reference.
      reduction<const Axes&>("prod", kToInt64, cancelling, prod, prod, kShortAxis + kSeveralAxes + kEmptyAxis, product),
      reduction<const Axes&>("mean", kToInexact, cancelling, mean, mean, filled, average),
      reduction<const Axes&>("var", kToSpread, cancelling, nullptr, var_along, two_or_more + kLongAxis, variance),
      reduction<const Axes&>("max", kOrdered, exact, max, max, filled, first_of<ordered<true>>),
      reduction<const Axes&>("min", kOrdered, exact, min, min, filled, first_of<ordered<false>>),
      reduction<Axis>("argmax", kToPositions, exact, argmax, argmax, one_axis, first_of<order<true>>),
      reduction<Axis>("argmin", kToPositions, exact, argmin, argmin, one_axis, first_of<order<false>>),
      reduction<const Axes&>("any", kToBool, exact, any, any, every, has_any, kSparse),
      reduction<const Axes&>("all", kToBool, exact, all, all, every, has_all, kSparse),
      reduction<Axis>("logsumexp", kToFloat, cancelling, nullptr, logsumexp, one_axis, log_total),
      linewise("cumsum", kToInt64, cancelling, cumsum, running_total),
      linewise("softmax", kToFloat, cancelling, softmax, shares),
      linewise("log_softmax", kToFloat, cancelling, log_softmax, log_shares),
      linewise(
          "sort", kOrdered, exact, [](const Tensor& x, Axis axis) { return sort(x, axis).values; }, ordered<false>),
      linewise(
          "sort", kOrdered, exact, [](const Tensor& x, Axis axis) { return sort(x, axis, true).values; },
          ordered<true>),
      linewise(
          "sort", kToPositions, exact, [](const Tensor& x, Axis axis) { return sort(x, axis).indices; }, order<false>),
      linewise(
          "argsort", kToPositions, exact, [](const Tensor& x, Axis axis) { return argsort(x, axis); }, order<false>),
      linewise(
          "argsort", kToPositions, exact, [](const Tensor& x, Axis axis) { return argsort(x, axis, true); },
          order<true>),
  };
}

const InTable kFamily(reduction_rows);

}  // namespace
}  // namespace reel::test
