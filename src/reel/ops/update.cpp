#include <reel/autograd/grad_mode.h>
#include <reel/core/scoped.h>
#include <reel/ops/arithmetic.h>
#include <reel/ops/creation.h>
#include <reel/ops/picks.h>
#include <reel/ops/reduction.h>
#include <reel/ops/rows.h>
#include <reel/ops/update_methods.h>
#include <reel/ops/view.h>

#include <algorithm>

namespace reel {
namespace {

// The parameter and then its moments. Those that a step has no use for are empty handles.
using Parts = std::array<Tensor, 1 + kMostMoments>;

void* data_or_null(const Tensor& x) { return x.defined() ? x.address() : nullptr; }

// The kernel works on contiguous tensors. Where it cannot have the parameter and its moments themselves, it has copies
// of them or of some of their rows, which are put back afterwards.
class Copies {
 public:
  // `rows` are those that `gradient` is of; an empty handle for all.
  Copies(const char* name, const Needs& needs, const ParameterState& state, const Tensor& gradient, Tensor rows)
      : name_(name), rows_(std::move(rows)), wholes_{state.parameter} {
    for (int k = 0; k < kMostMoments; ++k) {
      if (needs.moments[k].is_used) wholes_[1 + k] = state.moments[k];
    }
    if (needs.idle_rows == IdleRows::are_kept) {
      Shape each_row = gradient.shape();
      for (int axis = 1; axis < each_row.rank(); ++axis) each_row[axis] = 1;
      is_active_ = reshape(any(reshape(gradient, {gradient.dim() > 0 ? gradient.size(0) : 1, -1}), 1), each_row);
    }
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (!wholes_[part].defined()) continue;
      const Tensor picked = rows_.defined() ? gather(wholes_[part], rows_, {name_, 0}) : wholes_[part];
      if (is_active_.defined()) before_[part] = picked;
      parts_[part] = is_active_.defined() ? picked.clone() : picked.contiguous();
    }
  }

  void aim(UpdateTarget& target) const {
    target.parameter = parts_[0].address();
    for (int k = 0; k < kMostMoments; ++k) target.moments[k] = data_or_null(parts_[1 + k]);
  }

  void put_back() {
    for (size_t part = 0; part < parts_.size(); ++part) {
      const Tensor& whole = wholes_[part];
      Tensor& values = parts_[part];
      if (!whole.defined()) continue;
      if (is_active_.defined()) values = where(is_active_, std::move(values), before_[part]);
      if (rows_.defined()) {
        scatter_elements(Op(name_, whole.device()), whole, rows_, values, {name_, 0}, Combine::assign,
                         Target::existing);
      } else if (!values.is_same(whole)) {
        copy_elements(whole, values, Target::existing);
      }
    }
  }

 private:
  const char* name_;
  Tensor rows_;
  Tensor is_active_;  // Which of the rows are to change; empty for all.
  Parts wholes_, parts_, before_;
};

// One parameter's part in a step.
struct Work {
  const Tensor* parameter;
  Tensor gradient;
  UpdateTarget target;
  // One call serves all the work that agrees in these: the group, the device, and the dtype of a real part.
  std::tuple<size_t, int, DType> call;
};

// Rows to scale and add to a parameter as they are. Plain SGD is linear in the gradient, so it need not merge repeats.
struct Nudge {
  const Tensor* parameter;
  Rows rows;
  const double* lr;
};

// Gathers the work of a step. That is everything that can fail, and it changes no parameter.
struct Plan {
  const char* name;
  bool may_skip;
  pool::Vector<Work> work{};
  std::vector<Copies> copies{};
  pool::Vector<Nudge> nudges{};

  void add(size_t group, const Needs& needs, const double* lr, ParameterState& state) {
    const Tensor& parameter = state.parameter;
    Gradient gradient = stored_gradient(parameter);
    if (gradient.empty() || parameter.numel() == 0) return;
    if (gradient.rows.empty()) return add_work(group, needs, state, std::move(gradient.dense), {});
    if (needs.idle_rows == IdleRows::change) return add_work(group, needs, state, parameter.grad(), {});
    if (!needs.moments[0].is_used && !may_skip && parameter.dtype() == accumulation_dtype(parameter.dtype())) {
      for (const Rows& rows : gradient.rows) nudges.push_back({&parameter, rows, lr});
      return;
    }
    const Rows rows = merged_gradient(parameter).rows[0];
    add_work(group, needs, state, rows.values, rows.index);
  }

  void add_work(size_t group, const Needs& needs, ParameterState& state, Tensor gradient, const Tensor& rows) {
    const Tensor& parameter = state.parameter;
    provide(state, needs);
    // A complex number is updated as its two parts.
    const int64_t count = gradient.numel() * (is_complex(parameter.dtype()) ? 2 : 1);
    UpdateTarget target{parameter.address(), gradient.address(), {}, nullptr, count};
    if (needs.counts_steps) target.steps = static_cast<int64_t*>(state.steps.address());
    if (rows.defined() || !parameter.is_contiguous() || needs.idle_rows == IdleRows::are_kept) {
      copies.emplace_back(name, needs, state, gradient, rows).aim(target);
    } else {
      for (int k = 0; k < kMostMoments; ++k) {
        if (needs.moments[k].is_used) target.moments[k] = state.moments[k].address();
      }
    }
    work.push_back(
        {&parameter, std::move(gradient), target, {group, parameter.device().index(), real_dtype(parameter.dtype())}});
  }

  bool overlaps(const Tensor& parameter) const {
    const Storage& storage = *parameter.impl().storage;
    return (!storage.is_unique() || storage.is_borrowed()) &&
           std::ranges::any_of(work, [&](const Work& item) { return may_overlap(*item.parameter, parameter); });
  }

  // Finishes what the kernels have begun, and starts afresh.
  void conclude() {
    for (Copies& copy : copies) copy.put_back();
    for (const Work& item : work) item.parameter->impl().storage->bump_version();
    for (const auto& [parameter, rows, lr] : nudges) {
      refresh_in_every_replay<ScatterCall>([rate = lr](ScatterCall& call) { call.scale = -*rate; });
      scatter_elements(Op(name, parameter->device()), *parameter, rows.index, rows.values, {name, 0}, Combine::add,
                       Target::existing, -*lr);
      parameter->impl().storage->bump_version();
    }
    work.clear();
    copies.clear();
    nudges.clear();
  }
};

template <class Options>
void carry_out(Plan& plan, const std::vector<StateGroup<Options>>& groups, const Tensor& skip) {
  pool::Vector<Work>& work = plan.work;
  if (!std::ranges::is_sorted(work, {}, &Work::call)) std::ranges::stable_sort(work, {}, &Work::call);
  pool::Vector<UpdateTarget> targets;
  targets.reserve(work.size());
  for (auto item = work.begin(); item != work.end(); ++item) {
    targets.push_back(item->target);
    if (item + 1 != work.end() && item[1].call == item->call) continue;
    Op op(plan.name, item->parameter->device());
    const Tensor skip_here = skip.defined() ? skip.to(op.device()) : skip;
    const Options* const options = groups[std::get<0>(item->call)].options.get();
    using Call = UpdateCall<decltype(settings_of(*options))>;
    refresh_in_every_replay<Call>([options](Call& call) { call.settings = settings_of(*options); });
    op.launch(Call{targets, std::get<DType>(item->call), settings_of(*options),
                   static_cast<const bool*>(data_or_null(skip_here))});
    const std::span done(item + 1 - std::ssize(targets), item + 1);
    for (const Work& part : done) op.show_input(part.gradient);
    for (const Work& part : done) op.finish_write(*part.parameter);
    targets.clear();
  }
  plan.conclude();
}

// The options' numbers reach the kernels in every replay, but which kernels run, and on what, is recorded.
template <class Options>
void assume_same_work(const StateGroup<Options>& group) {
  for (const ParameterState& state : group.states) recorder->using_tensor(state.parameter);
  recorder->assume([options = group.options.get(), needs = needs_of(*group.options)] {
    check_options(*options);
    return needs_of(*options) == needs;
  });
}

}  // namespace

void provide(ParameterState& state, const Needs& needs) {
  const Scoped only_once(recorder, nullptr);
  const Device device = state.parameter.device();
  const DType wide = accumulation_dtype(state.parameter.dtype());
  for (int k = 0; k < kMostMoments; ++k) {
    Tensor& moment = state.moments[k];
    if (moment.defined()) {
      if (moment.device() != device || moment.dtype() != wide) moment = moment.to(device, wide);
    } else if (needs.moments[k].is_used) {
      // Each part of a complex number has a moment of its own.
      const double start = needs.moments[k].start;
      moment = full(state.parameter.shape(), std::complex(start, is_complex(wide) ? start : 0), wide, device);
    }
  }
  if (state.steps.defined()) {
    if (state.steps.device() != device) state.steps = state.steps.to(device);
  } else if (needs.counts_steps) {
    state.steps = zeros({}, int64, device);
  }
}

template <class Options>
void update(std::vector<StateGroup<Options>>& groups, const Tensor& skip) {
  const NoGrad guard;
  size_t count = 0;
  for (const auto& [states, options] : groups) {
    check_options(*options);
    count += states.size();
    for (const ParameterState& state : states) {
      const Tensor& parameter = state.parameter;
      if (!parameter.is_contiguous() && parameter.impl().layout.repeats() && parameter.has_grad())
        fail<ValueError>(Options::kName, "a parameter is an expanded view; clone it first");
    }
  }
  if (recorder != nullptr) std::ranges::for_each(groups, assume_same_work<Options>);
  Plan plan{Options::kName, skip.defined()};
  plan.work.reserve(count);
  for (size_t group = 0; group < groups.size(); ++group) {
    const Options& options = *groups[group].options;
    const Needs needs = needs_of(options);
    for (ParameterState& state : groups[group].states) {
      // Leaves that are tied by their memory take turns, so that no update is lost.
      if (plan.overlaps(state.parameter)) carry_out(plan, groups, skip);
      plan.add(group, needs, &options.lr, state);
    }
  }
  carry_out(plan, groups, skip);
}

#define REEL_INSTANTIATE(Options) template void update(std::vector<StateGroup<Options>>&, const Tensor&);
REEL_EACH_METHOD(REEL_INSTANTIATE)
#undef REEL_INSTANTIATE

}  // namespace reel
