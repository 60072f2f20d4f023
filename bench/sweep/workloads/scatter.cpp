// Scatters, bags, counting, searching and rearranging.
#include "harness.h"
using namespace yardstick;
using reel::Reduce;

static Step reduce_rows(Inputs& in, Reduce reduce, bool with_gradient) {
  const int64_t nodes = in.large(5000), edges = in.large(40000), width = in.about(32);
  Tensor x = in.normal({nodes, width}), index = in.skewed_ids({edges}, nodes), seed = in.normal({nodes, width});
  Tensor source = with_gradient ? in.parameter({edges, width}, 1) : in.normal({edges, width});
  return [=]() mutable {
    Tensor y = reel::scatter_reduce(x, index, source, reduce, 0, false);
    return with_gradient ? gradient(source, y, seed) : y;
  };
}
WORKLOAD(scatter_mean_rows) { return reduce_rows(in, Reduce::mean, false); }
WORKLOAD(scatter_max_rows) { return reduce_rows(in, Reduce::max, false); }
WORKLOAD(scatter_max_gradient) { return reduce_rows(in, Reduce::max, true); }

WORKLOAD(scatter_add_elements) {
  const int64_t rows = in.large(500), size = in.about(300), picks = in.about(400);
  Tensor x = in.normal({rows, size}), index = in.uniform_ids({rows, picks}, size), source = in.normal({rows, picks});
  return [=] { return reel::scatter_add(x, index, source, 1); };
}

WORKLOAD(index_fill_rows) {
  const int64_t rows = in.large(5000);
  Tensor x = in.normal({rows, in.about(64)}), index = in.uniform_ids({rows / 2}, rows);
  return [=] { return reel::index_fill(x, index, 1.0); };
}

WORKLOAD(masked_fill_scores) {
  const int64_t length = in.about(128);
  Tensor x = in.normal({in.large(16), length, length}), mask = in.normal({length, length}) > 0.0;
  return [=] { return reel::masked_fill(x, mask, -9.0); };
}

static Step bags(Inputs& in, Reduce mode, bool with_gradient) {
  const int64_t rows = in.large(20000), count = in.large(1000), width = in.about(64);
  Tensor table = with_gradient ? in.parameter({rows, width}, 1) : in.normal({rows, width});
  Tensor ids = in.skewed_ids({count, in.about(30)}, rows), seed = in.normal({count, width});
  return [=]() mutable {
    Tensor y = reel::embedding_bag(table, ids, {mode});
    return with_gradient ? gradient(table, y, seed) : y;
  };
}
WORKLOAD(bag_sum) { return bags(in, Reduce::sum, false); }
WORKLOAD(bag_max) { return bags(in, Reduce::max, false); }
WORKLOAD(bag_mean_gradient) { return bags(in, Reduce::mean, true); }

WORKLOAD(unique_inverse) {
  Tensor ids = in.skewed_ids({in.large(100000)}, 50000);
  return [=] { return reel::unique(ids, {true, true}).inverse; };
}

WORKLOAD(bincount_ids) {
  Tensor ids = in.uniform_ids({in.large(300000)}, in.about(1000));
  return [=] { return reel::bincount(ids); };
}

WORKLOAD(one_hot_labels) {
  const int64_t classes = in.about(20);
  Tensor ids = in.uniform_ids({in.large(10000)}, classes);
  return [=] { return reel::one_hot(ids, classes); };
}

WORKLOAD(searchsorted_floats) {
  Tensor sorted = reel::sort(in.normal({in.about(5000)})).values, values = in.normal({in.large(50000)});
  return [=] { return reel::searchsorted(sorted, values); };
}

WORKLOAD(repeat_elements) {
  Tensor x = in.normal({in.large(100000)});
  return [=] { return reel::repeat_interleave(x, 3); };
}

WORKLOAD(repeat_rows_by_counts) {
  const int64_t rows = in.large(10000);
  Tensor x = in.normal({rows, in.about(8)}), counts = in.uniform_ids({rows}, 10);
  return [=] { return reel::repeat_interleave(x, counts, 0); };
}

WORKLOAD(flip_columns) {
  Tensor x = in.normal({in.large(1000), in.about(200)});
  return [=] { return reel::flip(x, 1); };
}

WORKLOAD(roll_images) {
  Tensor x = in.normal({in.large(64), in.about(56), in.about(56)});
  return [=] { return reel::roll(x, {3, 3}, {1, 2}); };
}

WORKLOAD(pad_reflect_images) {
  Tensor x = in.normal({in.large(64), in.about(56), in.about(56)});
  return [=] { return reel::pad(x, {2, 2, 2, 2}, reel::PadMode::reflect); };
}

WORKLOAD(tril_matrix) {
  Tensor x = in.normal({in.large(500), in.about(500)});
  return [=] { return reel::tril(x); };
}
