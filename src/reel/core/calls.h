// The descriptors that ops hand to a back end, one per kernel family. Those of layers, losses and optimizers are in
// the *_calls.h beside this file.
//
// A call is a plain value. Its arguments have been checked, except for the values of indices; its outputs are
// allocated and uninitialized; and it is never empty: ops answer zero-element cases themselves. Pointers are aligned
// to their element (a complex one to its parts) and no more. Strides count elements.
#pragma once
#include <reel/core/formula.h>
#include <reel/core/loop.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reel {

struct Buffer {
  void* data;
  DType dtype;
};

/// One element of any dtype, passed by value.
struct alignas(16) Constant {
  std::array<std::byte, 16> bytes;
};

/// A row-major array seen as [outer, length, inner], for kernels that work along the middle axis.
struct Lanes {
  int64_t outer, length, inner;
};

/// out = in, through `convert` if the dtypes differ and bit for bit if not. The two do not overlap.
struct CopyCall {
  Buffer out, in;
  Loop<2> loop;   ///< Out, in. The output's smallest stride is innermost.
  bool in_place;  ///< The output is an existing tensor: a GPU writes nothing while this thread has a bad index pending.
};

struct FillCall {
  Buffer out;
  Constant value;  ///< In the output's dtype.
  Loop<1> loop;
  bool in_place;
};

/// out = formula(inputs). Inputs are converted to `compute`, and the result from it. A predicate's output is bool.
/// An input is either apart from the output or the very same elements.
struct MapCall {
  static constexpr int kMaxInputs = 3;

  Formula formula;
  DType compute;  ///< A `compute_dtype` that the formula takes.
  bool in_place;
  std::array<Buffer, kMaxInputs + 1> operands;     ///< The output, then the inputs. A constant has null data.
  std::array<Constant, kMaxInputs + 1> constants;  ///< In `compute`, at the positions of the constant operands.
  Loop<kMaxInputs + 1> loop;  ///< Ordered as in CopyCall. Constants and unused slots have stride 0.
};

/// out[i] = start + i * step, computed in int64 for integer dtypes and in float64 (with no fma) for the others.
struct RangeCall {
  Buffer out;
  int64_t count;
  Constant start, step;  ///< int64 or float64.
};

/// The key of one call's random numbers: a seed, and the number of the call within that seed's stream.
struct Draw {
  uint64_t seed, number;
};

enum class Distribution : uint8_t { uniform, normal, integer };

/// Fills a contiguous array from the generator of philox.h, which defines the value of every element.
struct RandomCall {
  Buffer out;  ///< A floating dtype, or int64 for `integer`.
  int64_t count;
  Distribution distribution;
  Draw draw;
  int64_t low;  ///< `integer` gives values from `low` to `low + range - 1`.
  uint64_t range;
};

/// `max` and `min` give NaN if they meet one. `argmax` and `argmin` give the first NaN, or else the first extreme,
/// as a position in `reduced`. None of the four takes complex numbers.
enum class Reduction : uint8_t { sum, product, max, min, argmax, argmin };

/// Sums and products are formed in `accumulation_dtype`, sums blocked or pairwise, in an order that depends on the
/// call alone. The output is int64 for positions and for sums and products of integers; else it has the input's dtype.
struct ReduceCall {
  Reduction reduction;
  Buffer out, in;
  Loop<2> kept;     ///< Out, in. The input's smallest stride is innermost.
  Loop<1> reduced;  ///< In. Likewise, but in row-major order for argmax and argmin.
  int64_t divisor;  ///< Divides an inexact sum before it is rounded to the output's dtype.
};

/// Running sums, formed in `accumulation_dtype` or wider, with the same bits on every run.
struct ScanCall {
  void* out;
  const void* in;
  DType dtype;  ///< int64 or inexact.
  Lanes lanes;
  bool reverse;  ///< Sum from the end of the axis.
};

/// A matrix as BLAS takes it: `leading` is at least 1 and at least the extent of the contiguous axis.
struct Matrix {
  const void* data;
  int64_t leading;
  bool column_major;
};

/// out[m, n] = a[m, k] b[k, n] + bias[n] for each step of `batch`. 16-bit floats accumulate in float32.
struct MatmulCall {
  void* out;  ///< Contiguous and row-major.
  Matrix a, b;
  const void* bias;  ///< Contiguous, or null.
  DType dtype;       ///< int64 or inexact.
  int64_t m, n, k;
  Loop<3> batch;  ///< Out, a, b. The strides of a and b are not negative, and are 0 where they broadcast.
};

enum class SoftmaxKind : uint8_t { softmax, log_softmax, logsumexp };

/// The output of logsumexp is [outer, inner]: -inf for a lane of -inf, +inf for a lane with +inf and no NaN.
/// For the other two kinds such lanes give NaN.
struct SoftmaxCall {
  SoftmaxKind kind;
  void* out;
  const void* in;
  DType dtype;  ///< Floating.
  Lanes lanes;
};

/// The gradient of the input, from the `result` of softmax or log_softmax and its `gradient`.
struct SoftmaxGradientCall {
  SoftmaxKind kind;
  void* out;  ///< May be `gradient` itself.
  const void* gradient;
  const void* result;
  DType dtype;
  Lanes lanes;
};

/// The valid values of an index, and the words for an invalid one.
struct IndexBounds {
  /// For values that are no positions. An invalid one is a `ValueError`, and `op` is its whole message.
  static constexpr int kNoAxis = -1;

  const char* op;  ///< A string literal.
  int64_t size;    ///< May be 0, which makes every index invalid.
  int axis;
  bool wraps;  ///< Positions count from the end when negative. Labels and ids do not.
};

/// A contiguous array of int32 or int64. The CPU throws at the first invalid entry. A GPU skips the access, and
/// throws from this thread's next synchronizing call.
struct Indices {
  const void* data;
  DType dtype;
  IndexBounds bounds;
};

/// Pairs the contiguous `values`, [outer, count, inner], with elements of a strided `table`, [outer, size, inner]:
///
///   values[o, k, i]  with  table[o, index[k], i],  or with  table[o, index[o, k, i], i]  if `per_element`.
struct Picks {
  void* table;
  void* values;
  DType dtype;
  Indices indices;
  bool per_element;
  int64_t count;
  int64_t stride;        ///< The table's, along the indexed axis.
  Loop<1> outer, inner;  ///< The table's, in row-major order.
};

/// Copies from the table to the values, bit for bit. A GPU writes zero for an invalid index.
struct GatherCall {
  Picks picks;
};

/// How a value meets an element of the table. For bools a sum is "or" and a product "and"; integers wrap. NaN wins in
/// `max` and `min`, which take no complex numbers. `assign` moves bits, and of repeated targets the last wins.
enum class Combine : uint8_t { add, product, max, min, assign };

/// Combines the values, which do not overlap it, with the table. The sum or product for each element of the table is
/// formed in `accumulation_dtype` and rounded once, in an order that no run and no thread count changes. Unless the
/// table is fresh, the cost does not grow with its size.
struct ScatterCall {
  Picks picks;
  bool fresh;     ///< For `add`: the table is contiguous and uninitialized. Treat it as zeros, and write all of it.
  bool distinct;  ///< No element is hit twice. If the table is fresh too, every element is hit.
  bool in_place;  ///< The table is a user's tensor: check every index before writing anything.
  Combine combine;
  double scale = 1;  ///< Multiplies the values first. Only `add` in float32 or float64, into a table that is not fresh.
};

/// Sums runs of a matrix's rows, with no temporary that grows as entries times width:
///
///   out[b] = the sum of weights[k] * table[ids[k]], for k from offsets[b] to offsets[b + 1] - 1.
///
/// Sums are formed in `accumulation_dtype`, in a fixed order. An entry whose id is `skipped` adds nothing, whatever its
/// row holds. With `winners`, out[b, i] is instead the int64 id of the bag's first largest (or first NaN) table[id, i],
/// and 0 for a bag with no entry. Offsets are clamped to [0, count], and a run that ends before it starts is empty.
struct BagCall {
  void* out;          ///< Contiguous [bags, width].
  const void* table;  ///< [ids.bounds.size, width], with contiguous rows.
  DType dtype;        ///< Floating: that of the table and the weights.
  int64_t stride, width;
  Indices ids;  ///< `count` of them, which may be 0.
  int64_t count;
  const void* weights;     ///< `count` of them, or null for ones.
  const int64_t* offsets;  ///< `bags + 1` of them.
  int64_t bags;
  int64_t skipped;  ///< Negative if no id is.
  bool winners;
};

/// out[k] = the dot product of row `left.rows[k]` of one matrix and row `right.rows[k]` of another, formed in
/// `accumulation_dtype`. A GPU writes zero for an invalid index.
struct RowDotCall {
  struct Side {
    const void* table;  ///< [rows.bounds.size, width], with contiguous rows.
    int64_t stride;
    Indices rows;
  };

  void* out;
  DType dtype;  ///< Floating.
  Side left, right;
  int64_t count, width;
};

/// Checks indices that no other kernel will read, as when the result is empty.
struct CheckIndicesCall {
  Indices indices;
  int64_t count;
};

/// The first pass of nonzero: counts, and leaves in `marks` whatever the second pass needs. NaN and denormals are
/// nonzero, -0.0 is not, and a complex number is if either part is.
struct CountNonzeroCall {
  Buffer in;  ///< Contiguous.
  int64_t count;
  void* marks;  ///< `marks_bytes(count)` bytes, aligned to 64.

  /// Room for a bit per element, a counter per 512 elements and a header.
  static constexpr int64_t marks_bytes(int64_t count) { return (count / 512 + 1) * 72 + 256; }
};

/// The second pass: writes the coordinates of the nonzero elements, in row-major order.
struct WriteNonzeroCall {
  int64_t* out;  ///< Contiguous [found, rank], or [rank, found] if `by_axis`.
  const void* marks;
  int64_t count, found;
  bool by_axis;
  int rank;
  std::array<int64_t, kMaxRank> sizes;  ///< The input's, outermost first.
};

/// Another second pass: copies, in order and bit for bit, the elements of `in` at the marked positions.
struct CompactCall {
  void* out;  ///< Contiguous [found].
  Buffer in;  ///< Contiguous [count].
  const void* marks;
  int64_t count, found;
};

/// A stable sort of each lane: ties keep their order, descending too. Every NaN is the largest value, and -0.0 ties
/// with 0.0. The dtype is not complex.
struct SortCall {
  Buffer in;
  void* values;  ///< Copies of the input's bits, or null.
  int64_t* indices;
  Lanes lanes;
  bool descending;
};

/// The first `keep` places of each lane of the sort, as [outer, keep, inner]. `values` is not null.
struct TopCall {
  SortCall sort;
  int64_t keep;  ///< From 1 to less than the length.
};

/// out[l, k] = how many elements of sorted[l] come before values[l, k] in the order of the sort; with `right`, how
/// many do not come after it. For a lane that is not sorted it is some number from 0 to `length`.
struct SearchCall {
  int64_t* out;
  const void* sorted;  ///< Contiguous [lanes, length].
  const void* values;  ///< Contiguous [lanes, count].
  DType dtype;         ///< Not complex.
  int64_t lanes, length, count;
  bool right;
};

// Declared here, so that only their own ops and kernels need their headers.
struct CrossEntropyCall;
struct CrossEntropyGradientCall;
struct PairLossCall;
struct AttentionCall;
struct AttentionGradientCall;
struct NormCall;
struct NormGradientCall;
struct DropoutCall;
struct ConvolutionCall;
struct PoolCall;
struct PoolGradientCall;
struct SquaresCall;
struct ScaleCall;
struct SgdSettings;
struct AdamSettings;
struct AdagradSettings;
struct RmspropSettings;
template <class Settings>
struct UpdateCall;

}  // namespace reel
