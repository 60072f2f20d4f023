// Reductions over any axes of any layout. They are compiled per accumulation type, and branch on the stored dtype.
#include <reel/core/scalar_math.h>
#include <reel/cuda/fold.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/product.h>

namespace reel::cuda {
namespace {

// Calls `visitor` with the element type of `dtype`, which accumulates in `Wide`.
template <class Wide, class Visitor>
REEL_DEVICE void visit_stored(DType dtype, Visitor visitor) {
  if constexpr (std::is_same_v<Wide, int64_t> || std::is_same_v<Wide, float>) {
    visit_dtype(dtype, [&]<class T>() {
      if constexpr (std::is_same_v<Accumulation<T>, Wide>) visitor.template operator()<T>();
    });
  } else {
    visitor.template operator()<Wide>();
  }
}

// Each operation turns an element into a state, combines states, and turns the total into a result.
template <class Wide>
struct Sum {
  using State = Wide;
  int64_t divisor;

  REEL_DEVICE State empty() const { return State(0); }
  REEL_DEVICE State lift(Wide value, int64_t /*position*/) const { return value; }
  REEL_DEVICE State combine(State a, State b) const { return math::plus(a, b); }
  REEL_DEVICE Wide result(State total) const {
    if constexpr (std::is_integral_v<Wide>) {
      return total;
    } else {
      return divisor == 1 ? total : total / convert<Wide>(divisor);
    }
  }
};

template <class Wide>
struct Product {
  using State = Wide;

  REEL_DEVICE State empty() const { return State(1); }
  REEL_DEVICE State lift(Wide value, int64_t /*position*/) const { return value; }
  REEL_DEVICE State combine(State a, State b) const { return multiply(a, b); }
  REEL_DEVICE Wide result(State total) const { return total; }
};

// The minimum is the maximum in the mirror.
template <class Wide>
struct Extreme {
  using State = Wide;
  bool mirrored;

  REEL_DEVICE State empty() const {
    return std::is_integral_v<Wide> ? std::numeric_limits<Wide>::lowest() : -std::numeric_limits<Wide>::infinity();
  }
  REEL_DEVICE State lift(Wide value, int64_t /*position*/) const { return result(value); }
  REEL_DEVICE State combine(State a, State b) const { return a > b || math::is_nan(a) ? a : b; }
  REEL_DEVICE Wide result(State total) const {
    if constexpr (std::is_integral_v<Wide>) {
      return mirrored ? ~total : total;
    } else {
      return mirrored ? -total : total;
    }
  }
};

template <class Wide, class Index>
struct ExtremePosition {
  // Of one width, so that a state has no padding.
  using Value = std::conditional_t<sizeof(Wide) < sizeof(Index), double, Wide>;
  using Position = std::conditional_t<sizeof(Value) == 8, int64_t, int32_t>;
  struct State {
    Value value;
    Position position;
  };
  Extreme<Value> extreme;

  REEL_DEVICE State empty() const { return {extreme.empty(), std::numeric_limits<Position>::max()}; }
  REEL_DEVICE State lift(Wide value, Index position) const { return {extreme.lift(value, position), position}; }
  REEL_DEVICE State combine(State a, State b) const {
    const bool a_holds = a.value >= b.value || math::is_nan(a.value);
    const bool b_holds = b.value >= a.value || math::is_nan(b.value);
    return a_holds && (!b_holds || a.position < b.position) ? a : b;
  }
  REEL_DEVICE int64_t result(State total) const { return total.position; }
};

template <class Wide, class Offset, class Operation>
struct Reducing {
  using State = typename Operation::State;
  using Index = Offset;
  static constexpr int kBatch = kBatchOf<Wide, Index>;
  using Lane = std::array<Index, 2>;  // Out, in.

  Operation operation;
  Buffer out, in;
  Offsets<Index, 2> kept;
  Offsets<Index, 1> reduced;

  REEL_DEVICE State empty() const { return operation.empty(); }
  REEL_DEVICE Lane open(int64_t lane) const { return kept(static_cast<Index>(lane)); }
  REEL_DEVICE State combine(State a, State b) const { return operation.combine(a, b); }

  REEL_DEVICE State take(State state, Lane lane, const Batch<Index, kBatch>& batch) const {
    Index offsets[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) offsets[i] = lane[1] + reduced(batch.position(i < batch.count ? i : 0))[0];
    Pack<Wide, kBatch> values = {};
    visit_stored<Wide>(in.dtype, [&]<class T>() {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) values[i] = convert<Wide>(static_cast<const T*>(in.data)[offsets[i]]);
    });
    Pack<State, kBatch> states;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      states[i] = i < batch.count ? operation.lift(values[i], batch.position(i)) : empty();
    }
    return combine(state, pairwise(states, [&](State a, State b) { return combine(a, b); }));
  }

  REEL_DEVICE State conclude(Lane lane, State total, bool writes) const {
    if (writes) {
      auto result = operation.result(total);
      visit_stored<decltype(result)>(out.dtype,
                                     [&]<class T>() { static_cast<T*>(out.data)[lane[0]] = convert<T>(result); });
    }
    return total;
  }
};

template <class Wide, class Index, class Operation>
void reduce_with(Context& context, const ReduceCall& call, Operation operation) {
  const bool along = call.kept.count == 1 || std::abs(call.reduced.strides[0][0]) <= std::abs(call.kept.strides[0][1]);
  const Reducing<Wide, Index, Operation> fold{operation, call.out, call.in, Offsets<Index, 2>(call.kept),
                                              Offsets<Index, 1>(call.reduced)};
  run_fold(context, fold, call.kept.count, call.reduced.count, along);
}

template <class Wide, class Index>
void reduce_as(Context& context, const ReduceCall& call) {
  const Reduction kind = call.reduction;
  if (kind == Reduction::sum) return reduce_with<Wide, Index>(context, call, Sum<Wide>{call.divisor});
  if (kind == Reduction::product) return reduce_with<Wide, Index>(context, call, Product<Wide>{});
  if constexpr (!kIsComplex<Wide>) {
    if (kind == Reduction::max || kind == Reduction::min) {
      return reduce_with<Wide, Index>(context, call, Extreme<Wide>{kind == Reduction::min});
    }
    reduce_with<Wide, Index>(context, call, ExtremePosition<Wide, Index>{{kind == Reduction::argmin}});
  }
}

}  // namespace

void reduce(Context& context, const ReduceCall& call) {
  const bool narrow =
      is_narrow(call.kept) && is_narrow(call.reduced) && is_narrow(reach(call.kept) + reach(call.reduced));
  visit_index(narrow, [&]<class Index>() {
    visit_dtype(call.in.dtype, [&]<class T>() { reduce_as<Accumulation<T>, Index>(context, call); });
  });
}

}  // namespace reel::cuda
