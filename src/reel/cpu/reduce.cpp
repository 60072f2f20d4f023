// Reduces over any axes, in any layout.
//
// A pass cuts the reduced axes into pieces of bounded length and reduces each by itself. If there is more than one
// piece, their results are the input of another pass. Sums are therefore blocked, and since the cuts depend on the
// call alone, threads can share the pieces in any way.
#include <reel/cpu/allocator.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/reduce_kernel.h>

namespace reel::cpu {
namespace {

// A thread is worth waking for this many elements.
constexpr int64_t kGrain = 32768;

// The longest piece along and across rows. Longer ones cost less to set up, and round more often in one chain.
constexpr int64_t kPieceAlong = 8192;
constexpr int64_t kPieceAcross = 256;

// Folding a vector's lanes for each of many rows shorter than this costs more than transposing the rows.
constexpr int64_t kShortRow = 16;

// A panel with fewer elements costs more to set up than a walk against the order of memory does.
constexpr int64_t kSmallPanel = 32;

bool finds_places(Reduction reduction) { return reduction == Reduction::argmax || reduction == Reduction::argmin; }

template <class T>
void divide_as(void* values, int64_t count, int64_t divisor) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(values)[i] /= static_cast<T>(divisor);
}

void divide(void* values, DType dtype, int64_t count, int64_t divisor) {
  if (divisor == 1 || !is_inexact(dtype)) return;
  if (dtype == float32) return divide_as<float>(values, count, divisor);
  divide_as<double>(values, is_complex(dtype) ? 2 * count : count, divisor);
}

// One pass. A unit of its work is a block of outputs along the innermost kept axis, by one piece.
class Pass {
 public:
  // In a later pass, `origins` lies parallel to the input and holds the position that each extreme came from.
  Pass(const ReduceCall& call, const int64_t* origins)
      : call_(call),
        origins_(origins),
        kernels_(reduce_kernels(call.reduction, call.in.dtype)),
        compute_(kernels_.result),
        width_(call.kept.sizes[0]),
        length_(call.reduced.sizes[0]) {
    const int64_t kept_step = call.kept.strides[0][1];
    const int64_t reduced_step = call.reduced.strides[0][0];
    const bool kept_is_denser = kept_step != 0 && std::abs(kept_step) < std::abs(reduced_step);
    across_ = width_ > 1 && (kept_is_denser || (length_ < kShortRow && width_ >= kShortRow));
    in_ = {call.in.data, call.in.dtype, across_ ? kept_step : reduced_step, across_ ? reduced_step : kept_step};
    staged_ = in_.dtype != kernels_.input || in_.step != 1;

    const bool adjacent_short_rows = across_ && width_ < kShortRow && in_.pitch == width_;
    piece_ = std::min(length_, adjacent_short_rows ? kPieceAlong / width_ / kShortRow * kShortRow
                               : across_           ? kPieceAcross
                                                   : kPieceAlong);
    block_ = width_;
    // Results must fit in a tile, and so must a staged panel. One that is read twice should stay in cache.
    const int64_t room = Tile::kBytes / (finds_places(call.reduction) ? size_of(int64) : size_of(compute_));
    if (width_ * piece_ <= room) return;
    if (staged_ && across_) piece_ = std::min(piece_, std::max(kShortRow, room / width_));
    if (staged_ && !across_) piece_ = std::min(piece_, room);
    const bool streams = across_ && !finds_places(call.reduction);
    block_ = std::min({width_, room, staged_ ? room / piece_ : streams ? room : kGrain / piece_});
    if (block_ > kShortRow && block_ < width_) block_ -= block_ % kShortRow;
  }

  void run() const {
    if (piece_ == call_.reduced.count) {
      const Panel out{call_.out.data, call_.out.dtype, call_.kept.strides[0][0], 0};
      if (block_ == call_.kept.count) return run_unit({}, out, nullptr);
      return run_units(out, nullptr);
    }

    const int64_t pieces = call_.reduced.count / length_ * ((length_ - 1) / piece_ + 1);
    const int64_t count = pieces * call_.kept.count;
    const Scratch<std::byte> values(allocator(), count * size_of(compute_));
    const Scratch<int64_t> origins(allocator(), finds_places(call_.reduction) ? count : 0);
    run_units({values.data(), compute_, 1, 0}, origins.data());

    ReduceCall next{call_.reduction, call_.out, {values.data(), compute_}, {}, {}, call_.divisor};
    for (int axis = 0; axis < call_.kept.rank; ++axis) {
      next.kept.add_outer(call_.kept.sizes[axis], {call_.kept.strides[axis][0], next.kept.count});
    }
    next.reduced.add_outer(pieces, {call_.kept.count});
    Pass(next, origins.data()).run();
  }

 private:
  // What varies from unit to unit: three offsets, and where its block and its piece start along their axes.
  enum Coordinate : uint8_t { kResult, kInput, kPosition, kBlock, kPiece, kCoordinates };
  using Unit = Loop<kCoordinates>::Offsets;

  bool is_last() const { return piece_ == call_.reduced.count; }

  // The results of a pass that is not the last are contiguous, as [pieces, kept].
  void run_units(const Panel& results, int64_t* origins) const {
    const Loop<2>& kept = call_.kept;
    const Loop<1>& reduced = call_.reduced;
    Loop<kCoordinates> units;
    units.add_outer((width_ - 1) / block_ + 1, {block_ * results.step, block_ * kept.strides[0][1], 0, block_, 0});
    int64_t pieces = (length_ - 1) / piece_ + 1;
    units.add_outer(pieces, {kept.count, piece_ * reduced.strides[0][0], piece_, 0, piece_});
    for (int64_t axis = 1, position = length_; axis < reduced.rank; ++axis) {
      units.add_outer(reduced.sizes[axis], {pieces * kept.count, reduced.strides[axis][0], position, 0, 0});
      pieces *= reduced.sizes[axis];
      position *= reduced.sizes[axis];
    }
    for (int64_t axis = 1, outputs = width_; axis < kept.rank; outputs *= kept.sizes[axis++]) {
      units.add_outer(kept.sizes[axis], {is_last() ? kept.strides[axis][0] : outputs, kept.strides[axis][1], 0, 0, 0});
    }
    parallel_for(units.count, kGrain / (block_ * piece_), [&](int64_t begin, int64_t end) {
      for (int64_t unit = begin; unit < end; ++unit) run_unit(units.offsets(unit), results, origins);
    });
  }

  void run_unit(const Unit& unit, const Panel& results, int64_t* origins) const {
    const int64_t outputs = std::min(block_, width_ - unit[kBlock]);
    const int64_t length = std::min(piece_, length_ - unit[kPiece]);
    const Extent extent = across_ ? Extent{outputs, length} : Extent{length, outputs};
    Tile input_tile;
    Panel in = in_.at(unit[kInput]);
    if (staged_) {
      transfer(input_tile.panel(kernels_.input, extent.columns), in, extent);
      in = input_tile.panel(kernels_.input, extent.columns);
    }

    Tile result_tile;
    const Panel out = results.at(unit[kResult]);
    const bool wants_places = finds_places(call_.reduction) && is_last();
    const bool direct = !wants_places && out.dtype == compute_ && out.is_flat({outputs, 1});
    const Panel values = direct ? out : result_tile.panel(compute_, outputs);
    (across_ ? kernels_.across : kernels_.along)(values.data, in.data, in.pitch, extent);
    if (is_last() && call_.reduction == Reduction::sum) divide(values.data, compute_, outputs, call_.divisor);
    if (!direct && !wants_places) transfer(out, values, {outputs, 1});
    if (!finds_places(call_.reduction)) return;

    std::array<int64_t, Tile::kBytes / sizeof(int64_t)> places;
    (across_ ? kernels_.locate_across : kernels_.locate_along)(places.data(), values.data, in.data, in.pitch, extent);
    int64_t* const to = is_last() ? static_cast<int64_t*>(out.data) : origins + unit[kResult];
    const int64_t kept_step = call_.kept.strides[0][1];
    const int64_t reduced_step = call_.reduced.strides[0][0];
    for (int64_t i = 0; i < outputs; ++i) {
      to[i * out.step] = origins_ == nullptr ? unit[kPosition] + places[i]
                                             : origins_[unit[kInput] + i * kept_step + places[i] * reduced_step];
    }
  }

  const ReduceCall& call_;
  const int64_t* origins_;
  const ReduceKernels& kernels_;
  DType compute_;
  int64_t width_, length_;  // Of the innermost kept axis and the innermost reduced one.
  int64_t block_, piece_;   // A unit's share of each.
  bool across_;             // A panel's rows run along the kept axis.
  bool staged_;
  Panel in_;
};

template <int N>
void bring_longest_axis_inside(Loop<N>& loop) {
  const auto longest = std::max_element(loop.sizes.begin(), loop.sizes.begin() + loop.rank) - loop.sizes.begin();
  std::swap(loop.sizes[0], loop.sizes[longest]);
  std::swap(loop.strides[0], loop.strides[longest]);
}

// A complex sum is a real sum with one more kept axis.
ReduceCall as_real(const ReduceCall& call) {
  ReduceCall real{call.reduction,
                  {call.out.data, real_dtype(call.out.dtype)},
                  {call.in.data, real_dtype(call.in.dtype)},
                  {},
                  call.reduced,
                  call.divisor};
  real.kept.add_outer(2, {1, 1});
  for (int axis = 0; axis < call.kept.rank; ++axis) {
    real.kept.add_outer(call.kept.sizes[axis], {2 * call.kept.strides[axis][0], 2 * call.kept.strides[axis][1]});
  }
  for (int axis = 0; axis < call.reduced.rank; ++axis) real.reduced.strides[axis][0] *= 2;
  return real;
}

}  // namespace

void reduce(const ReduceCall& call) {
  const int rank = call.kept.rank + call.reduced.rank;
  if (is_complex(call.in.dtype) && call.reduction == Reduction::sum && rank < kMaxRank) return reduce(as_real(call));
  if (rank == 2 || call.kept.sizes[0] * call.reduced.sizes[0] >= kSmallPanel) return Pass(call, nullptr).run();

  ReduceCall reordered = call;
  bring_longest_axis_inside(reordered.kept);
  if (!finds_places(call.reduction)) bring_longest_axis_inside(reordered.reduced);
  Pass(reordered, nullptr).run();
}

}  // namespace reel::cpu
