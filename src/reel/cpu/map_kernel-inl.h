// The loops over formulas.def: on Highway's vectors for floats, and left to the compiler for other numbers.
#if defined(REEL_CPU_MAP_KERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_MAP_KERNEL_INL_H
#undef REEL_CPU_MAP_KERNEL_INL_H
#else
#define REEL_CPU_MAP_KERNEL_INL_H
#endif

#include <reel/core/scalar_math.h>
#include <reel/cpu/map_kernel.h>
#include <reel/cpu/transcendental-inl.h>

#include <algorithm>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace formulas {

// A formula finds the words for numbers here, and those for vectors through its arguments.
using math::abs, math::conj, math::fmod, math::is_inf, math::is_nan, math::minus, math::negate, math::plus;
using math::pow, math::select, math::sign, math::times, math::whole_quotient;

template <Formula>
struct Body;

#define REEL_FORMULA(name, inputs, domain, ...) \
  template <>                                   \
  struct Body<Formula::name> {                  \
    template <class V>                          \
    static HWY_INLINE auto apply __VA_ARGS__    \
  };
#include <reel/core/formulas.def>
#undef REEL_FORMULA

}  // namespace formulas

/// Reads an input whose step is 1 or 0. The second kind reads one vector of copies over and over, so that one loop
/// serves every mix of arrays and constants.
template <class S>
struct Reader {
  const S* start;
  int64_t step;

  HWY_INLINE Reader(const S* row, int64_t row_step, S* copies) : start(row), step(row_step) {
    if (step != 0) return;
    store(Vector<Wide<S>>(*row), copies);
    start = copies;
  }
  template <class Count>
  HWY_INLINE Vector<Wide<S>> operator()(int64_t position, Count count) const {
    return load(start + position * step, count);
  }
};

/// Elements are stored as `S`, and the formula works in `T`.
template <class S, class T, Formula kFormula, size_t... kInput>
HWY_INLINE void map_row(const MapPointers& data, const MapStrides& steps, int64_t columns,
                        std::index_sequence<kInput...> /*inputs*/) {
  using Body = formulas::Body<kFormula>;
  using Result = std::conditional_t<traits_of(kFormula).is_predicate(), uint8_t, S>;
  auto* const out = static_cast<Result*>(data[0]);
  const std::array in{static_cast<const S*>(data[kInput + 1])...};
  if constexpr (std::is_floating_point_v<T>) {
    std::array<std::array<S, Vector<T>::kLanes>, sizeof...(kInput)> copies;
    const std::array<Reader<S>, sizeof...(kInput)> read{
        Reader<S>(in[kInput], steps[kInput + 1], copies[kInput].data())...};
    for_each_vector<T>(columns, [&](int64_t i, auto count) REEL_VECTOR_LAMBDA {
      store(Body::apply(read[kInput](i, count)...), out + i, count);
    });
  } else {
    // An input may be the output itself, but no element depends on another.
#if HWY_COMPILER_GCC_ACTUAL
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < columns; ++i) out[i] = convert<Result>(Body::apply(convert<T>(in[kInput][i])...));
  }
}

template <class S, class T, Formula kFormula>
void map_panel(const MapPointers& data, const MapStrides* strides, int64_t columns, int64_t rows) {
  constexpr FormulaTraits kTraits = traits_of(kFormula);
  MapPointers row;
  for (int i = 0; i <= kTraits.inputs; ++i) row[i] = data[i];
  while (true) {
    map_row<S, T, kFormula>(row, strides[0], columns, std::make_index_sequence<kTraits.inputs>());
    if (--rows == 0) return;
    row[0] = static_cast<std::byte*>(row[0]) + strides[1][0] * (kTraits.is_predicate() ? 1 : int64_t{sizeof(S)});
    for (int i = 1; i <= kTraits.inputs; ++i) row[i] = static_cast<S*>(row[i]) + strides[1][i];
  }
}

constexpr bool is_cheap(Formula formula) {
  using enum Formula;
  constexpr std::array kCheap{add,       subtract, multiply,   divide,   maximum, minimum, equal,
                              not_equal, less,     less_equal, negative, square,  relu,    relu_gradient};
  return std::ranges::contains(kCheap, formula);
}

template <class S, class T, DType kDType, Formula kFormula>
constexpr MapKernel map_kernel_for() {
  if constexpr (traits_of(kFormula).takes(kDType) && (std::is_same_v<S, T> || is_cheap(kFormula))) {
    return map_panel<S, T, kFormula>;
  } else {
    return nullptr;
  }
}

template <class S, DType kDType, class T = S>
inline constexpr MapKernels kMapKernels{
#define REEL_FORMULA(name, ...) map_kernel_for<S, T, kDType, Formula::name>(),
#include <reel/core/formulas.def>
#undef REEL_FORMULA
};

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
