// Optimizer steps: one launch updates many parameters, each in one pass.
#include <reel/core/scalar_math.h>
#include <reel/core/update_calls.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/many.h>

#include <limits>

namespace reel::cuda {
namespace {

using math::abs, math::fma, math::select, math::sqrt;
#define REEL_KERNEL REEL_PORTABLE
#include <reel/core/updates.def>
#undef REEL_KERNEL

// Returns the number of this step, to one thread of each of a target's `blocks`, and stores it once all have asked.
// Meanwhile the count's upper bits tally those that have, which spares a second launch.
REEL_DEVICE int64_t count_step(int64_t* steps, int blocks) {
  using Word = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take.
  constexpr Word kArrival = kStepLimit;
  const Word seen = atomicAdd(reinterpret_cast<Word*>(steps), kArrival);
  const auto step = static_cast<int64_t>(seen % kArrival) + 1;
  if (static_cast<int>(seen / kArrival) == blocks - 1) *steps = step;
  return step;
}

template <class T, int kCount, class R>
REEL_DEVICE void update_run(const R& rule, const UpdateTarget& target, int64_t offset) {
  using Wide = Accumulation<T>;
  const auto has = [&](int k) { return k < R::kFixedMoments || (k < R::kMoments && target.moments[k] != nullptr); };
  auto parameters = load_pack<kCount>(static_cast<T*>(target.parameter) + offset);
  const auto gradients = load_pack<kCount>(static_cast<const T*>(target.gradient) + offset);
  Moments<Pack<Wide, kCount>> packs = {};
#pragma unroll
  for (int k = 0; k < kMostMoments; ++k) {
    if (has(k)) packs[k] = load_pack<kCount>(static_cast<Wide*>(target.moments[k]) + offset);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    auto parameter = convert<Wide>(parameters[i]);
    Moments<Wide> moments{packs[0][i], packs[1][i], packs[2][i]};
    rule.apply(parameter, convert<Wide>(gradients[i]), moments);
    parameters[i] = convert<T>(parameter);
#pragma unroll
    for (int k = 0; k < kMostMoments; ++k) packs[k][i] = moments[k];
  }
  store_pack(static_cast<T*>(target.parameter) + offset, parameters);
#pragma unroll
  for (int k = 0; k < kMostMoments; ++k) {
    if (has(k)) store_pack(static_cast<Wide*>(target.moments[k]) + offset, packs[k]);
  }
}

template <class T, class Settings>
__global__ void __launch_bounds__(kBlockSize)
    update_kernel(const __grid_constant__ Batch<UpdateTarget> batch, const __grid_constant__ Settings settings,
                  WriteGuard guard, const bool* skip) {
  if (guard.blocks() || (skip != nullptr && *skip)) return;
  const Crew crew = batch.crew();
  const UpdateTarget target = batch.arrays[crew.array];

  // A rule is too costly for every thread to work out.
  using R = Rule<Settings, Accumulation<T>>;
  R* const shared_rule = dynamic_shared<R>();
  if (thread_in_block() == 0)
    *shared_rule = R(settings, target.steps != nullptr ? count_step(target.steps, crew.blocks) : 0);
  __syncthreads();
  const R rule = *shared_rule;

  const bool aligned = is_aligned(target.parameter) && is_aligned(target.gradient) && is_aligned(target.moments[0]) &&
                       is_aligned(target.moments[1]) && is_aligned(target.moments[2]);
  crew.each_run(target.count, aligned,
                [&](int64_t offset, auto length) { update_run<T, decltype(length)::value>(rule, target, offset); });
}

template <class Settings>
void update(Context& context, const UpdateCall<Settings>& call) {
  for (std::span<const UpdateTarget> rest = call.targets; !rest.empty();) {
    const Batch<UpdateTarget> batch(rest);
    visit_floating(call.dtype, [&]<class T>() {
      const Grid grid{batch.blocks(), kBlockSize, sizeof(Rule<Settings, Accumulation<T>>)};
      launch(context, update_kernel<T, Settings>, grid, batch, call.settings, context.write_guard(true), call.skip);
    });
  }
}

}  // namespace

void sgd(Context& context, const UpdateCall<SgdSettings>& call) { update(context, call); }
void adam(Context& context, const UpdateCall<AdamSettings>& call) { update(context, call); }
void adagrad(Context& context, const UpdateCall<AdagradSettings>& call) { update(context, call); }
void rmsprop(Context& context, const UpdateCall<RmspropSettings>& call) { update(context, call); }

}  // namespace reel::cuda
