// What the routes of a scatter share. None uses a floating-point atomic: each element of the table has one writer,
// which combines that element's values in an order that the call alone decides.
#pragma once
#include <reel/core/element.h>
#include <reel/cuda/picks.h>

namespace reel::cuda {

/// The rule by which values that meet in one element combine. Kernels rely only on its being associative.
template <class T>
struct Addition {
  using Element = T;
  using Partial = Accumulation<T>;

  /// -0.0, since adding 0.0 would change -0.0.
  static REEL_DEVICE Partial identity() { return -Partial(0); }
  static REEL_DEVICE Partial combine(Partial earlier, Partial later) { return earlier + later; }
};

/// An element of the table, once `rule` has combined it with the result for its values.
template <class Rule>
REEL_DEVICE typename Rule::Element updated(typename Rule::Element old, typename Rule::Partial result) {
  return convert<typename Rule::Element>(Rule::combine(convert<typename Rule::Partial>(old), result));
}

/// Calls `visitor.template operator()<Rule>()` with the rule of `call`.
template <class Visitor>
void visit_rule(const ScatterAddCall& call, Visitor&& visitor) {
  visit_dtype(call.picks.dtype, [&]<class T>() {
    if constexpr (!std::is_integral_v<T>) visitor.template operator()<Addition<T>>();
  });
}

/// Whether `scatter_in_windows` suits the call: its lanes are short, or all of it is small.
bool suits_windows(const ScatterAddCall& call);

/// Gives each warp a window of the table to build in shared memory. The indices of a write in place have been checked.
void scatter_in_windows(Context& context, const ScatterAddCall& call, const IndexArray& indices);

/// Sorts the picks by destination and combines equal shares of them, so that time depends on neither the skew of the
/// indices nor, unless the table is fresh, its size.
void scatter_sorted(Context& context, const ScatterAddCall& call, const IndexArray& indices);

}  // namespace reel::cuda
