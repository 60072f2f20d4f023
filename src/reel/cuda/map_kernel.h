// The elementwise kernel. It is compiled per compute type; the formula and each operand's dtype are run-time branches
// that cost far less than the memory traffic between them.
#pragma once
#include <reel/cuda/formulas.h>
#include <reel/cuda/map.h>
#include <reel/cuda/offsets.h>

#include <cstring>

namespace reel::cuda {

// Half the usual block: a thread takes up to eight elements, and middling tensors should still reach many processors.
inline constexpr int kMapThreads = 128;

/// A thread takes `kRuns` runs of `kLength` elements that are adjacent in the innermost loop, a block's width apart.
template <class Compute, class Offset, int kRunCount, int kRunLength>
struct MapShape {
  using V = Compute;
  using Index = Offset;
  static constexpr int kRuns = kRunCount;
  static constexpr int kLength = kRunLength;
  using Values = Pack<V, kRuns * kLength>;

  /// A run of a dtype wider than `V` would not fit one access.
  template <class T>
  static constexpr bool kTakes = kLength == 1 || (sizeof(T) <= sizeof(V) && !kIsComplex<T>);
};

template <class Shape>
struct MapOperand {
  void* data;  ///< Null for a constant.
  typename Shape::V constant;
  typename Shape::Index step;  ///< Between the elements of a run.
  DType dtype;
  bool packed;  ///< Every full run is one aligned access.
};

template <class Shape, int kInputs>
struct MapProblem {
  WriteGuard guard;
  Formula formula;
  typename Shape::Index count;
  std::array<MapOperand<Shape>, kInputs + 1> operands;
  Offsets<typename Shape::Index, kInputs + 1> offsets;
};

/// Where one operand's runs lie. Only the very last run of a call can be short; it repeats its last element.
template <class Shape>
struct Runs {
  std::array<typename Shape::Index, Shape::kRuns> starts;
  std::array<int, Shape::kRuns> lasts;

  REEL_DEVICE bool are_packs(const MapOperand<Shape>& operand) const {
    bool packs = operand.packed;
    for (const int last : lasts) packs = packs && last == Shape::kLength - 1;
    return Shape::kLength == 1 || packs;
  }
  REEL_DEVICE typename Shape::Index offset(const MapOperand<Shape>& operand, int run, int i) const {
    return starts[run] + (i < lasts[run] ? i : lasts[run]) * operand.step;
  }
};

template <class T, class Shape>
REEL_DEVICE void load_runs(const MapOperand<Shape>& operand, const Runs<Shape>& runs, typename Shape::Values& values) {
  constexpr int kLength = Shape::kLength;
  const auto* const data = static_cast<const T*>(operand.data);
  if (runs.are_packs(operand)) {
    Pack<T, kLength> packs[Shape::kRuns];
#pragma unroll
    for (int run = 0; run < Shape::kRuns; ++run) packs[run] = load_pack<kLength>(data + runs.starts[run]);
#pragma unroll
    for (int i = 0; i < Shape::kRuns * kLength; ++i) {
      values[i] = convert<typename Shape::V>(packs[i / kLength][i % kLength]);
    }
  } else if constexpr (kLength > 1) {
#pragma unroll
    for (int i = 0; i < Shape::kRuns * kLength; ++i) {
      values[i] = convert<typename Shape::V>(data[runs.offset(operand, i / kLength, i % kLength)]);
    }
  }
}

template <class T, class Shape>
REEL_DEVICE void store_runs(const MapOperand<Shape>& operand, const Runs<Shape>& runs,
                            const typename Shape::Values& values) {
  auto* const data = static_cast<T*>(operand.data);
#pragma unroll
  for (int run = 0; run < Shape::kRuns; ++run) {
    Pack<T, Shape::kLength> pack;
#pragma unroll
    for (int i = 0; i < Shape::kLength; ++i) pack[i] = convert<T>(values[run * Shape::kLength + i]);
    if (runs.are_packs(operand)) {
      store_pack(data + runs.starts[run], pack);
    } else if constexpr (Shape::kLength > 1) {
#pragma unroll
      for (int i = 0; i < Shape::kLength; ++i) data[runs.offset(operand, run, i)] = pack[i];
    }
  }
}

template <class Shape, int kFewest, int kInputs>
__global__ void __launch_bounds__(kMapThreads) map_kernel(const __grid_constant__ MapProblem<Shape, kInputs> problem) {
  using Index = typename Shape::Index;
  constexpr int kLeap = kMapThreads * Shape::kLength;
  const Index first = static_cast<Index>(blockIdx.x) * (Shape::kRuns * kLeap) + thread_in_block() * Shape::kLength;
  if (first >= problem.count || problem.guard.blocks()) return;

  Runs<Shape> runs[kInputs + 1];
#pragma unroll
  for (int run = 0; run < Shape::kRuns; ++run) {
    // A run past the end repeats the thread's first, which spares every access a test.
    const Index position = first + run * kLeap < problem.count ? first + run * kLeap : first;
    const Index left = problem.count - position;
    const std::array<Index, kInputs + 1> offsets = problem.offsets(position);
#pragma unroll
    for (int i = 0; i <= kInputs; ++i) {
      runs[i].starts[run] = offsets[i];
      runs[i].lasts[run] = (left < Shape::kLength ? static_cast<int>(left) : Shape::kLength) - 1;
    }
  }

  typename Shape::Values values[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    const MapOperand<Shape>& operand = problem.operands[i + 1];
#pragma unroll
    for (auto& value : values[i].values) value = operand.constant;
    if (operand.data == nullptr) continue;
    visit_dtype(operand.dtype, [&]<class T>() {
      if constexpr (Shape::template kTakes<T>) load_runs<T>(operand, runs[i + 1], values[i]);
    });
  }
  evaluate<kFewest>(problem.formula, values);
  visit_dtype(problem.operands[0].dtype, [&]<class T>() {
    if constexpr (Shape::template kTakes<T>) store_runs<T>(problem.operands[0], runs[0], values[0]);
  });
}

template <class Shape, int kFewest, int kInputs>
void launch_map(Context& context, const MapCall& call) {
  using Index = typename Shape::Index;
  MapProblem<Shape, kInputs> problem{context.write_guard(call.in_place),
                                     call.formula,
                                     static_cast<Index>(call.loop.count),
                                     {},
                                     Offsets<Index, kInputs + 1>(call.loop)};
  const int inputs = input_count(call.formula);
  for (int i = 0; i <= inputs; ++i) {
    MapOperand<Shape>& operand = problem.operands[i];
    if (call.operands[i].data == nullptr) {
      std::memcpy(&operand.constant, call.constants[i].bytes.data(), sizeof(operand.constant));
    } else {
      operand.data = call.operands[i].data;
      operand.step = static_cast<Index>(call.loop.strides[0][i]);
      operand.dtype = call.operands[i].dtype;
      operand.packed = Shape::kLength > 1 && is_packed(call, i, Shape::kLength);
    }
  }
  const int64_t blocks = divide_up(call.loop.count, kMapThreads * Shape::kRuns * Shape::kLength);
  launch(context, map_kernel<Shape, kFewest, kInputs>, {blocks, kMapThreads}, problem);
}

template <class V>
void map_as(Context& context, const MapCall& call) {
  constexpr int kMost = MapCall::kMaxInputs;
  if (!is_narrow(call.loop)) return launch_map<MapShape<V, int64_t, 1, 1>, 1, kMost>(context, call);
  if constexpr (!kIsComplex<V>) {
    if (suits_runs(call, kPackSize<V>)) {
      // Two loads in flight per operand hide the memory's latency. Sixteen one-byte elements fill the registers.
      using Shape = MapShape<V, int32_t, sizeof(V) == 1 ? 1 : 2, kPackSize<V>>;
      switch (input_count(call.formula)) {
        case 1: return launch_map<Shape, 1, 1>(context, call);
        case 2: return launch_map<Shape, 2, 2>(context, call);
        default: return launch_map<Shape, kMost, kMost>(context, call);
      }
    }
  }
  launch_map<MapShape<V, int32_t, std::min(kPackSize<V>, 4), 1>, 1, kMost>(context, call);
}

}  // namespace reel::cuda
