// A sum of gradients, which stays a list of rows for as long as that is much smaller than the dense tensor.
#pragma once
#include <reel/core/pool.h>
#include <reel/core/tensor.h>

#include <span>
#include <vector>

namespace reel {

/// What a gradient must look like.
struct Spec {
  Shape shape;
  DType dtype = bool_;  ///< Stays so for a node that has no output of its own.
  Device device;
};

/// A gradient that is zero but for `values[k]` added to row `index[k]`. Both are contiguous, untracked, and share their
/// memory with nothing. The index is int64, not negative and not empty, and may repeat a row.
struct Rows {
  Tensor index, values;
};

/// The differentiable ops that the engine needs. Each may take the memory of an argument, but only if it succeeds.
struct EngineOps {
  /// Undoes broadcasting, promotion and a move between devices.
  Tensor (*conform)(Tensor&& gradient, const Spec& spec);
  Tensor (*add)(Tensor&& total, Tensor&& more);
  /// An empty handle as `total` stands for zeros of `spec`.
  Tensor (*add_rows)(Tensor&& total, std::span<const Rows> rows, const Spec& spec);
  /// A contiguous tensor with the same values that shares its memory with nothing.
  Tensor (*own)(Tensor&& gradient);
};

/// At most one of the two forms is present.
struct Gradient {
  Tensor dense;
  pool::Vector<Rows> rows;
  int64_t row_count = 0;   ///< In all of `rows`.
  bool is_merged = false;  ///< No row has two entries that are not zero.

  bool empty() const { return !dense.defined() && rows.empty(); }

  template <class Visit>
  void for_each_tensor(const Visit& visit) {
    if (dense.defined()) visit(dense);
    for (Rows& part : rows) {
      visit(part.index);
      visit(part.values);
    }
  }

  /// Whether this should still be rows with `count` more of them.
  bool takes_rows(int64_t count, const Spec& spec) const {
    // Past a quarter of the table, keeping and merging rows costs more than the dense passes that it spares.
    constexpr int64_t kTableRowsPerRow = 4;
    return !dense.defined() && (row_count + count) * kTableRowsPerRow <= spec.shape[0];
  }

  void append(Rows more) {
    rows.push_back(std::move(more));
    row_count += rows.back().index.numel();
    is_merged = false;
  }

  /// Turns rows, if there are any, into the dense form.
  void densify(const EngineOps& ops, const Spec& spec) {
    if (!rows.empty()) *this = {ops.add_rows({}, rows, spec), {}};
  }

  /// Adds `more`, and leaves a total that nothing else shares.
  void absorb(const EngineOps& ops, Gradient more, const Spec& spec) {
    if (!more.rows.empty() && takes_rows(more.row_count, spec)) {
      for (Rows& part : more.rows) append(std::move(part));
      return;
    }
    densify(ops, spec);
    if (!more.rows.empty()) {
      dense = ops.own(ops.add_rows(std::move(dense), more.rows, spec));
    } else {
      dense = ops.own(dense.defined() ? ops.add(std::move(dense), std::move(more.dense)) : std::move(more.dense));
    }
  }
};

}  // namespace reel
