// What the routes of a scatter share. None uses a floating-point atomic: each element of the table has one writer,
// which combines that element's values in an order that the call alone decides.
#pragma once
#include <reel/cuda/picks.h>
#include <reel/cuda/scatter_rule.h>

namespace reel::cuda {

/// Whether `scatter_in_windows` suits the call: its lanes are short, or all of it is small.
bool suits_windows(const ScatterCall& call);

/// Gives each warp a window of the table to build in shared memory. The indices of a write in place have been checked.
void scatter_in_windows(Context& context, const ScatterCall& call, const IndexArray& indices);

/// Sorts the picks by destination and combines equal shares of them, so that time depends on neither the skew of the
/// indices nor, unless the table is fresh, its size.
void scatter_sorted(Context& context, const ScatterCall& call, const IndexArray& indices);

}  // namespace reel::cuda
