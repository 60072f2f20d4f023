#include <fmt/format.h>
#include <reel/check/jacobian.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/gradients.h>

#include <algorithm>
#include <cmath>

namespace reel::check {
namespace {

// Past this magnitude a step grows with the number that it moves, so that it is never lost to rounding.
constexpr double kLargestUnscaled = 16;

Tensors tracked_aliases(const Tensors& tensors) {
  Tensors aliases;
  for (const Tensor& x : tensors) aliases.push_back(x.detach().requires_grad_());
  return aliases;
}

std::string kind_of(const Tensor& x) {
  return fmt::format("{} {} on {}", name_of(x.dtype()), to_string(x.shape()), to_string(x.device()));
}

}  // namespace

Tensors gradients(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs, bool create_graph) {
  Tensors totals(inputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    const Tensors terms =
        grad(outputs[i], inputs,
             {.seed = seeds[i].to(outputs[i].dtype()), .retain_graph = true, .create_graph = create_graph});
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (kind_of(terms[j]) != kind_of(inputs[j])) {
        throw Failure{
            fmt::format("an input that is {} has a gradient that is {}", kind_of(inputs[j]), kind_of(terms[j]))};
      }
      totals[j] = totals[j].defined() ? totals[j] + terms[j] : terms[j];
    }
  }
  for (size_t j = 0; j < inputs.size(); ++j) {
    if (!totals[j].defined()) totals[j] = zeros_like(inputs[j]);
  }
  return totals;
}

Jacobian::Jacobian(Function function, const Tensors& inputs)
    : function_(std::move(function)),
      inputs_(tracked_aliases(inputs)),
      outputs_(function_(inputs_)),
      point_(to_numbers(inputs_)),
      values_(to_numbers(outputs_)) {}

void Jacobian::check_repeatable() const {
  const auto is_same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (std::ranges::equal(to_numbers(function_(inputs_)), values_, is_same)) return;
  throw Failure{
      "two runs of the function on the same inputs differ; if it draws random numbers, have it call manual_seed"};
}

Numbers Jacobian::pull_back(const Numbers& weights) const {
  return to_numbers(gradients(outputs_, from_numbers(weights, outputs_), inputs_, false));
}

Slope Jacobian::push_forward(const Numbers& direction, double step) const {
  Slope slope{Numbers(columns()), Numbers(rows()), Numbers(rows()), Numbers(rows())};
  for (const double sign : {1, -1}) {
    Numbers point = point_;
    for (size_t j = 0; j < columns(); ++j) {
      if (direction[j] == 0) continue;
      point[j] += sign * step * direction[j] * std::max(1.0, std::abs(point[j]) / kLargestUnscaled);
    }
    // They are tracked because the function may itself take a gradient.
    const Tensors moved = tracked_aliases(from_numbers(point, inputs_));
    point = to_numbers(moved);
    const Numbers values = to_numbers(function_(moved));
    if (values.size() != rows()) throw Failure{"the output's shape changes when an input moves a little"};

    for (size_t j = 0; j < columns(); ++j) {
      if (direction[j] != 0) slope.direction[j] += sign * (point[j] - point_[j]) / (2 * step);
    }
    for (size_t i = 0; i < rows(); ++i) {
      slope.change[i] += sign * (values[i] - values_[i]) / (2 * step);
      slope.bend[i] += (values[i] - values_[i]) / (2 * step);
      slope.magnitude[i] += std::abs(values[i]) / (2 * step);
    }
  }
  return slope;
}

}  // namespace reel::check
