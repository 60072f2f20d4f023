// Sorts and nonzero, over dtypes, lengths, axes, ties and densities.
#include "harness.h"
using namespace yardstick;

static Step argsorting(Tensor x, int64_t axis = -1) {
  return [=] { return reel::argsort(x, axis); };
}

static Step finding(Tensor x) {
  return [=] { return reel::nonzero(x); };
}

WORKLOAD(argsort_tiny) { return argsorting(in.normal({in.about(10)})); }
WORKLOAD(argsort_fours) { return argsorting(in.normal({in.large(50000), in.about(4)})); }
WORKLOAD(argsort_double_rows) { return argsorting(in.normal({in.large(100), in.about(2000)}).to(reel::float64)); }
WORKLOAD(argsort_double_long) { return argsorting(in.normal({in.large(300000)}).to(reel::float64) * 0.1); }
WORKLOAD(argsort_bfloat16) { return argsorting(in.normal({in.large(8), in.about(32000)}).to(reel::bfloat16)); }
WORKLOAD(argsort_int8) { return argsorting(in.uniform_ids({in.large(500000)}, 100).to(reel::int8)); }
WORKLOAD(argsort_int32_skewed) { return argsorting(in.skewed_ids({in.large(300000)}, 50000).to(reel::int32)); }
WORKLOAD(argsort_int64_wide) { return argsorting(in.uniform_ids({in.large(500000)}, int64_t{1} << 62)); }
WORKLOAD(argsort_ties) { return argsorting(in.uniform_ids({in.large(500), in.about(500)}, 7).to(reel::float32) * 0.1); }
WORKLOAD(argsort_sorted) { return argsorting(reel::sort(in.normal({in.large(500000)})).values); }
WORKLOAD(argsort_middle_axis) { return argsorting(in.normal({in.large(100), in.about(50), in.about(40)}), 1); }
WORKLOAD(argsort_transposed) { return argsorting(in.normal({in.about(500), in.large(500)}).transpose(0, 1)); }

WORKLOAD(sort_values_rows) {
  Tensor x = in.normal({in.large(10000), in.about(24)});
  return [=] { return reel::sort(x, -1, true).values; };
}

WORKLOAD(nonzero_tiny) { return finding(in.normal({in.about(4), in.about(8)}) > 0.0); }
WORKLOAD(nonzero_full) { return finding(in.normal({in.large(500000)})); }
WORKLOAD(nonzero_very_rare) { return finding(in.normal({in.large(2000), in.about(2000)}) > 3.7); }
WORKLOAD(nonzero_rank4) { return finding(in.normal({in.large(16), 3, in.about(128), in.about(128)}) > 1.0); }
WORKLOAD(nonzero_double) { return finding(reel::relu(in.normal({in.large(1000), 500}) - 1.5).to(reel::float64)); }
WORKLOAD(nonzero_transposed) { return finding((in.normal({in.large(1000), in.about(1000)}) > 1.0).transpose(0, 1)); }
