// Pooling and its gradients. Each gathers, so that every element is written once and rounded once.
#include <reel/cpu/allocator.h>
#include <reel/cpu/floating.h>
#include <reel/cpu/kernels.h>
#include <reel/cpu/panel.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/sweep.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/pooling.cpp"
#include <hwy/foreach_target.h>  // Before any other header of Highway's.
#include <reel/cpu/sweep-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Taps are floating numbers in registers, so that one mask selects a value and its tap.
template <class T>
struct Winners {
  using Tag = hn::ScalableTag<T>;
  using Words = hn::Rebind<int32_t, Tag>;
  using Bytes = hn::Rebind<uint8_t, Tag>;

  void* data;
  bool are_bytes;

  template <class Count>
  HWY_INLINE Vector<T> read(int64_t at, Count lanes) const {
    const auto words = are_bytes ? hn::PromoteTo(Words(), load_lanes(Bytes(), static_cast<uint8_t*>(data) + at, lanes))
                                 : load_lanes(Words(), static_cast<int32_t*>(data) + at, lanes);
    if constexpr (sizeof(T) == sizeof(int32_t)) {
      return hn::ConvertTo(Tag(), words);
    } else {
      return hn::PromoteTo(Tag(), words);
    }
  }

  template <class Count>
  HWY_INLINE void write(Vector<T> taps, int64_t at, Count lanes) const {
    hn::Vec<Words> words;
    if constexpr (sizeof(T) == sizeof(int32_t)) {
      words = hn::ConvertTo(Words(), taps.raw);
    } else {
      words = hn::DemoteTo(Words(), taps.raw);
    }
    if (!are_bytes) return store_lanes(Words(), words, static_cast<int32_t*>(data) + at, lanes);
    const auto bytes = hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Words>(), words));
    store_lanes(Bytes(), bytes, static_cast<uint8_t*>(data) + at, lanes);
  }
};

template <class S>
struct Arrays {
  using Element = Wide<S>;
  using V = Vector<Element>;

  S* out;
  const S* in;
  Winners<Element> winners;

  HWY_INLINE V factor(int64_t tap, int64_t /*channel*/, auto /*lanes*/) const { return V(static_cast<Element>(tap)); }
};

template <class S>
struct Largest : Arrays<S> {
  using T = Wide<S>;
  using V = Vector<T>;
  struct State {
    V value, tap;
  };

  HWY_INLINE State start(Place /*target*/, int64_t tap, auto /*lanes*/) const {
    return {V(-std::numeric_limits<T>::infinity()), V(static_cast<T>(tap))};
  }
  HWY_INLINE void take(State& best, V tap, Place source, auto lanes) const {
    const V value = load(this->in + source.offset, lanes);
    const Mask<T> wins = value > best.value || is_nan(value);
    best = {select(wins, value, best.value), select(wins, tap, best.tap)};
  }
  HWY_INLINE void finish(const State& best, Place target, auto lanes) const {
    store(best.value, this->out + target.offset, lanes);
    if (this->winners.data != nullptr) this->winners.write(best.tap, target.offset, lanes);
  }
};

// Sums the sources whose tap won. The winners lie with the outputs, which backward are the sources.
template <class S>
struct Chosen : Arrays<S> {
  using V = Vector<Wide<S>>;
  struct State {
    V sum;
    int64_t target;
  };

  bool backward;

  HWY_INLINE State start(Place target, int64_t /*tap*/, auto /*lanes*/) const { return {V(0), target.offset}; }
  HWY_INLINE void take(State& state, V tap, Place source, auto lanes) const {
    const V winner = this->winners.read(backward ? source.offset : state.target, lanes);
    state.sum = select(winner == tap, state.sum + load(this->in + source.offset, lanes), state.sum);
  }
  HWY_INLINE void finish(const State& state, Place target, auto lanes) const {
    store(state.sum, this->out + target.offset, lanes);
  }
};

// Forward, a sum is divided by its divisors. Backward, each term is multiplied by their reciprocals.
template <class S, bool kBackward>
struct Average : Arrays<S> {
  using T = Wide<S>;
  using V = Vector<T>;
  using State = V;

  const T* by_row;
  const T* by_column;

  HWY_INLINE V start(Place /*target*/, int64_t /*tap*/, auto /*lanes*/) const { return V(0); }
  HWY_INLINE void take(V& sum, V /*tap*/, Place source, auto lanes) const {
    const V value = load(this->in + source.offset, lanes);
    sum = kBackward ? fma(value, V(by_row[source.row] * by_column[source.column]), sum) : sum + value;
  }
  HWY_INLINE void finish(V sum, Place target, auto lanes) const {
    store(kBackward ? sum : sum / V(by_row[target.row] * by_column[target.column]), this->out + target.offset, lanes);
  }
};

template <class S>
void pool_as(const PoolCall& call, bool backward, const Sweep& sweep, int64_t begin, int64_t end) {
  using T = Wide<S>;
  const Pooling& pooling = call.pooling;
  const Arrays<S> arrays{
      static_cast<S*>(call.out), static_cast<const S*>(call.in), {call.winners, pooling.winner_dtype() == uint8}};
  if (pooling.kind == Pool::max) return run_sweep(sweep, Largest<S>{arrays}, begin, end);
  if (pooling.kind == Pool::pick) return run_sweep(sweep, Chosen<S>{arrays, backward}, begin, end);

  const Scratch<T> scratch(allocator(), int64_t{pooling.rows.output} + pooling.columns.output);
  T* const by_row = scratch.data();
  T* const by_column = by_row + pooling.rows.output;
  const auto entry = [&](int64_t divisor) { return backward ? 1 / static_cast<T>(divisor) : static_cast<T>(divisor); };
  for (int32_t row = 0; row < pooling.rows.output; ++row) by_row[row] = entry(pooling.row_divisor(row));
  for (int32_t column = 0; column < pooling.columns.output; ++column) {
    by_column[column] = entry(pooling.column_divisor(column));
  }
  if (backward) return run_sweep(sweep, Average<S, true>{arrays, by_row, by_column}, begin, end);
  run_sweep(sweep, Average<S, false>{arrays, by_row, by_column}, begin, end);
}

}  // namespace

void pool_pieces(const PoolCall& call, bool backward, const Sweep& sweep, int64_t begin, int64_t end) {
  visit_floating(call.dtype, [&]<class S>() { pool_as<S>(call, backward, sweep, begin, end); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(pool_pieces);

namespace {

// Images of one channel are transposed this many at a time, and pooled as the channels of one image.
constexpr int64_t kPlanes = 16;

void pool_in_parts(const PoolCall& call, bool backward, const Sweep& sweep, int parts) {
  const int64_t pieces = call.pooling.batch * sweep.pieces();
  for_each_part(parts, [&](int part) {
    HWY_DYNAMIC_DISPATCH(pool_pieces)
    (call, backward, sweep, part_start(pieces, parts, part), part_start(pieces, parts, part + 1));
  });
}

// Pools planes `begin` to `end`, where `begin` is a multiple of `kPlanes`. The winners stay transposed.
void pool_planes(const PoolCall& call, bool backward, Sweep sweep, int64_t begin, int64_t end, int parts) {
  const int64_t sources = sweep.source_rows * sweep.source_columns;
  const int64_t targets = std::ssize(sweep.rows) * sweep.target_columns;
  const int64_t room = std::min(kPlanes, end - begin) * size_of(call.dtype);
  const Scratch<std::byte> in(allocator(), sources * room);
  const Scratch<std::byte> out(allocator(), targets * room);
  const Panel planes_in{const_cast<void*>(call.in), call.dtype, sources, 1};  // NOLINT(*-const-cast): only read.
  const Panel planes_out{call.out, call.dtype, 1, targets};
  const Panel winners{call.winners, call.pooling.winner_dtype(), 1, 0};
  PoolCall tile{call.pooling, call.dtype, out.data(), in.data(), nullptr};
  tile.pooling.batch = 1;
  for (int64_t first = begin; first < end; first += kPlanes) {
    const int64_t count = sweep.channels = tile.pooling.channels = std::min(kPlanes, end - first);
    if (call.winners != nullptr) tile.winners = winners.at(first * (backward ? sources : targets)).data;
    move({in.data(), call.dtype, 1, count}, planes_in.at(first * sources), {count, sources});
    pool_in_parts(tile, backward, sweep, parts);
    move(planes_out.at(first * targets), {out.data(), call.dtype, count, 1}, {targets, count});
  }
}

void pool(const PoolCall& call, bool backward) {
  const Pooling& pooling = call.pooling;
  const Sweep sweep(pooling.rows, pooling.columns, pooling.channels, backward);
  const int threads = sweep.parts_for(pooling.batch);
  if (pooling.channels > 1 || pooling.batch == 1) return pool_in_parts(call, backward, sweep, threads);

  const int64_t tiles = (pooling.batch + kPlanes - 1) / kPlanes;
  const auto parts = static_cast<int>(std::min<int64_t>(threads, tiles));
  for_each_part(parts, [&](int part) {
    pool_planes(call, backward, sweep, part_start(tiles, parts, part) * kPlanes,
                std::min(part_start(tiles, parts, part + 1) * kPlanes, pooling.batch), parts == 1 ? threads : 1);
  });
}

}  // namespace

void pooling(const PoolCall& call) { pool(call, false); }

void pooling_gradient(const PoolGradientCall& call) { pool(call.pool, true); }

}  // namespace reel::cpu
#endif
