#include <reel/core/recorder.h>
#include <reel/nn/optim.h>
#include <reel/ops/gradients.h>
#include <reel/ops/host.h>
#include <reel/ops/update_methods.h>

#include <algorithm>
#include <unordered_set>

namespace reel::optim {
namespace {

// These keys are in users' checkpoints. An option that a later release adds must be optional when it is read.
std::string method_key(const char* name) { return fmt::format("method.{}", name); }
std::string group_key(size_t group, const char* name) { return fmt::format("param_groups.{}.{}", group, name); }
std::string state_key(size_t parameter, const char* name) { return fmt::format("state.{}.{}", parameter, name); }

// `first` is the number of the group's first parameter.
void save_states(StateDict& saved, size_t group, size_t first, const std::vector<ParameterState>& states,
                 const Needs& needs) {
  std::vector<bool> has_state;
  for (ParameterState state : states) {
    const size_t number = first + has_state.size();
    has_state.push_back(state.moments[0].defined());
    if (!has_state.back()) continue;
    // The options may have changed since the last step, and a load asks for what they need.
    provide(state, needs);
    for (int k = 0; k < kMostMoments; ++k) {
      if (state.moments[k].defined()) saved[state_key(number, needs.moments[k].name)] = state.moments[k].detach();
    }
    if (state.steps.defined()) saved[state_key(number, "step")] = state.steps.detach();
  }
  saved[group_key(group, "has_state")] = from_vector(has_state, {std::ssize(has_state)});
}

void load_state(StateReader& reader, size_t number, ParameterState& state, const Needs& needs) {
  const Tensor& parameter = state.parameter;
  for (int k = 0; k < kMostMoments && needs.moments[k].name != nullptr; ++k) {
    const std::string key = state_key(number, needs.moments[k].name);
    if (!needs.moments[k].is_used && !reader.has(key)) {
      state.moments[k] = {};
      continue;
    }
    const Tensor moment =
        reader.take(key, parameter.shape(), accumulation_dtype(parameter.dtype()), parameter.device());
    if (moment.defined()) state.moments[k] = moment;
  }
  const std::string key = state_key(number, "step");
  if (!needs.counts_steps && !reader.has(key)) return;
  const Tensor steps = reader.take(key, {}, int64);
  if (!steps.defined()) return;
  if (const auto count = steps.item<int64_t>(); count < 0 || count >= kStepLimit / 2) {
    fail<ValueError>(reader.source().c_str(), "nothing was loaded; {}{} is {}, which is not a count of steps",
                     reader.prefix(), key, count);
  }
  state.steps = steps.to(parameter.device());
}

void load_states(StateReader& reader, size_t group, size_t first, std::vector<ParameterState>& states,
                 const Needs& needs) {
  const Tensor listed = reader.take(group_key(group, "has_state"), {std::ssize(states)}, bool_);
  const std::vector<bool> has_state = listed.defined() ? to_vector<bool>(listed) : std::vector<bool>();
  for (size_t i = 0; i < states.size(); ++i) {
    if (listed.defined() ? has_state[i] : reader.has(state_key(first + i, needs.moments[0].name))) {
      load_state(reader, first + i, states[i], needs);
    } else if (listed.defined()) {
      states[i] = {states[i].parameter};
    }
  }
}

}  // namespace

std::vector<ParameterState> Optimizer::admit(const char* name, const std::vector<Tensor>& parameters,
                                             std::shared_ptr<double> lr) {
  refuse_in_capture("makes an optimizer or a group; make it before the step");
  std::unordered_set<const void*> earlier;
  for (const Tensor& parameter : parameters_) earlier.insert(&parameter.impl());
  std::unordered_set<const void*> seen;
  std::vector<ParameterState> states;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    if (!parameter.defined()) Tensor::throw_empty(name);
    if (!parameter.is_leaf()) {
      fail<ValueError>(
          name, "parameter {} is the result of an op, not a leaf; call requires_grad_() after to() and the like", i);
    }
    if (earlier.contains(&parameter.impl()))
      fail<ValueError>(name, "parameter {} of group {} is in an earlier group too; list it once", i, num_groups());
    if (seen.insert(&parameter.impl()).second) states.push_back({parameter});
  }
  revision_.end();
  if (!rates_) rates_ = std::make_shared<std::vector<Rate>>();
  rates_->push_back({std::move(lr)});
  for (const ParameterState& state : states) parameters_.push_back(state.parameter);
  return states;
}

void Optimizer::zero_grad() {
  revision_.depend_on();
  reel::zero_grad(parameters_);
}

template <class Options>
Method<Options>::Method(const std::vector<Tensor>& parameters, const Options& options)
    : Method(std::vector<Group>{Group{parameters, options}}) {}

template <class Options>
Method<Options>::Method(const std::vector<Group>& groups) {
  for (const Group& group : groups) add_param_group(group.parameters, group.options);
  if (parameters().empty()) fail<ValueError>(Options::kName, "there are no parameters");
}

template <class Options>
void Method<Options>::add_param_group(const std::vector<Tensor>& parameters, const Options& options) {
  check_options(options);
  const auto shared = std::make_shared<Options>(options);
  groups_.push_back({admit(Options::kName, parameters, {shared, &shared->lr}), shared});
}

template <class Options>
Options& Method<Options>::options(size_t group) {
  refuse_in_capture("reads or sets an optimizer's options; do that outside the step, or use a schedule");
  if (group >= groups_.size())
    fail<IndexError>(Options::kName, "group {} is out of range for {} groups", group, groups_.size());
  return *groups_[group].options;
}

template <class Options>
Options& Method<Options>::options() {
  if (groups_.size() > 1)
    fail<ValueError>(Options::kName, "there are {} groups; say which, as in options(0)", groups_.size());
  return options(0);
}

template <class Options>
void Method<Options>::step_unless(const Tensor& skip) {
  revision_.depend_on();
  update(groups_, skip);
}

template <class Options>
StateDict Method<Options>::state_dict() const {
  StateDict saved{{method_key(Options::kName), tensor(true)}};
  size_t first = 0;
  for (size_t group = 0; group < groups_.size(); ++group) {
    const auto& [states, options] = groups_[group];
    check_options(*options);
    each_option(*options, [&](const char* name, auto value, double /*limit*/ = 0) {
      saved[group_key(group, name)] = tensor(value);
    });
    save_states(saved, group, first, states, needs_of(*options));
    first += states.size();
  }
  return saved;
}

template <class Options>
std::function<void()> Method<Options>::prepare_load(StateReader& reader) {
  reader.take(method_key(Options::kName), {}, bool_);
  std::vector<std::pair<std::vector<ParameterState>, Options>> loaded;
  size_t first = 0;
  for (size_t group = 0; group < groups_.size(); ++group) {
    auto& [states, options] = loaded.emplace_back(groups_[group].states, *groups_[group].options);
    each_option(options, [&]<class T>(const char* name, T& field, double /*limit*/ = 0) {
      const Tensor value = reader.take(group_key(group, name), {}, dtype_of<T>);
      if (value.defined()) field = value.item<T>();
    });
    check_options(options, reader.source().c_str());
    load_states(reader, group, first, states, needs_of(options));
    first += states.size();
  }
  return [this, loaded = std::move(loaded)] {
    revision_.end();
    for (size_t group = 0; group < loaded.size(); ++group) {
      std::ranges::copy(loaded[group].first, groups_[group].states.begin());
      *groups_[group].options = loaded[group].second;
    }
  };
}

#define REEL_INSTANTIATE(Options) template class Method<Options>;
REEL_EACH_METHOD(REEL_INSTANTIATE)
#undef REEL_INSTANTIATE

}  // namespace reel::optim
