#include <reel/ops/creation.h>
#include <reel/ops/transfer.h>
#include <reel/ops/update.h>

#include <algorithm>
#include <cmath>

namespace reel {
namespace {

void check_option(const char* optimizer, const char* name, double value, double limit = INFINITY) {
  if (!(value >= 0 && value < limit))
    fail<ValueError>(optimizer, "{} is {}, which is not in [0, {})", name, value, limit);
}

// One parameter's part in a step.
struct Work {
  ParameterState* state;
  Tensor gradient;
  Tensor packed;  // A contiguous copy of a parameter that is not, else empty.

  // A complex number is updated as its two parts.
  std::pair<int, DType> group() const { return {gradient.device().index(), real_dtype(gradient.dtype())}; }
};

void* data_or_null(const Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; }

// Everything that can fail comes first; then one launch serves all the parameters of a device and dtype.
template <class Settings>
void step(const char* name, std::vector<ParameterState>& states, const Settings& settings, int moments) {
  std::vector<Work> work;
  work.reserve(states.size());
  for (ParameterState& state : states) {
    const Tensor& parameter = state.parameter;
    const Sink* const sink = sink_of(parameter.impl());
    Tensor gradient = sink != nullptr ? sink->total() : Tensor{};
    if (!gradient.defined() || parameter.numel() == 0) continue;
    const Op op(name, parameter.device());
    if (parameter.impl().layout.repeats()) op.fail<ValueError>("a parameter is an expanded view; clone it first");
    const DType wide = accumulation_dtype(parameter.dtype());
    if (moments > 0 && !state.first.defined()) state.first = zeros(parameter.shape(), wide, op.device());
    if (moments > 1 && !state.second.defined()) state.second = zeros(parameter.shape(), wide, op.device());
    if (moments > 1 && !state.steps.defined()) state.steps = zeros({}, int64, op.device());
    work.push_back({&state, std::move(gradient),
                    parameter.is_contiguous() ? Tensor{} : copy_of(op, parameter, parameter.dtype())});
  }
  if (!std::ranges::is_sorted(work, {}, &Work::group)) std::ranges::stable_sort(work, {}, &Work::group);

  std::vector<UpdateTarget> targets;
  targets.reserve(work.size());
  for (auto item = work.begin(); item != work.end(); ++item) {
    const ParameterState& state = *item->state;
    targets.push_back({(item->packed.defined() ? item->packed : state.parameter).data_ptr(), item->gradient.data_ptr(),
                       moments > 0 ? state.first.data_ptr() : nullptr, data_or_null(state.second),
                       static_cast<int64_t*>(data_or_null(state.steps)),
                       state.parameter.numel() * (is_complex(state.parameter.dtype()) ? 2 : 1)});
    if (item + 1 != work.end() && item[1].group() == item->group()) continue;
    launch(item->gradient.device(), UpdateCall<Settings>{targets, item->group().second, settings});
    targets.clear();
  }
  for (const Work& item : work) {
    if (item.packed.defined()) copy_elements(item.state->parameter, item.packed, Target::existing);
    item.state->parameter.impl().storage->bump_version();
  }
}

}  // namespace

void check_options(const SgdOptions& options) {
  check_option("SGD", "lr", options.lr);
  check_option("SGD", "momentum", options.momentum);
  check_option("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail<ValueError>("SGD", "nesterov needs a momentum");
}

void check_options(const AdamOptions& options) {
  check_option("Adam", "lr", options.lr);
  check_option("Adam", "beta1", options.beta1, 1);
  check_option("Adam", "beta2", options.beta2, 1);
  check_option("Adam", "eps", options.eps);
  check_option("Adam", "weight_decay", options.weight_decay);
}

void update(std::vector<ParameterState>& states, const SgdOptions& options) {
  check_options(options);
  step("SGD", states, SgdSettings{options.lr, options.momentum, options.weight_decay, options.nesterov},
       options.momentum != 0 ? 1 : 0);
}

void update(std::vector<ParameterState>& states, const AdamOptions& options) {
  check_options(options);
  step("Adam", states, AdamSettings{options.lr, options.beta1, options.beta2, options.eps, options.weight_decay}, 2);
}

}  // namespace reel
