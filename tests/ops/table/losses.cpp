// Losses, against their definitions.
#include <fmt/format.h>
#include <ops/table/row.h>

#include <cmath>
#include <numeric>

namespace reel::test {
namespace {

constexpr std::array kReductions{LossReduction::mean, LossReduction::none, LossReduction::sum};
constexpr Range kProbability{0.05, 0.95};

std::string label_of(LossReduction reduction) { return fmt::format("reduction {}", static_cast<int>(reduction)); }

Array reduced(const Array& losses, LossReduction reduction, Real divisor) {
  if (reduction == LossReduction::none) return losses;
  const Value total = std::accumulate(losses.values.begin(), losses.values.end(), Value{});
  return {{}, {reduction == LossReduction::sum ? total : total.real() / divisor}};
}

using Call = std::function<Tensor(const Tensors&, LossReduction)>;
using Pair = std::function<Real(const std::vector<Real>&)>;

// Further arguments broadcast: the first has the input's last axis, and the second all of its axes.
Row pairs(const char* name, const Call& call, const Pair& loss, const std::vector<Range>& ranges = {{}, {-1, 1.7}},
          std::span<const LossReduction> reductions = kReductions) {
  Row row{name, kToFloat, Accuracy::cancelling, {}};
  for (const Ints& shape : std::vector<Ints>{{2, 3}, {1}, {0, 3}, {3, 23}}) {
    std::vector<Argument> arguments;
    for (const Range& range : ranges) arguments.push_back({arguments.size() == 2 ? Ints{shape.back()} : shape, range});
    for (const LossReduction reduction : reductions) {
      if (count(shape) == 0 && reduction != LossReduction::none && reduction != LossReduction::sum) continue;
      const auto reference = [=](const Arrays& x) {
        const Array losses = generate(shape, [&](const Ints& at) {
          std::vector<Real> operands;
          for (const Array& operand : x) operands.push_back(operand(at).real());
          return loss(operands);
        });
        return reduced(losses, reduction, reduction == LossReduction::batchmean ? shape[0] : count(shape));
      };
      row.cases.push_back(
          {label_of(reduction), arguments, [=](const Tensors& x) { return call(x, reduction); }, reference});
    }
  }
  return row;
}

Real huber(Real difference, Real delta) {
  return std::abs(difference) < delta ? difference * difference / 2 : delta * (std::abs(difference) - delta / 2);
}

Real logistic(Real x, Real target, Real pos_weight) {
  return pos_weight * target * std::log1p(std::exp(-x)) + (1 - target) * std::log1p(std::exp(x));
}

// Class weights cannot be tracked, so they are no argument of a case. One is zero.
Real class_weight(int64_t label) { return static_cast<Real>((label + 1) % 4) / 2; }

enum class Targets : uint8_t { labels, normalized_labels, probabilities };

Case classes(Targets targets, const Ints& shape, bool is_weighted, const CrossEntropyOptions& options) {
  const size_t axis = shape.size() == 1 ? 0 : 1;
  const int64_t size = shape[axis];
  Ints rows = shape;
  rows.erase(rows.begin() + static_cast<int64_t>(axis));
  const auto call = [=](const Tensors& x) {
    CrossEntropyOptions all = options;
    if (is_weighted) {
      std::vector<float> weights(size);
      for (int64_t label = 0; label < size; ++label) weights[label] = static_cast<float>(class_weight(label));
      all.weight = from_vector(weights, {size}, x[0].device());
    }
    if (targets != Targets::normalized_labels) return cross_entropy(x[0], x[1], all);
    return nll_loss(x[0], x[1], {all.weight, all.ignore_index, all.reduction});
  };
  const auto reference = [=](const Arrays& x) {
    const Array logarithms = map_lines(x[0], static_cast<int64_t>(axis), [&](Values line) {
      Value total = 0;
      for (const Value& logit : line) total += std::exp(logit);
      for (Value& logit : line) logit -= targets == Targets::normalized_labels ? 0 : std::log(total);
      return line;
    });
    const auto weight = [&](int64_t label) { return is_weighted ? class_weight(label) : 1; };
    Real divisor = 0;
    const Array losses = generate(rows, [&](Ints at) {
      const bool is_soft = targets == Targets::probabilities;
      const int64_t label = is_soft ? 0 : static_cast<int64_t>(x[1](at).real());
      Value loss = 0;
      if (label == options.ignore_index) return loss;
      divisor += is_soft ? 1 : weight(label);
      const Real smoothing = options.label_smoothing;
      for (auto which = at.insert(at.begin() + static_cast<int64_t>(axis), 0); *which < size; ++*which) {
        const Real share = is_soft ? x[1](at).real() : static_cast<Real>(*which == label);
        loss -= (smoothing / size + (1 - smoothing) * share) * weight(*which) * logarithms(at);
      }
      return loss;
    });
    return reduced(losses, options.reduction, divisor == 0 ? 1 : divisor);
  };
  const Argument target = targets == Targets::probabilities ? Argument{shape, kProbability}
                                                            : indices(rows, options.ignore_index == -1 ? -1 : 0, size);
  return {fmt::format("{}, weighted {}, ignoring {}, smoothing {}", label_of(options.reduction), is_weighted,
                      options.ignore_index, options.label_smoothing),
          {{shape}, target},
          call,
          reference};
}

Row label_row(const char* name, Targets targets) {
  Row row{name, kToFloat, Accuracy::cancelling, {}};
  const double smoothing = targets == Targets::labels ? 0.25 : 0;
  for (const Ints& shape : std::vector<Ints>{{3, 4}, {5}, {2, 3, 2}, {0, 3}, {37, 10}, {3, 131}}) {
    row.cases.push_back(classes(targets, shape, false, {}));
  }
  for (const bool is_weighted : {false, true}) {
    for (const LossReduction reduction : kReductions) {
      row.cases.push_back(classes(targets, {9, 5}, is_weighted, {.ignore_index = -1, .reduction = reduction}));
      row.cases.push_back(classes(targets, {3, 5, 3}, is_weighted,
                                  {.ignore_index = 1, .reduction = reduction, .label_smoothing = smoothing}));
    }
  }
  row.cases.push_back(classes(targets, {3, 67}, true, {.label_smoothing = smoothing}));
  return row;
}

Row probability_row() {
  // An integer target is labels.
  Row row{"cross_entropy", kToFloat, Accuracy::cancelling, {}};
  for (const Ints& shape : std::vector<Ints>{{3, 4}, {5}, {0, 3}}) {
    row.cases.push_back(classes(Targets::probabilities, shape, false, {}));
  }
  for (const LossReduction reduction : kReductions) {
    row.cases.push_back(
        classes(Targets::probabilities, {2, 5, 2}, true, {.reduction = reduction, .label_smoothing = 0.25}));
  }
  for (Case& each : row.cases) {
    each.call = [call = each.call](const Tensors& x) {
      return call({x[0], is_inexact(x[1].dtype()) ? x[1] : x[1].to(float32)});
    };
  }
  return row;
}

#define CALL(...) [](const Tensors& x, LossReduction reduction) { return __VA_ARGS__; }
#define PAIR(...) [](const std::vector<Real>& x) -> Real { return __VA_ARGS__; }

std::vector<Row> loss_rows() {
  constexpr std::array kAll{LossReduction::batchmean, LossReduction::mean, LossReduction::none, LossReduction::sum};
  constexpr const char* kBinary = "binary_cross_entropy_with_logits";
  return {
      label_row("cross_entropy", Targets::labels),
      probability_row(),
      label_row("nll_loss", Targets::normalized_labels),
      pairs("mse_loss", CALL(mse_loss(x[0], x[1], reduction)), PAIR((x[0] - x[1]) * (x[0] - x[1]))),
      pairs("l1_loss", CALL(l1_loss(x[0], x[1], reduction)), PAIR(std::abs(x[0] - x[1]))),
      pairs("huber_loss", CALL(huber_loss(x[0], x[1], reduction, 1.5)), PAIR(huber(x[0] - x[1], 1.5))),
      pairs("smooth_l1_loss", CALL(smooth_l1_loss(x[0], x[1], reduction, 1.5)), PAIR(huber(x[0] - x[1], 1.5) / 1.5L)),
      pairs("smooth_l1_loss", CALL(smooth_l1_loss(x[0], x[1], reduction, 0)), PAIR(std::abs(x[0] - x[1]))),
      pairs(kBinary, CALL(binary_cross_entropy_with_logits(x[0], x[1], {.reduction = reduction})),
            PAIR(logistic(x[0], x[1], 1)), {{}, kProbability}),
      pairs(kBinary, CALL(binary_cross_entropy_with_logits(x[0], x[1], {x[3], reduction, x[2]})),
            PAIR(logistic(x[0], x[1], x[2]) * x[3]), {{}, {0.05, 0.3}, kPositive, kPositive}),
      pairs("kl_div", CALL(kl_div(x[0], x[1], reduction)), PAIR(x[1] == 0 ? 0 : x[1] * (std::log(x[1]) - x[0])),
            {{-2, 0}, {0.25, 1}}, kAll),
      pairs("kl_div", CALL(kl_div(x[0], x[1], reduction, true)), PAIR(std::exp(x[1]) * (x[1] - x[0])),
            {{-2, 0}, {-1, 0}}, kAll),
  };
}

const InTable kFamily(loss_rows);

}  // namespace
}  // namespace reel::test
