// Optimizer steps: one launch updates many parameters, each in one pass.
#include <reel/core/scalar_math.h>
#include <reel/core/update_calls.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/pack.h>

namespace reel::cuda {
namespace {

using math::fma, math::sqrt;
#define REEL_KERNEL REEL_PORTABLE
#include <reel/core/updates.def>
#undef REEL_KERNEL

// More would lengthen every launch, whose parameters the host copies.
constexpr int kTargetsPerLaunch = 32;
constexpr int kRun = 4;
// What a multiprocessor holds at once. A block's start is costly for Adam, so large tensors reuse their blocks.
constexpr int64_t kBlocksPerMultiprocessor = 8;
constexpr int64_t kRuleBytes = sizeof(AdamRule<double>);

struct Targets {
  WriteGuard guard;
  std::array<int, kTargetsPerLaunch + 1> first_blocks;
  std::array<UpdateTarget, kTargetsPerLaunch> targets;
};

// Returns the number of this step, to one thread of each of a target's `blocks`, and stores it once all have asked.
// Meanwhile the count's upper bits tally those that have, which spares a second launch.
REEL_DEVICE int64_t count_step(int64_t* steps, int blocks) {
  using Word = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take.
  constexpr Word kArrival = Word{1} << 48;
  const Word seen = atomicAdd(reinterpret_cast<Word*>(steps), kArrival);
  const auto step = static_cast<int64_t>(seen % kArrival) + 1;
  if (static_cast<int>(seen / kArrival) == blocks - 1) *steps = step;
  return step;
}

template <class Wide>
REEL_DEVICE SgdRule<Wide> rule_for(const SgdSettings& settings, const UpdateTarget& /*target*/, int /*blocks*/) {
  return SgdRule<Wide>(settings);
}

// For the rules that depend on the number of the step, and are too costly for every thread to work out.
template <class Rule, class Settings>
REEL_DEVICE Rule counted_rule(const Settings& settings, const UpdateTarget& target, int blocks) {
  static_assert(sizeof(Rule) <= kRuleBytes);
  auto* const rule = dynamic_shared<Rule>();
  if (thread_in_block() == 0) *rule = Rule(settings, count_step(target.steps, blocks));
  __syncthreads();
  return *rule;
}

template <class Wide>
REEL_DEVICE AdamRule<Wide> rule_for(const AdamSettings& settings, const UpdateTarget& target, int blocks) {
  return counted_rule<AdamRule<Wide>>(settings, target, blocks);
}

template <class Wide>
REEL_DEVICE AdagradRule<Wide> rule_for(const AdagradSettings& settings, const UpdateTarget& target, int blocks) {
  return counted_rule<AdagradRule<Wide>>(settings, target, blocks);
}

template <class T, int kCount, class Rule>
REEL_DEVICE void update_run(const Rule& rule, const UpdateTarget& target, int64_t offset) {
  using Wide = Accumulation<T>;
  constexpr bool kIsAdam = std::is_same_v<Rule, AdamRule<Wide>>;
  const bool has_first = kIsAdam || target.first != nullptr;
  auto parameters = load_pack<kCount>(static_cast<T*>(target.parameter) + offset);
  const auto gradients = load_pack<kCount>(static_cast<const T*>(target.gradient) + offset);
  Pack<Wide, kCount> firsts = {};
  [[maybe_unused]] Pack<Wide, kCount> seconds = {};
  if (has_first) firsts = load_pack<kCount>(static_cast<Wide*>(target.first) + offset);
  if constexpr (kIsAdam) seconds = load_pack<kCount>(static_cast<Wide*>(target.second) + offset);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    auto parameter = convert<Wide>(parameters[i]);
    if constexpr (kIsAdam) {
      rule.apply(parameter, convert<Wide>(gradients[i]), firsts[i], seconds[i]);
    } else {
      rule.apply(parameter, convert<Wide>(gradients[i]), firsts[i]);
    }
    parameters[i] = convert<T>(parameter);
  }
  store_pack(static_cast<T*>(target.parameter) + offset, parameters);
  if (has_first) store_pack(static_cast<Wide*>(target.first) + offset, firsts);
  if constexpr (kIsAdam) store_pack(static_cast<Wide*>(target.second) + offset, seconds);
}

template <class T, class Settings>
__global__ void __launch_bounds__(kBlockSize)
    update_kernel(const __grid_constant__ Targets table, const __grid_constant__ Settings settings) {
  if (table.guard.blocks()) return;
  const auto block = static_cast<int>(blockIdx.x);
  int owner = 0;
  while (table.first_blocks[owner + 1] <= block) ++owner;
  const UpdateTarget target = table.targets[owner];
  const int blocks = table.first_blocks[owner + 1] - table.first_blocks[owner];
  const auto rule = rule_for<Accumulation<T>>(settings, target, blocks);

  const int64_t thread = int64_t{block - table.first_blocks[owner]} * kBlockSize + thread_in_block();
  const int64_t threads = int64_t{blocks} * kBlockSize;
  const bool aligned = is_aligned(target.parameter) && is_aligned(target.gradient) && is_aligned(target.first) &&
                       (!std::is_same_v<Settings, AdamSettings> || is_aligned(target.second));
  const int64_t runs = aligned ? target.count / kRun : 0;
  for (int64_t run = thread; run < runs; run += threads) update_run<T, kRun>(rule, target, run * kRun);
  for (int64_t i = runs * kRun + thread; i < target.count; i += threads) update_run<T, 1>(rule, target, i);
}

template <class Settings>
void update(Context& context, const UpdateCall<Settings>& call) {
  const int64_t most_blocks = context.multiprocessors() * kBlocksPerMultiprocessor;
  for (std::span<const UpdateTarget> rest = call.targets; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), kTargetsPerLaunch);
    Targets table{context.write_guard(true), {}, {}};
    for (size_t i = 0; i < count; ++i) {
      const int64_t blocks = std::clamp<int64_t>(divide_up(rest[i].count, kBlockSize * kRun), 1, most_blocks);
      table.targets[i] = rest[i];
      table.first_blocks[i + 1] = table.first_blocks[i] + static_cast<int>(blocks);
    }
    visit_floating(call.dtype, [&]<class T>() {
      const Grid grid{table.first_blocks[count], kBlockSize, kRuleBytes};
      launch(context, update_kernel<T, Settings>, grid, table, call.settings);
    });
    rest = rest.subspan(count);
  }
}

}  // namespace

void sgd(Context& context, const UpdateCall<SgdSettings>& call) { update(context, call); }
void adam(Context& context, const UpdateCall<AdamSettings>& call) { update(context, call); }
void adagrad(Context& context, const UpdateCall<AdagradSettings>& call) { update(context, call); }

}  // namespace reel::cuda
