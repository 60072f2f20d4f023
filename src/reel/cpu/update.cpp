// The optimizers' steps: every parameter in one pass and one parallel region.
#include <reel/core/update_calls.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>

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

template <class S, class T = Wide<S>>
HWY_NOINLINE void update(const SgdSettings& settings, const UpdateTarget& target, int64_t begin, int64_t end) {
  const SgdRule<T> rule(settings);
  S* const parameters = static_cast<S*>(target.parameter);
  const S* const gradients = static_cast<const S*>(target.gradient);
  T* const velocities = static_cast<T*>(target.first);
  for_each_vector<T>(end - begin, [&](int64_t start, auto count) REEL_VECTOR_LAMBDA {
    const int64_t i = begin + start;
    Vector<T> parameter = load(parameters + i, count);
    Vector<T> velocity = velocities == nullptr ? Vector<T>(0) : load(velocities + i, count);
    rule.apply(parameter, load(gradients + i, count), velocity);
    store(parameter, parameters + i, count);
    if (velocities != nullptr) store(velocity, velocities + i, count);
  });
}

template <class S, class T = Wide<S>>
HWY_NOINLINE void update(const AdamSettings& settings, const UpdateTarget& target, int64_t begin, int64_t end) {
  const AdamRule<T> rule(settings, *target.steps);
  S* const parameters = static_cast<S*>(target.parameter);
  const S* const gradients = static_cast<const S*>(target.gradient);
  T* const means = static_cast<T*>(target.first);
  T* const mean_squares = static_cast<T*>(target.second);
  for_each_vector<T>(end - begin, [&](int64_t start, auto count) REEL_VECTOR_LAMBDA {
    const int64_t i = begin + start;
    Vector<T> parameter = load(parameters + i, count);
    Vector<T> mean = load(means + i, count);
    Vector<T> mean_square = load(mean_squares + i, count);
    rule.apply(parameter, load(gradients + i, count), mean, mean_square);
    store(parameter, parameters + i, count);
    store(mean, means + i, count);
    store(mean_square, mean_squares + i, count);
  });
}

template <class S, class T = Wide<S>>
HWY_NOINLINE void update(const AdagradSettings& settings, const UpdateTarget& target, int64_t begin, int64_t end) {
  const AdagradRule<T> rule(settings, *target.steps);
  S* const parameters = static_cast<S*>(target.parameter);
  const S* const gradients = static_cast<const S*>(target.gradient);
  T* const sums = static_cast<T*>(target.first);
  for_each_vector<T>(end - begin, [&](int64_t start, auto count) REEL_VECTOR_LAMBDA {
    const int64_t i = begin + start;
    Vector<T> parameter = load(parameters + i, count);
    Vector<T> sum = load(sums + i, count);
    rule.apply(parameter, load(gradients + i, count), sum);
    store(parameter, parameters + i, count);
    store(sum, sums + i, count);
  });
}

template <class Settings>
void update_range(const UpdateCall<Settings>& call, const UpdateTarget& target, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() { update<S>(call.settings, target, begin, end); });
}

}  // namespace

void sgd_range(const UpdateCall<SgdSettings>& call, const UpdateTarget& target, int64_t begin, int64_t end) {
  update_range(call, target, begin, end);
}

void adam_range(const UpdateCall<AdamSettings>& call, const UpdateTarget& target, int64_t begin, int64_t end) {
  update_range(call, target, begin, end);
}

void adagrad_range(const UpdateCall<AdagradSettings>& call, const UpdateTarget& target, int64_t begin, int64_t end) {
  update_range(call, target, begin, end);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 16384;

// Threads divide a parameter at multiples of this, so that their vectors keep to whole cache lines.
constexpr int64_t kAlignment = 32;

HWY_EXPORT(sgd_range);
HWY_EXPORT(adam_range);
HWY_EXPORT(adagrad_range);

// Shares out the targets as if they lay end to end.
template <class Call>
void share_targets(const Call& call, void (*kernel)(const Call&, const UpdateTarget&, int64_t, int64_t)) {
  int64_t total = 0;
  for (const UpdateTarget& target : call.targets) total += target.count;
  parallel_for(total, kGrain, [&](int64_t begin, int64_t end) {
    int64_t start = 0;
    for (const UpdateTarget& target : call.targets) {
      const auto within = [&](int64_t cut) {
        return cut - start >= target.count ? target.count : std::max<int64_t>(cut - start, 0) / kAlignment * kAlignment;
      };
      if (within(begin) < within(end)) kernel(call, target, within(begin), within(end));
      start += target.count;
    }
  });
}

}  // namespace

void sgd(const UpdateCall<SgdSettings>& call) { share_targets(call, HWY_DYNAMIC_DISPATCH(sgd_range)); }

void adam(const UpdateCall<AdamSettings>& call) {
  for (const UpdateTarget& target : call.targets) ++*target.steps;
  share_targets(call, HWY_DYNAMIC_DISPATCH(adam_range));
}

void adagrad(const UpdateCall<AdagradSettings>& call) {
  for (const UpdateTarget& target : call.targets) ++*target.steps;
  share_targets(call, &HWY_DYNAMIC_DISPATCH(adagrad_range));
}

}  // namespace reel::cpu
#endif
