#include <fmt/ranges.h>
#include <reel/core/fail.h>
#include <reel/core/pool.h>
#include <reel/core/recorder.h>
#include <reel/core/update_calls.h>
#include <reel/nn/schedule.h>
#include <reel/ops/host.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reel::optim {
namespace {

bool is_rate(double value) { return value >= 0 && std::isfinite(value); }

double checked_rate(const char* schedule, const char* name, double value) {
  if (!is_rate(value)) fail<ValueError>(schedule, "{} is {}, not a finite number of 0 or more", name, value);
  return value;
}

int64_t checked_length(const char* schedule, const char* name, int64_t value, int64_t least = 1) {
  if (value < least) fail<ValueError>(schedule, "{} is {}, not {} or more", name, value, least);
  return value;
}

double factor_at(const LambdaLR::Factor& factor, int64_t step) {
  if (!factor) fail<ValueError>("LambdaLR", "a function is empty");
  return factor(step);
}

void refuse_to_read_schedule() { refuse_in_capture("reads a schedule on the host; read it outside the step"); }

double power(double base, int64_t exponent) { return std::pow(base, static_cast<double>(exponent)); }

double fraction(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

}  // namespace

Schedule::Schedule(const char* name, Optimizer& optimizer, Formula formula, std::optional<double> floor)
    : name_(name), rates_(optimizer.rates_), formula_(std::move(formula)), floor_(floor) {
  refuse_in_capture("makes a schedule; make it before the step");
  for (const Optimizer::Rate& rate : rates()) base_lrs_.push_back(*rate.lr == rate.first ? rate.base : *rate.lr);
  move_to(0);
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    Optimizer::Rate& rate = rates()[group];
    rate.base = base_lrs_[group];
    rate.first = *rate.lr;
  }
}

std::vector<Optimizer::Rate>& Schedule::rates() const {
  if (!rates_) fail<ValueError>(name_, "the optimizer or the schedule has been moved from");
  return *rates_;
}

// A group that was added later starts from the rate that it was given.
std::vector<double> Schedule::base_lrs() const {
  std::vector<double> all = get_last_lr();
  std::ranges::copy(base_lrs_, all.begin());
  return all;
}

int64_t Schedule::last_epoch() const {
  refuse_to_read_schedule();
  return last_epoch_;
}

std::vector<double> Schedule::get_last_lr() const {
  refuse_to_read_schedule();
  std::vector<double> all;
  for (const Optimizer::Rate& rate : rates()) all.push_back(*rate.lr);
  return all;
}

double Schedule::rate_at(const Point& at) const {
  const double own = formula_(at);
  if (!floor_) return own;
  const double present = *rates()[at.group].lr;
  const double before = at.step == 0 ? at.base_lr : formula_({at.group, at.base_lr, at.step - 1});
  if (own == before) return present;
  if (present == before || before == *floor_) return own;
  return *floor_ + (present - *floor_) * ((own - *floor_) / (before - *floor_));
}

void Schedule::move_to(int64_t step) {
  if (base_lrs_.size() < rates().size()) base_lrs_ = base_lrs();
  pool::Vector<double> next(base_lrs_.size());
  for (size_t group = 0; group < next.size(); ++group) {
    next[group] = rate_at({group, base_lrs_[group], step});
    if (!is_rate(next[group]))
      fail<ValueError>(name_, "the learning rate of group {} would be {} at step {}", group, next[group], step);
  }
  for (size_t group = 0; group < next.size(); ++group) {
    *rates()[group].lr = next[group];
    if (step > 0) rates()[group].first = -1;
  }
  last_epoch_ = step;
}

void Schedule::step() {
  revision_.depend_on();
  in_every_replay(name_, [this] { move_to(last_epoch_ + 1); });
}

StateDict Schedule::state_dict() const {
  return {{"last_epoch", tensor(last_epoch_)},
          {"base_lrs", from_vector(base_lrs())},
          {"last_lr", from_vector(get_last_lr())}};
}

std::function<void()> Schedule::prepare_load(StateReader& reader) {
  const auto take_rates = [&](const char* key, const std::vector<double>& present) {
    const Tensor saved = reader.take(key, {std::ssize(present)}, float64);
    std::vector<double> values = saved.defined() ? to_vector<double>(saved) : present;
    for (const double value : values) checked_rate(reader.source().c_str(), (reader.prefix() + key).c_str(), value);
    return values;
  };
  const Tensor saved = reader.take("last_epoch", {}, int64);
  const int64_t count = saved.defined() ? saved.item<int64_t>() : last_epoch_;
  if (count < 0 || count >= kStepLimit) {
    fail<ValueError>(reader.source().c_str(), "nothing was loaded; {}last_epoch is {}, which is not a count of steps",
                     reader.prefix(), count);
  }
  return [this, count, bases = take_rates("base_lrs", base_lrs()), last = take_rates("last_lr", get_last_lr()),
          has_last = reader.has("last_lr")] {
    last_epoch_ = count;
    base_lrs_ = bases;
    for (Optimizer::Rate& rate : rates()) rate.first = -1;
    for (size_t group = 0; has_last && group < last.size(); ++group) *rates()[group].lr = last[group];
  };
}

Schedule::Formula Schedule::sequence(const Optimizer& optimizer, const std::vector<Schedule>& schedules,
                                     const std::vector<int64_t>& milestones) {
  constexpr const char* kName = "SequentialLR";
  if (schedules.size() != milestones.size() + 1) {
    fail<ValueError>(kName, "there are {} schedules and {} milestones; one milestone goes between each two schedules",
                     schedules.size(), milestones.size());
  }
  std::vector<int64_t> starts{0};
  starts.insert(starts.end(), milestones.begin(), milestones.end());
  if (!std::ranges::is_sorted(starts))
    fail<ValueError>(kName, "the milestones {} do not rise from 0", fmt::format("{}", milestones));
  std::vector<Formula> formulas;
  for (const Schedule& schedule : schedules) {
    if (schedule.rates_ != optimizer.rates_)
      fail<ValueError>(kName, "schedule {} is for another optimizer", formulas.size());
    formulas.push_back(schedule.formula_);
  }
  return [starts, formulas](const Point& at) {
    const auto current = std::ranges::upper_bound(starts, at.step) - starts.begin() - 1;
    return formulas[current]({at.group, at.base_lr, at.step - starts[current]});
  };
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : Schedule("StepLR", optimizer,
               [size = checked_length("StepLR", "step_size", step_size), by = checked_rate("StepLR", "gamma", gamma)](
                   const Point& at) { return at.base_lr * power(by, at.step / size); }) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma)
    : Schedule("MultiStepLR", optimizer,
               [milestones, by = checked_rate("MultiStepLR", "gamma", gamma)](const Point& at) {
                 const auto is_past = [&](int64_t milestone) { return milestone >= 0 && milestone <= at.step; };
                 return at.base_lr * power(by, std::ranges::count_if(milestones, is_past));
               }) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : Schedule("ExponentialLR", optimizer, [by = checked_rate("ExponentialLR", "gamma", gamma)](const Point& at) {
        return at.base_lr * power(by, at.step);
      }) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min)
    : Schedule(
          "CosineAnnealingLR", optimizer,
          [length = checked_length("CosineAnnealingLR", "t_max", t_max),
           least = checked_rate("CosineAnnealingLR", "eta_min", eta_min)](const Point& at) {
            return std::lerp(least, at.base_lr, (1 + std::cos(std::numbers::pi * fraction(at.step, length))) / 2);
          },
          eta_min) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : Schedule("LinearLR", optimizer,
               [start = checked_rate("LinearLR", "start_factor", options.start_factor),
                end = checked_rate("LinearLR", "end_factor", options.end_factor),
                length = checked_length("LinearLR", "total_iters", options.total_iters, 0)](const Point& at) {
                 return at.base_lr * (at.step < length ? std::lerp(start, end, fraction(at.step, length)) : end);
               }) {}

LambdaLR::LambdaLR(Optimizer& optimizer, const Factor& lr_lambda)
    : Schedule(
          "LambdaLR", optimizer, [lr_lambda](const Point& at) { return at.base_lr * factor_at(lr_lambda, at.step); },
          std::nullopt) {}

LambdaLR::LambdaLR(Optimizer& optimizer, const std::vector<Factor>& lr_lambdas)
    : Schedule(
          "LambdaLR", optimizer,
          [lr_lambdas, groups = optimizer.num_groups()](const Point& at) {
            if (lr_lambdas.size() != groups || at.group >= groups) {
              fail<ValueError>("LambdaLR", "there are {} functions for {} groups", lr_lambdas.size(),
                               std::max(groups, at.group + 1));
            }
            return at.base_lr * factor_at(lr_lambdas[at.group], at.step);
          },
          std::nullopt) {}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<Schedule>& schedules,
                           const std::vector<int64_t>& milestones)
    : Schedule("SequentialLR", optimizer, sequence(optimizer, schedules, milestones), std::nullopt) {}

}  // namespace reel::optim
