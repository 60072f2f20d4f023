// What the driver of elementwise formulas shares with their loops.
#pragma once
#include <reel/core/calls.h>

namespace reel::cpu {

inline constexpr int kMapOperands = MapCall::kMaxInputs + 1;
using MapPointers = std::array<void*, kMapOperands>;
using MapStrides = Loop<kMapOperands>::Offsets;

/// Evaluates one formula in one type on a panel; a predicate writes bytes. `strides[0]` holds the steps along a row:
/// each is 1, or 0 for a floating input. `strides[1]` holds the pitches, and is read only if there is a second row.
using MapKernel = void (*)(const MapPointers& data, const MapStrides* strides, int64_t columns, int64_t rows);

/// One type's kernels, by formula. Null where the formula does not take the type.
using MapKernels = std::array<MapKernel, kFormulaTraits.size()>;

const MapKernels& float32_map_kernels();
const MapKernels& float64_map_kernels();
/// For the integer and complex compute types.
const MapKernels& scalar_map_kernels(DType compute);
/// For a dtype that is not a compute type. These convert as they read and write, and exist only for the formulas that
/// cost less than a pass through a tile.
const MapKernels& narrow_map_kernels(DType dtype);

}  // namespace reel::cpu
