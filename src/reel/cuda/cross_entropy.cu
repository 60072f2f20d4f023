// Cross-entropy reads the logits once, and its gradient reads them once more. No probabilities are stored.
#include <reel/core/loss_calls.h>
#include <reel/cuda/exponentials.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

template <class T>
struct Rows {
  using Wide = Accumulation<T>;

  const T* logits;
  const void* labels;
  bool narrow_labels, wide_loss, are_normalized;
  int64_t rows, classes, ignored_label;
  const Wide* weights;
  const Wide* total_weight;
  Wide smoothing;
  Wide* statistics;

  explicit Rows(const CrossEntropy& problem)
      : logits(static_cast<const T*>(problem.logits)),
        labels(problem.labels.data),
        narrow_labels(problem.labels.dtype == int32),
        wide_loss(problem.loss_dtype != problem.dtype),
        are_normalized(problem.are_normalized),
        rows(problem.rows),
        classes(problem.labels.bounds.size),
        ignored_label(problem.ignored_label),
        weights(static_cast<const Wide*>(problem.weights)),
        total_weight(static_cast<const Wide*>(problem.total_weight)),
        smoothing(static_cast<Wide>(problem.smoothing)),
        statistics(static_cast<Wide*>(problem.statistics)) {}

  REEL_DEVICE int64_t label(int64_t row) const {
    return narrow_labels ? static_cast<const int32_t*>(labels)[row] : static_cast<const int64_t*>(labels)[row];
  }
  // A row with an invalid label is treated as ignored until the error is thrown.
  REEL_DEVICE bool keeps(int64_t label) const { return label != ignored_label && label >= 0 && label < classes; }

  REEL_DEVICE Wide weight(int64_t label) const { return weights != nullptr ? weights[label] : 1; }
  REEL_DEVICE Wide mean_weight() const {
    return total_weight != nullptr ? *total_weight / static_cast<Wide>(classes) : 1;
  }

  // Of an array shaped as the loss.
  REEL_DEVICE Wide read(const void* array, int64_t place) const {
    return wide_loss ? static_cast<const Wide*>(array)[place] : convert<Wide>(static_cast<const T*>(array)[place]);
  }
  REEL_DEVICE void write(void* array, int64_t place, Wide value) const {
    if (wide_loss) {
      static_cast<Wide*>(array)[place] = value;
    } else {
      static_cast<T*>(array)[place] = convert<T>(value);
    }
  }

  REEL_DEVICE Wide& maximum(int64_t row) const { return statistics[2 * row]; }
  REEL_DEVICE Wide& log_sum(int64_t row) const { return statistics[2 * row + 1]; }
  REEL_DEVICE Wide& divisor() const { return statistics[2 * rows]; }
};

// float64's exponential needs the registers that a longer batch would take.
template <class T, class Index>
constexpr int kLogitBatch = sizeof(T) == 8 ? 2 : kBatchOf<float, Index>;

// One lane per row.
template <class T, class Offset>
struct RowLosses {
  using Wide = Accumulation<T>;
  using Index = Offset;
  static constexpr int kBatch = kLogitBatch<T, Index>;
  struct State {
    Exponentials<Wide> exponentials;
    double logit_sum;   // Weighted. For smoothing, which subtracts it from numbers of its own size.
    double weight_sum;  // As exact as that, which `total_weight` is not.
  };
  struct Lane {
    int64_t row, label;
  };

  Rows<T> problem;
  IndexChecker checker;
  Wide* terms;   // Where the losses go if they are to be reduced,
  void* losses;  // and where they go if not.

  REEL_DEVICE State empty() const { return {Exponentials<Wide>::none(), 0, 0}; }
  REEL_DEVICE Lane open(int64_t row) const { return {row, problem.label(row)}; }

  REEL_DEVICE State take(State state, Lane lane, const Batch<Index, kBatch>& batch) const {
    const auto values = batch.load(problem.logits + lane.row * problem.classes, 1, -kInfinity<Wide>);
    if (problem.smoothing > 0) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Wide weight = i < batch.count ? problem.weight(batch.position(i)) : 0;
        if (weight != 0) state.logit_sum += static_cast<double>(weight) * values[i];
        state.weight_sum += weight;
      }
    }
    return {state.exponentials.with(values), state.logit_sum, state.weight_sum};
  }
  REEL_DEVICE State combine(State a, State b) const {
    return {a.exponentials.with(b.exponentials), a.logit_sum + b.logit_sum, a.weight_sum + b.weight_sum};
  }
  REEL_DEVICE State gather(const Team& team, State state) const {
    if (problem.smoothing > 0) {
      const auto add = [](double a, double b) { return a + b; };
      state.logit_sum = team.reduce(state.logit_sum, add);
      state.weight_sum = team.reduce(state.weight_sum, add);
    }
    return {state.exponentials.across(team), state.logit_sum, state.weight_sum};
  }

  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    if (!writes) return total;
    const Wide maximum = problem.maximum(lane.row) = problem.are_normalized ? 0 : total.exponentials.maximum;
    const Wide log_sum = problem.log_sum(lane.row) =
        problem.are_normalized ? 0 : std::log(total.exponentials.normalizer());
    Wide loss = 0;
    if (problem.keeps(lane.label)) {
      const Wide weight = problem.weight(lane.label) * (1 - problem.smoothing);
      const Wide logit = convert<Wide>(problem.logits[lane.row * problem.classes + lane.label]);
      if (weight != 0) loss = weight * (maximum - logit + log_sum);
      if (problem.smoothing > 0) {
        const auto classes = static_cast<double>(problem.classes);
        const auto mean_gap = static_cast<Wide>((maximum * total.weight_sum - total.logit_sum) / classes);
        loss += problem.smoothing * (mean_gap + problem.mean_weight() * log_sum);
      }
    } else if (lane.label != problem.ignored_label) {
      checker.report(lane.label, lane.row);
    }
    if (terms != nullptr) {
      terms[lane.row] = loss;
    } else {
      problem.write(losses, lane.row, loss);
      if (lane.row == 0) problem.divisor() = 1;
    }
    return total;
  }
};

// A single lane, of the rows' losses.
template <class T>
struct TotalLoss {
  using Wide = Accumulation<T>;
  using Index = int64_t;
  static constexpr int kBatch = 4;
  struct State {
    double sum;
    double weight;  // Of the kept labels.
  };

  Rows<T> problem;
  const Wide* terms;
  void* loss;
  bool averages;

  REEL_DEVICE State empty() const { return {0, 0}; }
  REEL_DEVICE int64_t open(int64_t lane) const { return lane; }
  REEL_DEVICE State combine(State a, State b) const { return {a.sum + b.sum, a.weight + b.weight}; }

  REEL_DEVICE State take(State state, int64_t /*lane*/, const Batch<Index, kBatch>& batch) const {
    const auto values = batch.load(terms, 1, 0.0);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t label = i < batch.count ? problem.label(batch.position(i)) : problem.ignored_label;
      state = combine(state, {values[i], problem.keeps(label) ? problem.weight(label) : 0});
    }
    return state;
  }

  REEL_DEVICE State conclude(int64_t /*lane*/, State total, bool writes) const {
    if (writes) {
      const double divisor = averages && total.weight != 0 ? total.weight : 1;
      problem.divisor() = static_cast<Wide>(divisor);
      problem.write(loss, 0, static_cast<Wide>(total.sum / divisor));
    }
    return total;
  }
};

template <class T, class Index>
__global__ void __launch_bounds__(kMostTeamThreads, 1)
    gradient_kernel(Rows<T> problem, TeamPlan plan, T* out, const void* gradient, bool per_row) {
  using Wide = Accumulation<T>;
  const int64_t row = plan.lane();
  if (row >= plan.lanes) return;
  const int64_t label = problem.label(row);
  const bool kept = problem.keeps(label);
  const Wide maximum = problem.maximum(row);
  const Wide log_sum = problem.log_sum(row);
  const Wide scale = problem.read(gradient, per_row ? row : 0) / problem.divisor();
  const Wide spread = problem.smoothing / static_cast<Wide>(problem.classes);
  const Wide weight = kept ? problem.weight(label) : 0;
  const Wide peak = (1 - problem.smoothing + spread) * weight;
  const Wide whole_target = weight + problem.smoothing * (problem.mean_weight() - weight);

  for_each_batch<Index, kLogitBatch<T, Index>>(plan, [&](const auto& batch) {
    Pack<Wide, kLogitBatch<T, Index>> values{};
    if (!problem.are_normalized) values = batch.load(problem.logits + row * problem.classes, 1, Wide{0});
    batch.store(out + row * problem.classes, 1, [&](int i) {
      const Wide other = spread > 0 && i < batch.count ? spread * problem.weight(batch.position(i)) : 0;
      const Wide target = batch.position(i) == static_cast<Index>(label) ? peak : other;
      const Wide share = problem.are_normalized ? 0 : std::exp(values[i] - maximum - log_sum);
      return kept ? std::fma(share, whole_target, -target) * scale : Wide{0};
    });
  });
}

}  // namespace

void cross_entropy(Context& context, const CrossEntropyCall& call) {
  visit_floating_lanes(call.problem.dtype, call.problem.labels.bounds.size, [&]<class T, class Index>() {
    const Rows<T> problem(call.problem);
    const LossReduction reduction = call.problem.reduction;
    const auto terms = context.scratch<Accumulation<T>>(reduction == LossReduction::none ? 0 : problem.rows);
    const RowLosses<T, Index> losses{problem, context.index_checker(call.problem.labels.bounds), terms.data(),
                                     call.loss};
    run_fold(context, losses, problem.rows, problem.are_normalized ? 1 : problem.classes, /*along=*/true);
    if (reduction == LossReduction::none) return;
    const TotalLoss<T> total{problem, terms.data(), call.loss, reduction == LossReduction::mean};
    run_fold(context, total, 1, problem.rows, /*along=*/true);
  });
}

void cross_entropy_gradient(Context& context, const CrossEntropyGradientCall& call) {
  visit_floating_lanes(call.problem.dtype, call.problem.labels.bounds.size, [&]<class T, class Index>() {
    const Rows<T> problem(call.problem);
    const TeamPlan plan(problem.rows, problem.classes, /*along=*/true, kLogitBatch<T, Index>);
    launch(context, gradient_kernel<T, Index>, plan.grid(), problem, plan, static_cast<T*>(call.out), call.gradient,
           call.problem.reduction == LossReduction::none);
  });
}

}  // namespace reel::cuda
