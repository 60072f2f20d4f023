// For weights w on the outputs and a direction d in the inputs, the tape gives (w J) d and a central difference gives
// w (J d). Unit vectors visit every entry of the Jacobian J; random ones cover a large J in a few passes, and a
// mismatch is then bisected down to one entry. The next derivative is the same check of the map (x, w) -> w J(x).
#include <fmt/format.h>
#include <reel/autograd/grad_mode.h>
#include <reel/check/gradcheck.h>
#include <reel/check/jacobian.h>
#include <reel/core/fail.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace reel {
namespace check {
namespace {

struct Bounds {
  double relative, absolute;
};

// A longer step has more truncation error and meets more kinks; a shorter one has more rounding error.
struct Differences {
  double step, epsilon;
  int retries;  // How often a difference that fails is taken again, each time with a step kShortening times shorter.
  Bounds bounds;
};
constexpr Differences kInFloat64{0x1p-20, 0x1p-52, 4, {1e-5, 1e-7}};
constexpr Differences kInFloat32{0x1p-8, 0x1p-23, 2, {1e-2, 1e-3}};
constexpr double kShortening = 8;

// How many epsilons a function's own rounding error is taken to be.
constexpr double kRoundings = 4;

// Room for a gradient that was rounded to `dtype` at each of a handful of ops.
Bounds narrow_bounds(DType dtype) {
  return dtype == bfloat16 ? Bounds{5e-2, 2e-2} : dtype == float16 ? Bounds{1e-2, 3e-3} : Bounds{1e-3, 1e-5};
}

// The least precise real dtype among the inexact tensors.
DType coarsest(const Jacobian& jacobian) {
  const auto holds = [&](DType dtype) {
    const auto is_one = [&](const Tensor& x) { return real_dtype(x.dtype()) == dtype; };
    return std::ranges::any_of(jacobian.inputs(), is_one) || std::ranges::any_of(jacobian.outputs(), is_one);
  };
  return holds(bfloat16) ? bfloat16 : holds(float16) ? float16 : holds(float32) ? float32 : float64;
}

Tensors widened(const Tensors& tensors, DType at_least) {
  Tensors result;
  for (const Tensor& x : tensors) result.push_back(x.detach().to(promote(x.dtype(), at_least)));
  return result;
}

// One derivative's function and point, and what a failure calls its tensors.
struct Problem {
  Function function;
  Tensors inputs;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names{"the output"};
};

// Where one of the Numbers of some tensors lies.
struct Place {
  size_t tensor = 0;
  std::string text;

  Place(const Tensors& tensors, const std::vector<std::string>& names, size_t number) {
    auto at = static_cast<int64_t>(number);
    while (at >= count_numbers(tensors[tensor])) at -= count_numbers(tensors[tensor++]);
    const Tensor& x = tensors[tensor];
    const bool has_parts = is_complex(x.dtype());
    if (has_parts) text = at % 2 == 0 ? "the real part of " : "the imaginary part of ";
    if (x.dim() > 0) text += fmt::format("element {} of ", coordinates(x.shape(), has_parts ? at / 2 : at));
    text += names[tensor];
  }
};

// One projection of the Jacobian, found both ways.
struct Comparison {
  double analytic = 0;
  double numeric = 0;
  double allowed = 0;
  double bend = 0;  // How much of the gap kinks within the step could account for.

  double gap() const { return analytic - numeric; }
  double severity() const { return std::isfinite(gap()) ? std::abs(gap()) : std::numeric_limits<double>::infinity(); }
  bool agrees() const { return std::isfinite(gap()) && std::abs(gap()) <= allowed; }
  bool agrees_with_one_side() const { return std::isfinite(gap()) && std::abs(gap()) <= allowed + bend; }
};

// Clears all but one entry of `probe`, each time keeping the half for which `compare` is worse. Returns its position.
size_t bisect(Numbers& probe, const std::function<Comparison(const Numbers&)>& compare) {
  const auto is_set = [](double number) { return number != 0; };
  auto begin = std::ranges::find_if(probe, is_set) - probe.begin();
  auto end = probe.rend() - std::find_if(probe.rbegin(), probe.rend(), is_set);
  while (end - begin > 1) {
    const auto middle = begin + (end - begin) / 2;
    Numbers low = probe;
    std::fill(low.begin() + middle, low.end(), 0);
    std::fill(probe.begin(), probe.begin() + middle, 0);
    if (compare(low).severity() >= compare(probe).severity()) {
      probe = std::move(low);
      end = middle;
    } else {
      begin = middle;
    }
  }
  probe[static_cast<size_t>(begin)] = 1;
  return static_cast<size_t>(begin);
}

class Checker {
 public:
  Checker(Problem problem, const GradcheckOptions& options)
      : problem_(std::move(problem)), options_(options), random_(options.seed) {}

  void run() {
    for (order_ = 1; order_ <= options_.order; ++order_) {
      const Jacobian given(problem_.function, problem_.inputs);
      if (order_ == 1) choose_precision(given);
      const Jacobian wide(problem_.function, widened(problem_.inputs, wide_dtype_));
      if (order_ == 1) wide.check_repeatable();

      const bool is_full = static_cast<int64_t>(wide.rows() + wide.columns()) <= options_.full_jacobian_limit;
      const std::vector<Numbers> weights = probes(wide.rows(), is_full);
      std::vector<Numbers> pulled;
      pulled.reserve(weights.size());
      for (const Numbers& weight : weights) pulled.push_back(wide.pull_back(weight));

      for (const Numbers& direction : probes(wide.columns(), is_full)) {
        const Slope slope = wide.push_forward(direction, step_);
        for (size_t i = 0; i < weights.size(); ++i) {
          const Comparison comparison = compare(weights[i], pulled[i], slope);
          if (comparison.agrees() || agrees_at_shorter_step(wide, weights[i], pulled[i], direction, comparison))
            continue;
          report(wide, weights[i], direction);
        }
      }
      if (coarsest(given) != coarsest(wide)) {
        for (size_t i = 0; i < weights.size(); ++i) check_narrow(given, weights[i], pulled[i]);
      }
      if (order_ < options_.order) differentiate(given.outputs());
    }
  }

 private:
  void choose_precision(const Jacobian& given) {
    for (const DType dtype : {float64, float32}) {
      DType reached = bfloat16;
      try {
        reached = coarsest(Jacobian(problem_.function, widened(given.inputs(), dtype)));
      } catch (const Error&) {
        continue;  // It ran on the inputs as given, so a captured tensor refuses to mix with this dtype.
      }
      if (size_of(reached) == 2) continue;
      wide_dtype_ = dtype;
      differences_ = reached == float64 ? kInFloat64 : kInFloat32;
      step_ = options_.step.value_or(differences_.step);
      return;
    }
    throw Failure{
        "the function only runs in 16 bits, too few for finite differences; pass the tensors that it captures as "
        "inputs, and leave its result uncast"};
  }

  Bounds chosen(Bounds defaults) const {
    return {options_.relative.value_or(defaults.relative), options_.absolute.value_or(defaults.absolute)};
  }

  // Magnitudes in [0.5, 1), so that no element goes unseen, with no more digits than bfloat16 holds.
  Numbers random_numbers(size_t count) {
    Numbers numbers(count);
    for (double& number : numbers) {
      const uint64_t bits = random_();
      number = static_cast<double>(128 + bits % 128) / ((bits & 128) != 0 ? -256 : 256);
    }
    return numbers;
  }

  std::vector<Numbers> probes(size_t length, bool is_full) {
    std::vector<Numbers> result(is_full || length == 0 ? length : static_cast<size_t>(options_.directions));
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = is_full ? Numbers(length) : random_numbers(length);
      if (is_full) result[i][i] = 1;
    }
    return result;
  }

  // Terms of either sign add up as a random walk does, and so do their errors. A term that a probe leaves out is
  // skipped, not multiplied by zero, so that a NaN is blamed on its own element.
  Comparison compare(const Numbers& weights, const Numbers& pulled, const Slope& slope) const {
    Comparison result;
    double size = 0;
    double magnitude = 0;
    for (size_t j = 0; j < pulled.size(); ++j) {
      if (slope.direction[j] == 0) continue;
      result.analytic += pulled[j] * slope.direction[j];
      size = std::hypot(size, pulled[j] * slope.direction[j]);
    }
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      result.numeric += weights[i] * slope.change[i];
      result.bend += std::abs(weights[i] * slope.bend[i]);
      magnitude = std::hypot(magnitude, weights[i] * slope.magnitude[i]);
    }
    const Bounds bounds = chosen(differences_.bounds);
    result.allowed = bounds.absolute + bounds.relative * size + kRoundings * differences_.epsilon * magnitude;
    return result;
  }

  // A gap that stays as the step shrinks is the gradient's fault. One that moves came from a sharp bend or a kink.
  // At a kink that even the shortest step spans, any slope between those of its two sides is right.
  bool agrees_at_shorter_step(const Jacobian& jacobian, const Numbers& weights, const Numbers& pulled,
                              const Numbers& direction, Comparison longer) const {
    double step = step_;
    for (int retry = 0; retry < differences_.retries; ++retry) {
      step /= kShortening;
      const Comparison shorter = compare(weights, pulled, jacobian.push_forward(direction, step));
      const bool stays =
          shorter.severity() > longer.severity() / 2 || std::abs(shorter.gap() - longer.gap()) <= shorter.allowed;
      // If the function rounds to fewer digits inside, a short step does not move it at all, which proves nothing.
      if (!longer.agrees_with_one_side() && (stays || shorter.numeric == 0)) return false;
      if (shorter.agrees()) return true;
      longer = shorter;
    }
    return longer.agrees_with_one_side();
  }

  [[noreturn]] void report(const Jacobian& jacobian, Numbers weights, Numbers direction) const {
    const Numbers pulled = jacobian.pull_back(weights);
    const size_t column = bisect(
        direction, [&](const Numbers& half) { return compare(weights, pulled, jacobian.push_forward(half, step_)); });
    const Slope slope = jacobian.push_forward(direction, step_);
    const auto compare_rows = [&](const Numbers& rows) { return compare(rows, jacobian.pull_back(rows), slope); };
    const size_t row = bisect(weights, compare_rows);

    const Place input(jacobian.inputs(), problem_.input_names, column);
    const double analytic = jacobian.pull_back(weights)[column];
    fail_at(input, fmt::format("the derivative of {} with respect to {} is {:.9g} on the tape and {:.9g} by finite "
                               "differences",
                               Place(jacobian.outputs(), problem_.output_names, row).text, input.text, analytic,
                               slope.change[row] / slope.direction[column]));
  }

  void check_narrow(const Jacobian& narrow, const Numbers& weights, const Numbers& expected) const {
    const Bounds bounds = chosen(narrow_bounds(coarsest(narrow)));
    // What is left when large terms cancel carries their rounding errors.
    double largest = 1;
    for (const double number : expected) largest = std::max(largest, std::abs(number));
    const Numbers actual = narrow.pull_back(weights);
    for (size_t j = 0; j < actual.size(); ++j) {
      const double allowed = bounds.absolute * largest + bounds.relative * std::abs(expected[j]);
      if (Comparison{actual[j], expected[j], allowed}.agrees()) continue;
      const Place input(narrow.inputs(), problem_.input_names, j);
      fail_at(input, fmt::format("the gradient of {} is {:.9g} in {} and {:.9g} in {}", input.text, actual[j],
                                 name_of(coarsest(narrow)), expected[j], name_of(wide_dtype_)));
    }
  }

  [[noreturn]] void fail_at(const Place& input, const std::string& what) const {
    throw Failure{fmt::format("at order {}, {}\n{} is {}", order_, what, problem_.input_names[input.tensor],
                              to_string(problem_.inputs[input.tensor].detach()))};
  }

  // Moves on to the function that takes the inputs and a seed for each output, and gives the inputs' gradients.
  void differentiate(const Tensors& outputs) {
    Problem next = problem_;
    next.function = [function = problem_.function, count = std::ssize(problem_.inputs)](const Tensors& all) {
      const Tensors inputs(all.begin(), all.begin() + count);
      return gradients(function(inputs), Tensors(all.begin() + count, all.end()), inputs, true);
    };
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor like = is_inexact(outputs[i].dtype()) ? outputs[i] : outputs[i].to(float64);
      next.inputs.push_back(from_numbers(random_numbers(static_cast<size_t>(count_numbers(like))), {like})[0]);
      next.input_names.push_back("the seed of " + problem_.output_names[i]);
    }
    next.output_names = problem_.input_names;
    for (std::string& name : next.output_names) name.insert(0, "the gradient of ");
    problem_ = std::move(next);
  }

  Problem problem_;
  GradcheckOptions options_;
  std::mt19937_64 random_;
  int order_ = 1;
  DType wide_dtype_ = float64;
  Differences differences_ = kInFloat64;
  double step_ = 0;
};

void check_options(const GradcheckOptions& options) {
  if (options.order < 1) fail<ValueError>("gradcheck", "the order {} is less than 1", options.order);
  if (options.directions < 1) fail<ValueError>("gradcheck", "{} directions are fewer than 1", options.directions);
  if (!std::isfinite(options.step.value_or(1)) || options.step.value_or(1) <= 0) {
    fail<ValueError>("gradcheck", "the step {} is not a positive number", options.step.value_or(1));
  }
}

}  // namespace
}  // namespace check

CheckResult gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
                      const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  check::check_options(options);
  check::Problem problem;
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !is_inexact(inputs[i].dtype())) continue;
    positions.push_back(i);
    problem.inputs.push_back(inputs[i]);
    problem.input_names.push_back(fmt::format("input {}", i));
  }
  if (positions.empty()) return {"gradcheck: no input is a floating or complex tensor, so there is nothing to check"};

  problem.function = [&](const check::Tensors& varied) {
    check::Tensors arguments = inputs;
    for (size_t i = 0; i < positions.size(); ++i) arguments[positions[i]] = varied[i];
    const Tensor output = function(arguments);
    if (!output.defined()) throw check::Failure{"the function returned an empty handle"};
    return check::Tensors{output};
  };
  try {
    const GradMode recording(true);
    check::Checker(std::move(problem), options).run();
  } catch (const check::Failure& failure) {
    return {"gradcheck: " + failure.message};
  }
  return {};
}

CheckResult gradcheck(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                      const GradcheckOptions& options) {
  return gradcheck([&](const std::vector<Tensor>& inputs) { return function(inputs[0]); }, std::vector{input}, options);
}

}  // namespace reel
