// Dot products of picked rows, with a team for each pair.
#include <reel/cuda/kernels.h>
#include <reel/cuda/rows.h>
#include <reel/cuda/team.h>

#include <cmath>

namespace reel::cuda {
namespace {

/// The packs of each row that a thread has in flight.
template <int N>
constexpr int kPacksAhead = N == 1 ? 4 : 2;

template <class T, int N>
__global__ void __launch_bounds__(kMostTeamThreads)
    multiply_rows(T* __restrict__ out, const __grid_constant__ PickedRows<T> left,
                  const __grid_constant__ PickedRows<T> right, const __grid_constant__ TeamPlan plan) {
  using Wide = Accumulation<T>;
  constexpr int kAhead = kPacksAhead<N>;
  const Team team = plan.team;
  const int64_t k = std::min(plan.lane(), plan.lanes - 1);
  const int64_t left_index = left.indices.read(k);
  const int64_t right_index = right.indices.read(k);
  const int64_t left_row = left.indices.check(left_index, k);
  const int64_t right_row = right.indices.check(right_index, k);
  const int64_t columns = plan.lane() == k && left_row >= 0 && right_row >= 0 ? plan.length : 0;

  Wide sum = 0;
  for (int64_t first = team.member(); first < columns; first += kAhead * team.size()) {
    std::array<Pack<T, N>, kAhead> lefts{};
    std::array<Pack<T, N>, kAhead> rights{};
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      const int64_t column = first + n * team.size();
      if (column >= columns) continue;
      lefts[n] = left.template load<N>(left_row, column);
      rights[n] = right.template load<N>(right_row, column);
    }
    Wide batch = 0;
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
#pragma unroll
      for (int i = 0; i < N; ++i) batch = std::fma(convert<Wide>(lefts[n][i]), convert<Wide>(rights[n][i]), batch);
    }
    sum += batch;
  }
  sum = team.reduce(sum, [](Wide a, Wide b) { return a + b; });
  if (team.member() == 0 && plan.lane() == k) out[k] = convert<T>(sum);
}

template <class T, int N>
void multiply_all(Context& context, const RowDotCall& call, const PickedRows<T>& left, const PickedRows<T>& right) {
  const TeamPlan plan(call.count, call.width / N, true, kPacksAhead<N>, false);
  launch(context, multiply_rows<T, N>, plan.grid(), static_cast<T*>(call.out), left, right, plan);
}

}  // namespace

void row_dot(Context& context, const RowDotCall& call) {
  visit_floating(call.dtype, [&]<class T>() {
    const PickedRows<T> left(context, call.left.table, call.left.stride, call.left.rows);
    const PickedRows<T> right(context, call.right.table, call.right.stride, call.right.rows);
    const bool wide = left.in_packs(call.width) && right.in_packs(call.width);
    (wide ? multiply_all<T, kPackSize<T>> : multiply_all<T, 1>)(context, call, left, right);
  });
}

}  // namespace reel::cuda
