// What the files of the elementwise kernel share.
#pragma once
#include <reel/cuda/kernels.h>

namespace reel::cuda {

/// `map` for a call that computes in `V`. Each type is compiled in one of the map_*.cu files.
template <class V>
void map_as(Context& context, const MapCall& call);

int input_count(Formula formula);
/// Whether an operand is contiguous along the innermost loop, with every run of `length` elements aligned.
bool is_packed(const MapCall& call, int operand, int length);
/// Whether threads can take runs of `length` elements: none crosses a row, and the output's are packed.
bool suits_runs(const MapCall& call, int length);

/// `copy` between different dtypes.
void cast(Context& context, const CopyCall& call);

}  // namespace reel::cuda
