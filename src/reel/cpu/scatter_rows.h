// The inner loops of scatters: each combines a batch of rows with a table, in order.
#pragma once
#include <reel/cpu/row_walk.h>

#include <numeric>

namespace reel::cpu {

/// Row `sources[j]` of the values goes to `base + batch.offsets[j]`.
struct RowUpdates {
  const RowBatch& batch;
  uint8_t* base;
  const uint8_t* values;
  const uint16_t* sources;
  int64_t bytes;     ///< In a row of the values.
  double scale = 1;  ///< For `scaling_kernel`.
};

/// The `sources` of a batch from which no row was dropped.
inline constexpr std::array<uint16_t, kBatchRows> kAllRows = [] {
  std::array<uint16_t, kBatchRows> rows{};
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}();

using RowKernel = void (*)(const RowUpdates& updates);

/// Combines rows of `dtype` with a table of the same dtype, rounding at each step. Takes no product of 16-bit floats.
RowKernel row_kernel(Combine combine, DType dtype);

/// Adds or multiplies rows of 16-bit floats into a table of float32.
RowKernel widening_kernel(Combine combine, DType dtype);

/// Adds a multiple of rows of float32 or float64 to a table of the same.
RowKernel scaling_kernel(DType dtype);

/// Converts the rows of a 16-bit table that start `offsets` bytes into it to packed rows of floats, or back.
void convert_rows(Buffer table, const int64_t* offsets, int64_t count, int64_t width, float* packed, bool widen);

}  // namespace reel::cpu
