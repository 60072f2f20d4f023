// The losses of pair_losses.def, with their sum or their gradient, in one trip through memory.
#include <reel/core/loss_calls.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/pair_loss.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/lanes-inl.h>
#include <reel/cpu/transcendental-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <PairLoss>
struct Body;

#define REEL_PAIR_LOSS(name, value_body, slope_body)                                                     \
  template <>                                                                                            \
  struct Body<PairLoss::name> {                                                                          \
    template <class V>                                                                                   \
    static HWY_INLINE V value(V x, V target, [[maybe_unused]] V parameter) value_body template <class V> \
    static HWY_INLINE V slope([[maybe_unused]] V x, V target, [[maybe_unused]] V parameter) slope_body   \
  };
#include <reel/core/pair_losses.def>
#undef REEL_PAIR_LOSS

template <class T, PairLoss kLoss>
HWY_NOINLINE double run(const PairLossCall& call, int64_t start, int64_t length) {
  using V = Vector<T>;
  const T* const input = static_cast<const T*>(call.input) + start;
  const T* const target = static_cast<const T*>(call.target) + start;
  const T* const parameters = call.parameters != nullptr ? static_cast<const T*>(call.parameters) + start : nullptr;
  const V shared_parameter(static_cast<T>(call.parameter));
  const V scale(static_cast<T>(call.scale));
  const auto parameter = [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
    return parameters != nullptr ? load(parameters + i, count) : shared_parameter;
  };
  T* const out = call.result != PairLossCall::Result::total ? static_cast<T*>(call.out) + start : nullptr;

  if (call.result != PairLossCall::Result::gradient) {
    return first_lane(sums(RowWalk<T>{length}, [&](int64_t /*slot*/, int64_t i, auto count) REEL_VECTOR_LAMBDA {
      const V value = Body<kLoss>::value(load(input + i, count), load(target + i, count), parameter(i, count));
      if (out != nullptr) store(value * scale, out + i, count);
      return value;
    })[0]);
  }
  const bool is_shared = call.gradient_step == 0;
  const T* const gradient = static_cast<const T*>(call.gradient) + start * call.gradient_step;
  const V shared_gradient = V(*gradient) * scale;
  for_each_vector<T>(length, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
    const V slope = Body<kLoss>::slope(load(input + i, count), load(target + i, count), parameter(i, count));
    store(slope * (is_shared ? shared_gradient : load(gradient + i, count) * scale), out + i, count);
  });
  return 0;
}

}  // namespace

// Does some pairs of a float32 or float64 call. For a total it writes nothing, and returns their sum, unscaled.
double pair_loss_range(const PairLossCall& call, int64_t start, int64_t length) {
  double total = 0;
  visit_pair_loss(call.loss, [&]<PairLoss kLoss>() {
    total = call.dtype == float32 ? run<float, kLoss>(call, start, length) : run<double, kLoss>(call, start, length);
  });
  return total;
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
namespace {

HWY_EXPORT(pair_loss_range);

// Pairs are summed in blocks of this many, whatever the thread count. A thread is worth waking for two.
constexpr int64_t kBlock = 8192;

// 16-bit pairs pass through tiles of float32.
double run_on_tiles(const PairLossCall& call, int64_t begin, int64_t end) {
  constexpr int64_t kPerTile = Tile::kBytes / sizeof(float);
  std::array<Tile, 5> tiles;
  double total = 0;
  for (int64_t start = begin; start < end; start += kPerTile) {
    const int64_t length = std::min(kPerTile, end - start);
    const auto widen = [&](Tile& tile, const void* data, int64_t step) -> const void* {
      if (data == nullptr) return nullptr;
      const Panel wide = tile.panel(float32, length);
      const Panel narrow{const_cast<void*>(data), call.dtype, 1, 0};  // NOLINT(*-const-cast): only read.
      transfer(wide, narrow.at(start * step), {step == 0 ? 1 : length, 1});
      return wide.data;
    };
    const Panel out = tiles[0].panel(float32, length);
    PairLossCall copy = call;
    copy.dtype = float32;
    copy.out = out.data;
    copy.input = widen(tiles[1], call.input, 1);
    copy.target = widen(tiles[2], call.target, 1);
    copy.parameters = widen(tiles[3], call.parameters, 1);
    copy.gradient = widen(tiles[4], call.gradient, call.gradient_step);
    total += HWY_DYNAMIC_DISPATCH(pair_loss_range)(copy, 0, length);
    if (call.result != PairLossCall::Result::total) {
      transfer(Panel{call.out, call.dtype, 1, 0}.at(start), out, {length, 1});
    }
  }
  return total;
}

double run_block(const PairLossCall& call, int64_t block) {
  const int64_t start = block * kBlock;
  const int64_t end = std::min(call.count, start + kBlock);
  if (call.dtype != accumulation_dtype(call.dtype)) return run_on_tiles(call, start, end);
  return HWY_DYNAMIC_DISPATCH(pair_loss_range)(call, start, end - start);
}

double run_blocks(const PairLossCall& call) {
  const int64_t blocks = (call.count + kBlock - 1) / kBlock;
  const Scratch<double> totals(allocator(), blocks);
  parallel_for(blocks, 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      // The gradient starts where the loss ended, with the pairs that are still in the cache.
      const int64_t block = call.result == PairLossCall::Result::gradient ? begin + end - 1 - i : i;
      totals.data()[block] = run_block(call, block);
    }
  });
  return std::accumulate(totals.data(), totals.data() + blocks, 0.0);
}

}  // namespace

void pair_loss(const PairLossCall& call) {
  const double total = call.count <= kBlock ? run_block(call, 0) : run_blocks(call);
  if (call.result != PairLossCall::Result::total) return;
  visit_floating(call.dtype, [&]<class S>() { *static_cast<S*>(call.out) = convert<S>(total * call.scale); });
}

}  // namespace reel::cpu
#endif
