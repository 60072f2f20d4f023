// The optimizers' steps: every parameter in one pass and one parallel region.
#include <reel/core/update_calls.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/many.h>

#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/update.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/vector_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

#define REEL_KERNEL HWY_INLINE
#include <reel/core/updates.def>
#undef REEL_KERNEL

// The rule and the target are copies, which no store to an element can change, so that they stay in registers.
template <class S, class R, class T = Wide<S>>
HWY_NOINLINE void update_range(const R rule, const UpdateTarget target, Share::Range range) {
  S* const parameters = static_cast<S*>(target.parameter);
  const S* const gradients = static_cast<const S*>(target.gradient);
  const auto has = [&](int k) { return k < R::kFixedMoments || (k < R::kMoments && target.moments[k] != nullptr); };
  for_each_vector<T>(range.end - range.begin, [&](int64_t start, auto count) REEL_VECTOR_LAMBDA {
    const int64_t i = range.begin + start;
    const auto read = [&](int k) REEL_VECTOR_LAMBDA {
      return has(k) ? load(static_cast<const T*>(target.moments[k]) + i, count) : Vector<T>(0);
    };
    Vector<T> parameter = load(parameters + i, count);
    Moments<Vector<T>> moments{read(0), read(1), read(2)};
    rule.apply(parameter, load(gradients + i, count), moments);
    store(parameter, parameters + i, count);
    const auto write = [&](int k) REEL_VECTOR_LAMBDA {
      if (has(k)) store(moments[k], static_cast<T*>(target.moments[k]) + i, count);
    };
    write(0);
    write(1);
    write(2);
  });
}

template <class S, class Settings>
HWY_NOINLINE void update_targets(const UpdateCall<Settings>& call, Share share) {
  // Making a rule can cost more than a small parameter does, and most parameters have taken equally many steps.
  std::optional<Rule<Settings, Wide<S>>> rule;
  int64_t rule_step = 0;
  for (const UpdateTarget& target : call.targets) {
    const Share::Range range = share.take<kLineAlignment>(target.count);
    if (range.begin == range.end) continue;
    const int64_t step = target.steps != nullptr ? *target.steps : 0;
    if (!rule || step != rule_step) rule = Rule<Settings, Wide<S>>(call.settings, step);
    rule_step = step;
    update_range<S>(*rule, target, range);
  }
}

template <class Settings>
void update_share(const UpdateCall<Settings>& call, Share share) {
  visit_floating(call.dtype, [&]<class S>() { update_targets<S>(call, share); });
}

}  // namespace

void sgd_share(const UpdateCall<SgdSettings>& call, Share share) { update_share(call, share); }
void adam_share(const UpdateCall<AdamSettings>& call, Share share) { update_share(call, share); }
void adagrad_share(const UpdateCall<AdagradSettings>& call, Share share) { update_share(call, share); }
void rmsprop_share(const UpdateCall<RmspropSettings>& call, Share share) { update_share(call, share); }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 16384;

HWY_EXPORT(sgd_share);
HWY_EXPORT(adam_share);
HWY_EXPORT(adagrad_share);
HWY_EXPORT(rmsprop_share);

template <class Call>
void update(const Call& call, void (*kernel)(const Call&, Share)) {
  if (call.skip != nullptr && *call.skip) return;
  for (const UpdateTarget& target : call.targets) {
    if (target.steps != nullptr) ++*target.steps;
  }
  share_out(call.targets, kGrain, [&](Share share) { kernel(call, share); });
}

}  // namespace

void sgd(const UpdateCall<SgdSettings>& call) { update(call, HWY_DYNAMIC_DISPATCH(sgd_share)); }
void adam(const UpdateCall<AdamSettings>& call) { update(call, HWY_DYNAMIC_DISPATCH(adam_share)); }
void adagrad(const UpdateCall<AdagradSettings>& call) { update(call, HWY_DYNAMIC_DISPATCH(adagrad_share)); }
void rmsprop(const UpdateCall<RmspropSettings>& call) { update(call, HWY_DYNAMIC_DISPATCH(rmsprop_share)); }

}  // namespace reel::cpu
#endif
