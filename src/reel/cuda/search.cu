// Binary search, with a thread for each value.
#include <reel/core/sort_key.h>
#include <reel/cuda/kernels.h>
#include <reel/cuda/offsets.h>
#include <reel/cuda/pack.h>

namespace reel::cuda {
namespace {

/// Every thread takes the same number of steps, so a warp never diverges.
template <class T>
__global__ void __launch_bounds__(kBlockSize) search_lanes(SearchCall call, Divider<int64_t> count) {
  const int64_t position = thread_in_grid();
  if (position >= call.lanes * call.count) return;
  const T* const lane = static_cast<const T*>(call.sorted) + count.divide(position).quotient * call.length;
  const auto wanted = sort_key(static_cast<const T*>(call.values)[position]);
  int64_t before = 0;
  // The answer is one of `choices` numbers from `before` on.
  for (int64_t choices = call.length + 1; choices > 1; choices -= choices >> 1) {
    const int64_t middle = before + (choices >> 1);
    const auto key = sort_key(lane[middle - 1]);
    if (key < wanted || (call.right && key == wanted)) before = middle;
  }
  call.out[position] = before;
}

}  // namespace

void search(Context& context, const SearchCall& call) {
  visit_ordered(call.dtype, [&]<class T>() {
    launch(context, search_lanes<T>, {divide_up(call.lanes * call.count, kBlockSize)}, call,
           Divider<int64_t>(call.count));
  });
}

}  // namespace reel::cuda
