// Running sums. A lane in parts is read twice: once for the parts' totals, once to scan each from the totals before
// it. Unlike a scan that looks back at whatever its neighbours have finished, this adds in a fixed order.
#include <reel/core/scalar_math.h>
#include <reel/cuda/fold.h>
#include <reel/cuda/kernels.h>

namespace reel::cuda {
namespace {

// Adjacent elements per member and round: one access, when they are aligned floats.
constexpr int kRun = 4;
// Each team reads the totals of all earlier parts, so this bounds that work per member.
constexpr int kMostPartsPerMember = 32;

// A carry is a long chain of additions, which float32 would round too often.
template <class T>
using Carry =
    std::conditional_t<std::is_integral_v<T>, int64_t, std::conditional_t<kIsComplex<T>, math::Complex128, double>>;

template <class T>
struct Scan {
  T* out;
  const T* in;
  Lanes lanes;
  bool reverse;
  int64_t part_length;
  Carry<T>* totals;
};

// Up to kRun elements of a lane, in the order of the scan.
template <class T>
class Run {
 public:
  REEL_DEVICE Run(const Scan<T>& scan, int64_t start, int64_t first, int64_t end)
      : step_(scan.reverse ? -scan.lanes.inner : scan.lanes.inner),
        offset_(start + (scan.reverse ? scan.lanes.length - 1 - first : first) * scan.lanes.inner),
        count_(static_cast<int>(std::clamp(end - first, int64_t{0}, int64_t{kRun}))) {}

  REEL_DEVICE Pack<T, kRun> load(const T* data) const {
    if (is_pack(data)) return ordered(load_pack<kRun>(data + lowest()));
    Pack<T, kRun> values = {};
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (i < count_) values[i] = data[offset_ + i * step_];
    }
    return values;
  }

  REEL_DEVICE void store(T* data, const Pack<T, kRun>& values) const {
    if (is_pack(data)) return store_pack(data + lowest(), ordered(values));
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (i < count_) data[offset_ + i * step_] = values[i];
    }
  }

 private:
  REEL_DEVICE int64_t lowest() const { return step_ < 0 ? offset_ - (kRun - 1) : offset_; }
  REEL_DEVICE bool is_pack(const T* data) const {
    return count_ == kRun && (step_ == 1 || step_ == -1) && is_aligned(data + lowest(), alignof(Pack<T, kRun>));
  }
  REEL_DEVICE Pack<T, kRun> ordered(const Pack<T, kRun>& values) const {
    Pack<T, kRun> result;
#pragma unroll
    for (int i = 0; i < kRun; ++i) result[i] = step_ < 0 ? values[kRun - 1 - i] : values[i];
    return result;
  }

  int64_t step_, offset_;
  int count_;
};

template <class T, bool kTotalsOnly>
__global__ void __launch_bounds__(kMostTeamThreads, 1) scan_kernel(Scan<T> scan, TeamPlan plan) {
  using Wide = Carry<T>;
  const auto add = [](Wide a, Wide b) { return math::plus(a, b); };
  const Team team = plan.team;
  const int64_t lane = plan.lane();
  const bool busy = lane < plan.lanes;
  const int64_t start = lane_start(scan.lanes, lane);
  const int64_t begin = plan.part() * scan.part_length;
  const int64_t end = std::min(begin + scan.part_length, plan.length);

  Wide carry(0);
  if (!kTotalsOnly && plan.part() > 0) {
    for (int part = team.member(); busy && part < plan.part(); part += team.size()) {
      carry = add(carry, scan.totals[lane * plan.parts + part]);
    }
    carry = team.reduce(carry, add);
  }

  for (int64_t round = begin; round < end; round += team.size() * kRun) {
    const Run<T> run(scan, start, round + team.member() * kRun, busy ? end : 0);
    Pack<T, kRun> values = run.load(scan.in);
    Wide own = convert<Wide>(values[0]);
#pragma unroll
    for (int i = 1; i < kRun; ++i) own = add(own, convert<Wide>(values[i]));
    Wide total = own;
    if constexpr (!kTotalsOnly) {
      Wide running = add(carry, team.sum_before(own, total, add));
#pragma unroll
      for (T& value : values.values) value = convert<T>(running = add(running, convert<Wide>(value)));
      run.store(scan.out, values);
    }
    carry = add(carry, total);
  }

  if constexpr (kTotalsOnly) {
    carry = team.reduce(carry, add);
    if (busy && team.member() == 0) scan.totals[lane * plan.parts + plan.part()] = carry;
  }
}

template <class T>
void scan_as(Context& context, const ScanCall& call) {
  TeamPlan plan(call.lanes.outer * call.lanes.inner, call.lanes.length, call.lanes.inner == 1, kRun);
  const int64_t round = plan.team.size() * kRun;
  const int parts = std::min(plan.parts, plan.team.size() * kMostPartsPerMember);
  const int64_t part_length = divide_up(plan.length, parts * round) * round;
  plan.parts = static_cast<int>(divide_up(plan.length, part_length));

  const auto totals = context.scratch<Carry<T>>(plan.parts > 1 ? plan.lanes * plan.parts : 0);
  const Scan<T> scan{
      static_cast<T*>(call.out), static_cast<const T*>(call.in), call.lanes, call.reverse, part_length, totals.data()};
  if (plan.parts > 1) launch(context, scan_kernel<T, true>, plan.grid(), scan, plan);
  launch(context, scan_kernel<T, false>, plan.grid(), scan, plan);
}

}  // namespace

void scan(Context& context, const ScanCall& call) {
  visit_dtype(call.dtype, [&]<class T>() {
    if constexpr (!std::is_integral_v<T> || std::is_same_v<T, int64_t>) scan_as<T>(context, call);
  });
}

}  // namespace reel::cuda
