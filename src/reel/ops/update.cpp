#include <reel/autograd/grad_mode.h>
#include <reel/core/update_calls.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/picks.h>
#include <reel/ops/reduction.h>
#include <reel/ops/rows.h>
#include <reel/ops/update.h>
#include <reel/ops/view.h>

#include <algorithm>
#include <cmath>

namespace reel {
namespace {

void check_option(const char* optimizer, const char* name, double value, double limit = INFINITY) {
  if (!(value >= 0 && value < limit))
    fail<ValueError>(optimizer, "{} is {}, which is not in [0, {})", name, value, limit);
}

// What a rule does to a row whose gradient is zero, which decides whether it can work on rows alone.
enum class IdleRows : uint8_t {
  change,   // The whole table takes part.
  stay,     // By the rule's own arithmetic.
  are_kept  // Whatever the rule would do.
};

struct Method {
  const char* name;
  IdleRows idle_rows;
  int moments;
  double first_moment = 0;  // At the start.
  bool counts_steps = true;
};

// One parameter's part in a step. The kernel works on contiguous tensors: the parameter and its moments themselves, or
// copies of them or of some of their rows, which are put back afterwards.
class Work {
 public:
  Work(const Method& method, ParameterState& state, const Gradient& gradient) : name_(method.name), state_(&state) {
    const Tensor& parameter = state.parameter;
    const DType wide = accumulation_dtype(parameter.dtype());
    if (method.moments > 0 && !state.first.defined()) {
      // Each part of a complex number has a moment of its own.
      const std::complex<double> start(method.first_moment, is_complex(wide) ? method.first_moment : 0);
      state.first = full(parameter.shape(), start, wide, parameter.device());
    }
    if (method.moments > 1 && !state.second.defined())
      state.second = zeros(parameter.shape(), wide, parameter.device());
    if (method.counts_steps && !state.steps.defined()) state.steps = zeros({}, int64, parameter.device());

    if (!gradient.rows.empty()) rows_ = gradient.rows[0].index;
    gradient_ = rows_.defined() ? gradient.rows[0].values : gradient.dense;
    if (method.idle_rows == IdleRows::are_kept) {
      Shape each_row = gradient_.shape();
      for (int axis = 1; axis < each_row.rank(); ++axis) each_row[axis] = 1;
      is_active_ = reshape(any(reshape(gradient_, {gradient_.dim() > 0 ? gradient_.size(0) : 1, -1}), 1), each_row);
    }
    for (int part = 0; part <= method.moments; ++part) {
      const Tensor& whole = this->whole(part);
      const Tensor picked = rows_.defined() ? gather(whole, rows_, {name_, 0}) : whole;
      if (is_active_.defined()) before_[part] = picked;
      parts_[part] = is_active_.defined() ? picked.clone() : picked.contiguous();
    }
  }

  // A complex number is updated as its two parts.
  std::pair<int, DType> group() const { return {gradient_.device().index(), real_dtype(gradient_.dtype())}; }
  Device device() const { return gradient_.device(); }
  const Tensor& parameter() const { return state_->parameter; }

  UpdateTarget target() const {
    const auto data = [](const Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; };
    return {data(parts_[0]),
            data(gradient_),
            data(parts_[1]),
            data(parts_[2]),
            static_cast<int64_t*>(data(state_->steps)),
            gradient_.numel() * (is_complex(gradient_.dtype()) ? 2 : 1)};
  }

  void put_back() {
    for (int part = 0; part < kParts && parts_[part].defined(); ++part) {
      Tensor& values = parts_[part];
      if (is_active_.defined()) values = where(is_active_, std::move(values), before_[part]);
      if (rows_.defined()) {
        scatter_elements(Op(name_, device()), whole(part), rows_, values, {name_, 0}, Combine::assign,
                         Target::existing);
      } else if (!values.is_same(whole(part))) {
        copy_elements(whole(part), values, Target::existing);
      }
    }
    state_->parameter.impl().storage->bump_version();
  }

 private:
  static constexpr int kParts = 3;

  const Tensor& whole(int part) const {
    return part == 0 ? state_->parameter : part == 1 ? state_->first : state_->second;
  }

  const char* name_;
  ParameterState* state_;
  Tensor gradient_;
  Tensor rows_;       // Which rows the gradient is of; empty for all.
  Tensor is_active_;  // Which of those are to change; empty for all.
  std::array<Tensor, kParts> parts_, before_;
};

// Rows to scale and add to a parameter as they are. Plain SGD is linear in the gradient, so it need not merge repeats.
struct Nudge {
  const Tensor* parameter;
  Rows rows;
};

using WorkList = std::vector<Work, pool::Allocator<Work>>;

// Does the work and empties the list. One launch serves all the parameters of a device and dtype.
template <class Settings>
void carry_out(WorkList& work, const Settings& settings) {
  if (!std::ranges::is_sorted(work, {}, &Work::group)) std::ranges::stable_sort(work, {}, &Work::group);
  std::vector<UpdateTarget, pool::Allocator<UpdateTarget>> targets;
  targets.reserve(work.size());
  for (auto item = work.begin(); item != work.end(); ++item) {
    targets.push_back(item->target());
    if (item + 1 != work.end() && item[1].group() == item->group()) continue;
    launch(item->device(), UpdateCall<Settings>{targets, item->group().second, settings});
    targets.clear();
  }
  for (Work& item : work) item.put_back();
  work.clear();
}

bool overlaps_any(const Tensor& parameter, const WorkList& work) {
  const Storage& storage = *parameter.impl().storage;
  return (!storage.is_unique() || storage.is_borrowed()) &&
         std::ranges::any_of(work, [&](const Work& item) { return may_overlap(item.parameter(), parameter); });
}

// Everything that can fail comes first, except that leaves tied by their memory take turns, so that no update is lost.
template <class Settings>
void step(const Method& method, std::vector<ParameterState>& states, const Settings& settings) {
  const NoGrad guard;
  for (const ParameterState& state : states) {
    const Tensor& parameter = state.parameter;
    if (!parameter.is_contiguous() && parameter.impl().layout.repeats() && parameter.has_grad())
      fail<ValueError>(method.name, "a parameter is an expanded view; clone it first");
  }
  WorkList work;
  std::vector<Nudge> nudges;
  work.reserve(states.size());
  for (ParameterState& state : states) {
    const Tensor& parameter = state.parameter;
    Gradient gradient = stored_gradient(parameter);
    if (gradient.empty() || parameter.numel() == 0) continue;
    if (overlaps_any(parameter, work)) carry_out(work, settings);
    if (gradient.rows.empty()) {
      work.emplace_back(method, state, gradient);
    } else if (method.idle_rows == IdleRows::change) {
      work.emplace_back(method, state, Gradient{parameter.grad(), {}});
    } else if (method.moments == 0 && parameter.dtype() == accumulation_dtype(parameter.dtype())) {
      for (const Rows& rows : gradient.rows) nudges.push_back({&parameter, rows});
    } else {
      work.emplace_back(method, state, merged_gradient(parameter));
    }
  }
  carry_out(work, settings);
  for (const auto& [parameter, rows] : nudges) {
    scatter_elements(Op(method.name, parameter->device()), *parameter, rows.index, rows.values, {method.name, 0},
                     Combine::add, Target::existing, -settings.lr);
    parameter->impl().storage->bump_version();
  }
}

template <class Options>
void check_adam_options(const char* name, const Options& options) {
  check_option(name, "lr", options.lr);
  check_option(name, "beta1", options.beta1, 1);
  check_option(name, "beta2", options.beta2, 1);
  check_option(name, "eps", options.eps);
}

}  // namespace

void check_options(const SgdOptions& options) {
  check_option("SGD", "lr", options.lr);
  check_option("SGD", "momentum", options.momentum);
  check_option("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail<ValueError>("SGD", "nesterov needs a momentum");
}

void check_options(const AdamOptions& options) {
  check_adam_options("Adam", options);
  check_option("Adam", "weight_decay", options.weight_decay);
}

void check_options(const AdagradOptions& options) {
  check_option("Adagrad", "lr", options.lr);
  check_option("Adagrad", "lr_decay", options.lr_decay);
  check_option("Adagrad", "weight_decay", options.weight_decay);
  check_option("Adagrad", "initial_accumulator_value", options.initial_accumulator_value);
  check_option("Adagrad", "eps", options.eps);
}

void check_options(const LazyAdamOptions& options) { check_adam_options("LazyAdam", options); }

void update(std::vector<ParameterState>& states, const SgdOptions& options) {
  check_options(options);
  const bool is_plain = options.momentum == 0 && options.weight_decay == 0;
  step({"SGD", is_plain ? IdleRows::stay : IdleRows::change, options.momentum != 0 ? 1 : 0, 0, false}, states,
       SgdSettings{options.lr, options.momentum, options.weight_decay, options.nesterov});
}

void update(std::vector<ParameterState>& states, const AdamOptions& options) {
  check_options(options);
  step({"Adam", IdleRows::change, 2}, states,
       AdamSettings{options.lr, options.beta1, options.beta2, options.eps, options.weight_decay});
}

void update(std::vector<ParameterState>& states, const AdagradOptions& options) {
  check_options(options);
  step({"Adagrad", options.weight_decay == 0 ? IdleRows::stay : IdleRows::change, 1, options.initial_accumulator_value},
       states, AdagradSettings{options.lr, options.lr_decay, options.eps, options.weight_decay});
}

void update(std::vector<ParameterState>& states, const LazyAdamOptions& options) {
  check_options(options);
  step({"LazyAdam", IdleRows::are_kept, 2}, states,
       AdamSettings{options.lr, options.beta1, options.beta2, options.eps, 0});
}

}  // namespace reel
