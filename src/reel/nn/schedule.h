// Schedules for the learning rate, with PyTorch's names and values.
#pragma once
#include <reel/nn/optim.h>

#include <functional>
#include <optional>
#include <vector>

namespace REEL_PUBLIC reel {
namespace optim {

/// Sets the rate of each group of an optimizer, when it is made and at each `step`, from the count of its steps and
/// the rate that the group had at the start. The optimizer may be moved or destroyed meanwhile.
class Schedule : public Stateful {
 public:
  /// Call it after the optimizer's step: each time, or once an epoch. It may be part of a captured step.
  void step();

  /// The count of steps so far.
  int64_t last_epoch() const;
  /// The rate that each group has now.
  std::vector<double> get_last_lr() const;

  /// The count and the rates. The arguments of the constructor are no part of it.
  StateDict state_dict() const override;
  std::function<void()> prepare_load(StateReader& reader) override;

 protected:
  struct Point {
    size_t group;
    double base_lr;
    int64_t step;
  };
  using Formula = std::function<double(const Point&)>;

  /// If something else has set the rate, a step scales its distance from `floor` as it does the formula's. Without a
  /// floor, the formula overwrites it.
  Schedule(const char* name, Optimizer& optimizer, Formula formula, std::optional<double> floor = 0);

  static Formula sequence(const Optimizer& optimizer, const std::vector<Schedule>& schedules,
                          const std::vector<int64_t>& milestones);

 private:
  std::vector<Optimizer::Rate>& rates() const;
  std::vector<double> base_lrs() const;
  double rate_at(const Point& at) const;
  void move_to(int64_t step);

  const char* name_;
  std::shared_ptr<std::vector<Optimizer::Rate>> rates_;
  Formula formula_;
  std::optional<double> floor_;
  std::vector<double> base_lrs_;
  int64_t last_epoch_ = 0;
  detail::Revision revision_;
};

/// Multiplies by `gamma` every `step_size` steps.
struct StepLR : Schedule {
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);
};

/// Multiplies by `gamma` at each milestone.
struct MultiStepLR : Schedule {
  MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma = 0.1);
};

/// Multiplies by `gamma` at every step.
struct ExponentialLR : Schedule {
  ExponentialLR(Optimizer& optimizer, double gamma);
};

/// Falls to `eta_min` along half a cosine of `t_max` steps, and after that rises again.
struct CosineAnnealingLR : Schedule {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0);
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// A factor that goes in a straight line from one value to another, and stays there: a warm-up, or a decay.
struct LinearLR : Schedule {
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

/// A factor of `lr_lambda(step)`, for every group or with a function for each.
struct LambdaLR : Schedule {
  using Factor = std::function<double(int64_t)>;

  LambdaLR(Optimizer& optimizer, const Factor& lr_lambda);
  LambdaLR(Optimizer& optimizer, const std::vector<Factor>& lr_lambdas);
};

/// Follows the first schedule, and at each milestone starts the next from its beginning.
struct SequentialLR : Schedule {
  SequentialLR(Optimizer& optimizer, const std::vector<Schedule>& schedules, const std::vector<int64_t>& milestones);
};

}  // namespace optim
}  // namespace reel
