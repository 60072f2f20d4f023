// Optimizers, with PyTorch's defaults. A step is one pass over memory, and 16-bit parameters have float32 state.
#pragma once
#include <reel/nn/revision.h>
#include <reel/nn/state.h>
#include <reel/ops/update.h>

#include <memory>
#include <vector>

namespace REEL_PUBLIC reel {

class GradScaler;

namespace optim {

/// Holds leaves, in groups. One that is listed twice in a group is updated once, and one without a gradient is skipped.
/// The state follows a parameter that is moved or cast in place.
class Optimizer : public Stateful {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer& operator=(Optimizer&&) = default;
  ~Optimizer() override = default;

  void step() { step_unless({}); }
  void zero_grad();

  /// Those of every group, in order.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  size_t num_groups() const { return rates_ ? rates_->size() : 0; }

 protected:
  Optimizer() = default;

  /// Checks and takes in a group's parameters, and returns their first states. Changes nothing if it throws.
  std::vector<ParameterState> admit(const char* name, const std::vector<Tensor>& parameters,
                                    std::shared_ptr<double> lr);

  detail::Revision revision_;

 private:
  friend class Schedule;
  friend class reel::GradScaler;

  /// What a schedule sees of a group.
  struct Rate {
    std::shared_ptr<double> lr;
    /// The latest schedule began by turning `base` into `first`. One made next, as for `SequentialLR`, looks past that.
    double base = -1, first = -1;
  };

  /// `skip` is an empty handle or a 0-D bool, which is read on the device.
  virtual void step_unless(const Tensor& skip) = 0;

  std::vector<Tensor> parameters_;
  std::shared_ptr<std::vector<Rate>> rates_;
};

/// The optimizer that `Options` are for.
template <class Options>
class Method : public Optimizer {
 public:
  /// An option that a group leaves out has the method's default.
  struct Group {
    std::vector<Tensor> parameters;
    Options options{};
  };

  explicit Method(const std::vector<Tensor>& parameters, const Options& options = {});
  /// A parameter may be in one group only. A group may be empty, but not all of them.
  explicit Method(const std::vector<Group>& groups);

  void add_param_group(const std::vector<Tensor>& parameters, const Options& options);

  /// They may be changed between steps, and the reference lasts as long as the optimizer, even if that is moved.
  /// Throws in a captured step, whose replays use the options as they are then.
  Options& options(size_t group);
  /// The same for the only group. Throws if there are several.
  Options& options();

  /// The options of each group, and the moments and step count of each parameter that has taken a step.
  StateDict state_dict() const override;
  std::function<void()> prepare_load(StateReader& reader) override;

 private:
  void step_unless(const Tensor& skip) override;

  std::vector<StateGroup<Options>> groups_;
};

/// Without momentum or weight decay, a step on an embedding table costs only the rows that were read.
using SGD = Method<SgdOptions>;
/// Likewise without weight decay.
using Adagrad = Method<AdagradOptions>;
using Adam = Method<AdamOptions>;
using AdamW = Method<AdamWOptions>;
using RMSprop = Method<RmspropOptions>;
/// Adam, except that a row whose gradient is all zeros keeps its values and its moments. A step on an embedding table
/// costs only the rows that were read.
using LazyAdam = Method<LazyAdamOptions>;

extern template class Method<SgdOptions>;
extern template class Method<AdagradOptions>;
extern template class Method<AdamOptions>;
extern template class Method<AdamWOptions>;
extern template class Method<RmspropOptions>;
extern template class Method<LazyAdamOptions>;

}  // namespace optim
}  // namespace reel
