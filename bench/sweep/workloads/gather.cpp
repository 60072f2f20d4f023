// Gathers and their scatter-add gradients, over dtypes, axes, layouts and skews.
#include "harness.h"
using namespace yardstick;

static Step selecting(Tensor x, int64_t axis, Tensor index) {
  return [=] { return reel::index_select(x, index, axis); };
}

// The seed holds zeros and ones, whose sums LibTorch does not round even in 16 bits.
static Step selecting_backward(Inputs& in, Tensor x, int64_t axis, Tensor index) {
  Dims shape;
  for (int64_t i = 0; i < x.dim(); ++i) shape.push_back(i == axis ? index.size(0) : x.size(i));
  Tensor seed = in.uniform_ids(shape, 2).to(x.dtype());
  x.requires_grad_();
  return [=]() mutable { return gradient(x, reel::index_select(x, index, axis), seed); };
}

WORKLOAD(select_vector) {
  const int64_t size = in.large(1000000);
  return selecting(in.normal({size}), 0, in.uniform_ids({in.large(500000)}, size));
}

WORKLOAD(select_vector_int8) {
  const int64_t size = in.about(30000);
  Tensor x = in.uniform_ids({size}, 100).to(reel::int8);
  return selecting(x, 0, in.uniform_ids({in.large(500000)}, size).to(reel::int32));
}

WORKLOAD(select_triples) {
  const int64_t rows = in.large(200000);
  return selecting(in.normal({rows, 3}), 0, in.uniform_ids({in.large(200000)}, rows));
}

WORKLOAD(select_half_skewed) {
  const int64_t rows = in.large(100000);
  Tensor x = in.normal({rows, in.about(48)}).to(reel::float16);
  return selecting(x, 0, in.skewed_ids({in.large(30000)}, rows).to(reel::int32));
}

WORKLOAD(select_sorted) {
  const int64_t rows = in.large(100000);
  Tensor x = in.normal({rows, in.about(16)}).to(reel::float64);
  return selecting(x, 0, reel::sort(in.uniform_ids({in.large(50000)}, rows)).values);
}

WORKLOAD(select_batch) {
  const int64_t rows = in.large(10000);
  return selecting(in.normal({rows, in.about(784)}), 0, in.uniform_ids({in.large(128)}, rows));
}

WORKLOAD(select_middle_axis) {
  const int64_t size = in.about(500);
  return selecting(in.normal({in.large(64), size, in.about(24)}), 1, in.uniform_ids({in.about(300)}, size));
}

WORKLOAD(select_few_columns) {
  const int64_t columns = in.about(12);
  return selecting(in.normal({in.large(200000), columns}), 1, in.uniform_ids({3}, columns));
}

WORKLOAD(select_transposed) {
  const int64_t rows = in.large(20000);
  return selecting(in.normal({in.about(64), rows}).transpose(0, 1), 0, in.uniform_ids({in.large(10000)}, rows));
}

WORKLOAD(select_transposed_columns) {
  const int64_t columns = in.about(2000);
  return selecting(in.normal({columns, in.large(1000)}).transpose(0, 1), 1, in.uniform_ids({in.about(500)}, columns));
}

WORKLOAD(select_strided) {
  const int64_t rows = in.large(20000), width = in.about(64);
  return selecting(in.normal({rows, 2 * width}).slice(1, 0, 2 * width, 2), 0, in.uniform_ids({in.large(10000)}, rows));
}

WORKLOAD(select_broadcast) {
  const int64_t rows = in.large(20000);
  return selecting(in.normal({rows, 1}).expand({rows, in.about(64)}), 0, in.uniform_ids({in.large(10000)}, rows));
}

WORKLOAD(sample_one_per_row) {
  const int64_t batch = in.large(100000), columns = in.about(10);
  Tensor x = in.normal({batch, columns}), index = in.uniform_ids({batch, 1}, columns);
  return [=] { return reel::index_sample(x, index); };
}

WORKLOAD(sample_wide_double) {
  const int64_t batch = in.large(32), columns = in.about(50000);
  Tensor x = in.normal({batch, columns}).to(reel::float64), index = in.skewed_ids({batch, in.about(5000)}, columns);
  return [=] { return reel::index_sample(x, index); };
}

WORKLOAD(scatter_vector_skewed) {
  const int64_t size = in.large(100000);
  return selecting_backward(in, in.normal({size}), 0, in.skewed_ids({in.large(500000)}, size));
}

WORKLOAD(scatter_triples_double) {
  const int64_t rows = in.large(50000);
  return selecting_backward(in, in.normal({rows, 3}).to(reel::float64), 0, in.uniform_ids({in.large(100000)}, rows));
}

WORKLOAD(scatter_columns) {
  const int64_t columns = in.about(1000);
  return selecting_backward(in, in.normal({in.large(1000), columns}), 1, in.uniform_ids({in.about(400)}, columns));
}

WORKLOAD(scatter_bfloat16) {
  const int64_t rows = in.large(10000);
  Tensor x = in.normal({rows, in.about(64)}).to(reel::bfloat16);
  return selecting_backward(in, x, 0, in.uniform_ids({in.large(30000)}, rows));
}

WORKLOAD(scatter_half_few_rows) {
  const int64_t rows = in.large(50000);
  Tensor x = in.normal({rows, in.about(64)}).to(reel::float16);
  return selecting_backward(in, x, 0, in.uniform_ids({in.large(2000)}, rows));
}

WORKLOAD(scatter_long_rows) {
  const int64_t rows = in.large(2000);
  return selecting_backward(in, in.normal({rows, in.about(768)}), 0, in.skewed_ids({in.large(1024)}, rows));
}

WORKLOAD(scatter_small) {
  const int64_t rows = in.about(100);
  return selecting_backward(in, in.normal({rows, in.about(16)}), 0, in.uniform_ids({in.about(32)}, rows));
}
