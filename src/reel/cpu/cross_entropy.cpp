// Cross-entropy and its gradient, each in one trip through memory.
#include <reel/core/backend.h>
#include <reel/core/loss_calls.h>
#include <reel/cpu/allocator.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/cross_entropy.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/lanes-inl.h>
#include <reel/cpu/transcendental-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kIgnored = -1;

// The row's class, or `kIgnored`.
HWY_INLINE int64_t label_of(const CrossEntropy& problem, int64_t row) {
  const Indices& labels = problem.labels;
  const int64_t label = labels.dtype == int64 ? static_cast<const int64_t*>(labels.data)[row]
                                              : static_cast<const int32_t*>(labels.data)[row];
  if (label == problem.ignored_label) return kIgnored;
  if (label < 0 || label >= labels.bounds.size) throw_bad_index(labels.bounds, label, row);
  return label;
}

template <class T>
HWY_INLINE T weight_of(const CrossEntropy& problem, int64_t label) {
  return problem.weights != nullptr ? static_cast<const T*>(problem.weights)[label] : 1;
}

template <class T>
T mean_weight(const CrossEntropy& problem) {
  if (problem.total_weight == nullptr) return 1;
  return *static_cast<const T*>(problem.total_weight) / static_cast<T>(problem.labels.bounds.size);
}

// Rows are measured this many at a time. Many rows shorter than `kShortRow` are transposed first, to fill the vectors.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kShortRow = 48;
constexpr int64_t kManyRows = 8;

template <class T>
struct Measures {
  std::array<T, kBlockRows> maximum;
  std::array<T, kBlockRows> log_total;  // Of exp(logit - maximum).
  std::array<T, kBlockRows> gaps;       // The weighted sum of maximum - logit, which only smoothing needs.

  // Only a `RowWalk` can have weights.
  template <class Walk, class S>
  HWY_INLINE void take(const Walk& walk, const S* logits, const T* weights, bool smooths, int64_t first) {
    using V = Vector<T>;
    const auto shift = maxima(walk, logits);
    const auto gap = [&](int64_t slot, int64_t i, auto count) REEL_VECTOR_LAMBDA {
      const V plain = shift[slot] - load(logits + i, count);
      if (weights == nullptr) return plain;
      const V weight = load(weights + i, count);
      return select(weight == V(0), V(0), weight * plain);
    };
    auto total = sums(walk, [&](int64_t slot, int64_t i, auto count)
                                REEL_VECTOR_LAMBDA { return exp(load(logits + i, count) - shift[slot]); });
    for (int64_t slot = 0; slot < walk.slots(); ++slot) total[slot] = log(total[slot]);
    walk.write(shift, &maximum[first]);
    walk.write(total, &log_total[first]);
    if (smooths) walk.write(sums(walk, gap), &gaps[first]);
  }

  HWY_NOINLINE void take_transposed(const Panel& logits, Extent extent, bool smooths) {
    alignas(64) std::array<T, kBlockRows * kShortRow> tile;
    transfer({tile.data(), accumulation_dtype(logits.dtype), 1, extent.columns}, logits, extent);
    take(StripWalk<T>{extent.rows, extent.columns, extent.columns}, tile.data(), nullptr, smooths, 0);
  }
};

template <class S, class T = Wide<S>>
HWY_NOINLINE int64_t forward(const CrossEntropy& problem, T* losses, int64_t begin, int64_t end) {
  const int64_t classes = problem.labels.bounds.size;
  const auto smoothing = static_cast<T>(problem.smoothing);
  const T* const smoothed_weights = smoothing > 0 ? static_cast<const T*>(problem.weights) : nullptr;
  const T usual_weight = mean_weight<T>(problem);
  const bool transposes = classes > 0 && classes < kShortRow && problem.rows >= kManyRows && !problem.are_normalized &&
                          smoothed_weights == nullptr;
  T* const statistics = static_cast<T*>(problem.statistics);
  int64_t kept = 0;
  for (int64_t first = begin; first < end; first += kBlockRows) {
    const int64_t count = std::min(kBlockRows, end - first);
    const S* const logits = static_cast<const S*>(problem.logits) + first * classes;
    Measures<T> measures;
    if (transposes) {
      // NOLINTNEXTLINE(*-const-cast): only read.
      measures.take_transposed({const_cast<S*>(logits), problem.dtype, classes, 1}, {count, classes}, smoothing > 0);
    }
    for (int64_t i = 0, row = first; i < count; ++i, ++row) {
      const int64_t label = label_of(problem, row);
      if (label == kIgnored) {
        losses[row] = statistics[2 * row] = statistics[2 * row + 1] = 0;
        continue;
      }
      if (problem.are_normalized) {
        measures.maximum[i] = measures.log_total[i] = 0;
      } else if (!transposes) {
        measures.take(RowWalk<T>{classes}, logits + i * classes, smoothed_weights, smoothing > 0, i);
      }
      const T weight = weight_of<T>(problem, label) * (1 - smoothing);
      const T gap = measures.maximum[i] - static_cast<T>(logits[i * classes + label]);
      losses[row] = weight == 0 ? 0 : weight * (gap + measures.log_total[i]);
      if (smoothing > 0) {
        losses[row] += smoothing * (measures.gaps[i] / static_cast<T>(classes) + usual_weight * measures.log_total[i]);
      }
      statistics[2 * row] = measures.maximum[i];
      statistics[2 * row + 1] = measures.log_total[i];
      ++kept;
    }
  }
  return kept;
}

template <class S, class T = Wide<S>, class V = Vector<T>>
HWY_NOINLINE void backward(const CrossEntropyGradientCall& call, int64_t begin, int64_t end) {
  const CrossEntropy& problem = call.problem;
  const int64_t classes = problem.labels.bounds.size;
  const T* const statistics = static_cast<const T*>(problem.statistics);
  const auto smoothing = static_cast<T>(problem.smoothing);
  const T* const smoothed_weights = smoothing > 0 ? static_cast<const T*>(problem.weights) : nullptr;
  const T usual_weight = mean_weight<T>(problem);
  const auto share = static_cast<T>(problem.smoothing / static_cast<double>(classes));
  for (int64_t row = begin; row < end; ++row) {
    S* const out = static_cast<S*>(call.out) + row * classes;
    const int64_t label = label_of(problem, row);
    if (label == kIgnored || problem.are_normalized) std::fill_n(out, classes, S(0));
    if (label == kIgnored) continue;
    const int64_t place = problem.reduction == LossReduction::none ? row : 0;
    const T incoming = problem.loss_dtype == problem.dtype ? static_cast<T>(static_cast<const S*>(call.gradient)[place])
                                                           : static_cast<const T*>(call.gradient)[place];
    const T scale = incoming / statistics[2 * problem.rows];
    const T weight = weight_of<T>(problem, label);
    if (problem.are_normalized) {
      out[label] = S(-weight * scale);
      continue;
    }
    const S* const logits = static_cast<const S*>(problem.logits) + row * classes;
    const V maximum(statistics[2 * row]);
    const V log_total(statistics[2 * row + 1]);
    const V whole_target(weight + smoothing * (usual_weight - weight));
    const auto slope = [&](V logit, V target) REEL_VECTOR_LAMBDA {
      return fma(exp(logit - maximum - log_total), whole_target, -target) * V(scale);
    };
    for_each_vector<T>(classes, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
      const V target = smoothed_weights != nullptr ? V(share) * load(smoothed_weights + i, count) : V(share);
      store(slope(load(logits + i, count), target), out + i, count);
    });
    out[label] = S(first_lane(slope(V(static_cast<T>(logits[label])), V((1 - smoothing + share) * weight))));
  }
}

}  // namespace

// Leaves each row's loss in `accumulation_dtype`, and returns how many rows were not ignored.
int64_t loss_rows(const CrossEntropy& problem, void* losses, int64_t begin, int64_t end) {
  int64_t kept = 0;
  visit_floating(problem.dtype,
                 [&]<class S>() { kept = forward<S>(problem, static_cast<Wide<S>*>(losses), begin, end); });
  return kept;
}

// The sum of the kept labels' weights.
double kept_weight(const CrossEntropy& problem) {
  double total = 0;
  for (int64_t row = 0; row < problem.rows; ++row) {
    const int64_t label = label_of(problem, row);
    if (label == kIgnored) continue;
    total += problem.dtype == float64 ? weight_of<double>(problem, label) : weight_of<float>(problem, label);
  }
  return total;
}

void gradient_rows(const CrossEntropyGradientCall& call, int64_t begin, int64_t end) {
  visit_floating(call.problem.dtype, [&]<class S>() { backward<S>(call, begin, end); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <atomic>

namespace reel::cpu {
namespace {

HWY_EXPORT(loss_rows);
HWY_EXPORT(kept_weight);
HWY_EXPORT(gradient_rows);

// How many rows a thread is worth waking for.
int64_t grain(const CrossEntropy& problem) {
  constexpr int64_t kLogits = 16384;
  constexpr int64_t kRowCost = 16;  // What a row costs besides its logits, in logits.
  return kLogits / (problem.labels.bounds.size + kRowCost);
}

}  // namespace

void cross_entropy(const CrossEntropyCall& call) {
  const CrossEntropy& problem = call.problem;
  const DType wide = accumulation_dtype(problem.dtype);
  const Scratch<std::byte> losses(allocator(), problem.rows * size_of(wide));
  std::atomic<int64_t> kept = 0;
  parallel_for(problem.rows, grain(problem), [&](int64_t begin, int64_t end) {
    kept += HWY_DYNAMIC_DISPATCH(loss_rows)(problem, losses.data(), begin, end);
  });

  double divisor = 1;
  if (problem.reduction == LossReduction::mean) {
    divisor = problem.weights != nullptr ? HWY_DYNAMIC_DISPATCH(kept_weight)(problem) : static_cast<double>(kept);
    if (divisor == 0) divisor = 1;
  }
  transfer(Panel{problem.statistics, wide, 1, 0}.at(2 * problem.rows), {&divisor, float64, 1, 0}, {1, 1});
  if (problem.reduction == LossReduction::none) {
    return transfer({call.loss, problem.loss_dtype, 1, 0}, {losses.data(), wide, 1, 0}, {problem.rows, 1});
  }
  visit_floating(problem.loss_dtype, [&]<class S>() {
    Accumulation<S> total = 0;
    ReduceCall sum{Reduction::sum, {&total, wide}, {losses.data(), wide}, {}, {}, 1};
    sum.reduced.add_outer(problem.rows, {1});
    reduce(sum);
    *static_cast<S*>(call.loss) = convert<S>(total / divisor);
  });
}

void cross_entropy_gradient(const CrossEntropyGradientCall& call) {
  parallel_for(call.problem.rows, grain(call.problem),
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(gradient_rows)(call, begin, end); });
}

}  // namespace reel::cpu
#endif
